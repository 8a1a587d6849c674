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
    int main(void) { return ((int (*)(void))dlsym(dlopen("./plugin.so", RTLD_DEEPBIND | RTLD_NOW), "work"))(); }"""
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
        return ((__typeof__(write) *)dlsym(RTLD_NEXT, "write"))(fd, fd == 1 && count == 5 ? "other" : bytes, count);
    }"""
    environment = {**os.environ, "LD_PRELOAD": str(library(tmp_path, "other", source, "-ldl"))}
    trace = record(tmp_path, "sh", "-c", "exec sh -c 'echo word > file'", settings=["-q"], env=environment)
    assert (tmp_path / "file").read_text() == "other" and written(trace) == {"file": 5}


def test_the_library_needs_and_exports_little(tmp_path):
    path = record(tmp_path, "printenv", "LD_PRELOAD").result.stdout.strip()
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", run("readelf", "-d", path).stdout)
    assert set(needed) <= {"libc", "libpthread", "ld-linux-x86-64"}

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
