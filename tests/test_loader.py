"""Plug-ins, and other libraries beside ours."""

import os
import re

import pytest
from harness import program, record, run

PLUGIN = """
static __typeof__(write) *const volatile writer = write;
__attribute__((constructor)) static void loaded(void) { append("loaded", 10); }
int work(void) { return writer(create("worked"), "abc", 3) != 3; }"""


def library(folder, name, source, *flags):
    folder.mkdir(exist_ok=True)
    return program(folder, source, "-shared", "-fPIC", *flags, name=f"{name}.c").rename(folder / f"{name}.so")


def written(trace):
    return dict(trace.sql("select parse_filename(path), sum(bytes) from io where op = 'write' group by 1"))


@pytest.mark.parametrize("link", ["-Wl,-z,lazy", "-Wl,-z,now,-z,relro", "-fno-plt"])
@pytest.mark.parametrize(
    "mode", ["RTLD_LOCAL | RTLD_LAZY", "RTLD_DEEPBIND | RTLD_LAZY", "RTLD_DEEPBIND | RTLD_NOW"]
)
def test_a_plugin_found_through_runpath(mode, link, tmp_path):
    library(tmp_path / "plugins", "plugin", PLUGIN, link)
    host = f"""#include <dlfcn.h>
    int main(void) {{ return ((int (*)(void))dlsym(dlopen("plugin.so", {mode}), "work"))(); }}"""
    trace = record(tmp_path, program(tmp_path, host, "-ldl", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins"))
    assert written(trace) == {"loaded": 10, "worked": 3}
    assert trace.value("select site from io where bytes = 3") == "work"
    assert trace.diagnostics() == {}


def test_a_deeply_bound_plugin_without_start_up_code(tmp_path):
    library(tmp_path, "plugin", 'int work(void) { return append("worked", 3), 0; }', "-nostartfiles")
    host = """#include <dlfcn.h>
    int main(void) {
        return ((int (*)(void))dlsym(dlopen("./plugin.so", RTLD_DEEPBIND | RTLD_NOW), "work"))();
    }"""
    assert written(record(tmp_path, program(tmp_path, host, "-ldl"))) == {"worked": 3}


def test_another_namespace_is_a_diagnostic(tmp_path):
    library(tmp_path, "plugin", PLUGIN)
    host = '#include <dlfcn.h>\nint main(void) { return !dlmopen(LM_ID_NEWLM, "./plugin.so", RTLD_NOW); }'
    assert "deep_binding_unseen" in record(tmp_path, program(tmp_path, host, "-ldl")).diagnostics()


def test_sites_follow_libraries_that_take_each_others_place(tmp_path):
    for name in ("one", "two"):
        library(tmp_path, name, f"int {name}(void) {{ return write(1, 0, 0); }}", "-w")
    host = """#include <dlfcn.h>
    int main(void) {
        for (int i = 0; i < 400; i++) {
            void *plugin = dlopen(i % 2 ? "./two.so" : "./one.so", RTLD_NOW);
            ((int (*)(void))dlsym(plugin, i % 2 ? "two" : "one"))();
            dlclose(plugin);
        }
    }"""
    trace = record(tmp_path, program(tmp_path, host, "-ldl"))
    assert trace.sql("select site from io order by start_ns") == [("one",), ("two",)] * 200


def test_another_preload_still_sees_each_call(tmp_path):
    source = """#include <dlfcn.h>
    ssize_t write(int fd, const void *bytes, size_t count) {
        __typeof__(write) *next = dlsym(RTLD_NEXT, "write");
        return next(fd, fd == 1 && count == 5 ? "other" : bytes, count);
    }"""
    environment = {**os.environ, "LD_PRELOAD": str(library(tmp_path, "other", source, "-ldl"))}
    trace = record(tmp_path, "sh", "-c", "exec sh -c 'echo word > file'", settings=["-q"], env=environment)
    assert (tmp_path / "file").read_text() == "other" and written(trace) == {"file": 5}


def test_the_library_needs_and_exports_little(tmp_path):
    path = record(tmp_path, "printenv", "LD_PRELOAD").result.stdout.strip()
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", run("readelf", "-d", path).stdout)
    assert set(needed) <= {"libc", "libpthread", "ld-linux-x86-64", "ld-linux-aarch64"}

    def symbols(file, kind):
        lines = [line.split() for line in run("nm", "-D", f"--{kind}-only", file).stdout.splitlines()]
        return {words[-1].partition("@")[0] for words in lines if words[-2] != "A"}

    glibc = set()
    for name in ("libc.so.6", "libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1"):
        glibc |= symbols(run("cc", f"-print-file-name={name}").stdout.strip(), "defined")
    foreign = {
        name for name in symbols(path, "defined") - glibc if not name.startswith(("wakeline_", "__isoc23_"))
    }
    assert foreign == {"__gmon_start__", "__asan_default_options"}
    assert not symbols(path, "undefined") & {
        "malloc",
        "calloc",
        "free",
        "dlsym",
        "pthread_mutex_lock",
        "sigaction",
    }


def test_a_deeply_bound_plugin_keeps_its_own_dependency(tmp_path):
    (tmp_path / "versions").write_text("V1 { global: *; };")
    library(
        tmp_path,
        "libown",
        "int remove(const char *name) { return 7; }",
        f"-Wl,--version-script={tmp_path}/versions",
    )
    source = 'int work(void) { return remove("precious"); }'
    library(tmp_path, "plugin", source, f"-L{tmp_path}", "-lown", "-Wl,-z,lazy,-rpath,$ORIGIN")
    host = """#include <dlfcn.h>
    int main(void) {
        return ((int (*)(void))dlsym(dlopen("./plugin.so", RTLD_DEEPBIND | RTLD_LAZY), "work"))();
    }"""
    record(tmp_path, program(tmp_path, host, "-ldl"), status=7)


def test_a_function_that_only_shares_a_hooked_name(tmp_path):
    (
        tmp_path / "own.c"
    ).write_text("""double send(double a, long b, long c, long d, long e, long f, long g, long h, long i) {
        return a + b + c + d + e + f + g + h + i;
    }
    int getline(char *line, int room) { return room; }""")
    assert run("cc", "-shared", "-fPIC", "own.c", "-o", "libown.so", cwd=tmp_path).returncode == 0
    (tmp_path / "user.c").write_text("""double send(double, long, long, long, long, long, long, long, long);
    int getline(char *, int, long);
    int main(void) { return send(1, 2, 3, 4, 5, 6, 7, 8, 9) + getline(0, 5, 1); }""")
    assert run("cc", "user.c", "-L.", "-lown", "-Wl,-rpath,$ORIGIN", cwd=tmp_path).returncode == 0
    record(tmp_path, "./a.out", status=50)


@pytest.mark.parametrize("lookup", ["", "void *(*unused)(void *, const char *) = dlsym;"])
def test_a_preload_that_replaces_functions(lookup, tmp_path):
    source = f"""#include <dlfcn.h>
    #include <sys/syscall.h>
    {lookup}
    ssize_t write(int fd, const void *bytes, size_t count) {{ return syscall(SYS_write, fd, bytes, count); }}
    int printf(const char *format, ...) {{ return write(1, "replaced", 8); }}"""
    other = library(tmp_path, "other", source, "-ldl")
    built = program(
        tmp_path, 'int main(int count, char **words) { printf("%d", count); append("file", 10); }'
    )
    trace = record(tmp_path, "sh", "-c", f'LD_PRELOAD="$LD_PRELOAD:{other}" {built} > out')
    assert (tmp_path / "out").read_text() == "replaced" and written(trace) == {"out": 8, "file": 10}
