"""What the rows of `io` say."""

import json
import re
import sys
from collections import Counter

import pytest
from harness import ROOT, needs, program, record, run, wakeline


def rows(trace, columns, name):
    return trace.sql(f"select {columns} from io where path like '%/{name}' order by start_ns, op")


def test_offsets_bytes_and_errors(tmp_path):
    source = r"""
    #include <sys/mman.h>
    #include <sys/sendfile.h>
    int main(void) {
        char buffer[100];
        int fd = create("a"), other = create("b");
        put(fd, 50);
        put(fd, 30);
        lseek(fd, -20, SEEK_CUR);
        read(fd, buffer, 100);
        pread(fd, buffer, 10, 5);
        pwrite(fd, buffer, 1, -1);
        mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0);
        sendfile(other, fd, &(off_t){70}, 100);
        lseek(fd, 0, SEEK_SET);
        copy_file_range(fd, NULL, other, NULL, 7, 0);
        fsync(fd);
        close(fd);
        append("a", 4);
        mkdir("a", 0755);
    }"""
    trace = record(tmp_path, program(tmp_path, source, "-w"))
    assert rows(trace, "name, op, file_offset, bytes, errno", "a") == [
        ("open", "open", None, None, 0),
        ("write", "write", 0, 50, 0),
        ("write", "write", 50, 30, 0),
        ("lseek", "seek", 60, None, 0),
        ("read", "read", 60, 20, 0),
        ("pread", "read", 5, 10, 0),
        ("pwrite", "write", None, 0, 22),
        ("mmap", "meta", 0, None, 0),
        ("sendfile", "read", 70, 10, 0),
        ("lseek", "seek", 0, None, 0),
        ("copy_file_range", "read", 0, 7, 0),
        ("fsync", "sync", None, None, 0),
        ("close", "close", None, None, 0),
        ("open", "open", None, None, 0),
        ("write", "write", 80, 4, 0),
        ("close", "close", None, None, 0),
        ("mkdir", "meta", None, None, 17),
    ]
    assert rows(trace, "name, op, file_offset, bytes", "b")[1:] == [
        ("sendfile", "write", 0, 10),
        ("copy_file_range", "write", 10, 7),
    ]
    assert trace.sql("select distinct layer, finished, count from io") == [("posix", True, 1)]


def test_an_offset_that_others_move(tmp_path):
    source = """
    int main(void) {
        int copied = create("copied"), forked = create("forked");
        put(copied, 1), put(dup(copied), 2), put(copied, 4);
        put(forked, 1);
        if (fork() == 0) return put(forked, 2), 0;
        wait(NULL), put(forked, 4);
    }"""
    trace = record(tmp_path, program(tmp_path, source))
    for name in ("copied", "forked"):
        assert rows(trace, "file_offset, bytes", name)[1:] == [(0, 1), (1, 2), (3, 4)]


def test_stream_positions(tmp_path):
    source = r"""
    int main(void) {
        char word[5001];
        FILE *file = fopen("s", "w+");
        fprintf(file, "%d %05000d\n", 123, 0);
        fputc('!', file);
        fseek(file, 1, SEEK_SET);
        ungetc(fgetc(file), file);
        fscanf(file, "%s", word);
        fscanf(file, "%s", word);
        fread(word, 1, 10, file);
        fclose(file);
        fputs("more", file = fopen("s", "a"));
        fgetc(file);
    }"""
    trace = record(tmp_path, program(tmp_path, source, "-w", "-fno-builtin"))
    assert rows(trace, "op, file_offset, bytes, errno", "s")[1:] == [
        ("write", 0, 5005, 0),
        ("write", 5005, 1, 0),
        ("seek", 1, None, 0),
        ("read", 1, 1, 0),
        ("read", 1, 2, 0),
        ("read", 3, 5001, 0),
        ("read", 5004, 2, 0),
        ("close", None, None, 0),
        ("open", None, None, 0),
        ("write", 5006, 4, 0),
        ("read", 5010, 0, 9),
    ]
    assert trace.sql("select distinct layer from io") == [("stdio",)]


def test_both_ends_of_a_pipe_have_one_name(tmp_path):
    script = """if 1:
        import os, socket
        r, w = os.pipe(); os.write(w, b"abc"); os.read(r, 9)
        a, b = socket.socketpair(); a.sendmsg([b"ab", b"cde"]); b.recv(9)
        print(os.fstat(r).st_ino, os.fstat(a.fileno()).st_ino, os.fstat(b.fileno()).st_ino, end="")"""
    trace = record(tmp_path, sys.executable, "-c", script)
    pipe, sender, receiver = trace.result.stdout.split()
    query = "select op, path, bytes, file_offset from io where path like '%:[%' and bytes in (3, 5)"
    assert trace.sql(f"{query} order by start_ns")[:4] == [
        ("write", f"pipe:[{pipe}]", 3, None),
        ("read", f"pipe:[{pipe}]", 3, None),
        ("write", f"socket:[{sender}]", 5, None),
        ("read", f"socket:[{receiver}]", 5, None),
    ]


@pytest.mark.parametrize("flags", ["-O0", "-O2 -D_FORTIFY_SOURCE=2", "-O2 -no-pie -fno-pic"])
def test_the_site_is_the_users_function(flags, tmp_path):
    source = """namespace store { static long load(int fd, size_t n) {
        char buffer[8];
        return read(fd, buffer, n) + 1;
    } }
    int main(int argc, char **) { return store::load(0, argc) != 1; }"""
    built = program(tmp_path, source, *flags.split(), name="sites.cpp")
    trace = record(tmp_path, built)
    built.unlink()
    [(site, file, line)] = trace.sql("select site, site_file, site_line from io where op = 'read'")
    assert "load" in site and (file, line) == (str(tmp_path / "sites.cpp"), 4)


@pytest.mark.parametrize("sites", [60, 300])
def test_each_of_a_loops_many_sites_keeps_its_own_rows(sites, tmp_path):
    numbers = range(1, sites + 1)
    functions = "".join(
        f"__attribute__((noinline)) int put{n}(int fd) {{ return write(fd, block, {n}) + 1; }}\n"
        for n in numbers
    )
    loop = "".join(f"put{n}(fd);" for n in numbers)
    main = f'int main(void) {{ int fd = creat("out", 0600); for (int i = 0; i < 50; i++) {{ {loop} }} }}'
    trace = record(tmp_path, program(tmp_path, f"static char block[{sites}];\n{functions}{main}"))
    found = trace.sql("select site, bytes, count(*) from io where op = 'write' group by 1, 2 order by 2")
    assert found == [(f"put{n}", n, 50) for n in numbers]


def test_sites_without_debug_information(tmp_path):
    source = "int main(void) { return read(0, NULL, 0); }"
    named = record(tmp_path, program(tmp_path, source, "-g0"))
    assert named.sql("select site, site_file, site_line from io") == [("main", None, None)]
    stripped = record(tmp_path, program(tmp_path, source, "-s"))
    assert re.fullmatch(r"program\+0x[0-9a-f]+", stripped.value("select site from io"))


def test_sites_from_a_separate_debug_file(tmp_path):
    built = program(tmp_path, "int main(void) { return read(0, NULL, 0); }", "-Wl,--build-id")
    split = "objcopy --only-keep-debug program info && objcopy --strip-all --add-gnu-debuglink=info program"
    assert run("sh", "-c", split, cwd=tmp_path).returncode == 0
    assert record(tmp_path, built).sql("select site, site_line from io") == [("main", 2)]


def test_names_keep_every_byte(tmp_path):
    trace = record(tmp_path, "touch", "caf\udce9 \\x41\n")
    assert trace.sql("select path from io where op = 'open' and path like '%caf%'") == [
        (f"{tmp_path}/caf\\xe9 \\x5cx41\n",)
    ]


def test_a_million_distinct_files(tmp_path):
    source = """
    int main(void) {
        for (int i = 0; i < 1000000; i++) {
            char name[32];
            sprintf(name, "/dev/null/%d", i);
            open(name, O_RDONLY);
        }
    }"""
    trace = record(tmp_path, program(tmp_path, source), settings=["-q"])
    assert trace.sql("select count(distinct path), count(*), min(errno) from io") == [
        (1_000_000, 1_000_000, 20)
    ]
    assert trace.diagnostics() == {}


@needs("fio")
@pytest.mark.parametrize("engine", ["psync", "sync", "pvsync2", "vsync"])
def test_fio_agrees(engine, tmp_path):
    job = f"""--name=job --ioengine={engine} --rw=randrw --bsrange=1k-64k --size=8m --numjobs=2
        --output-format=json"""
    assert run("fio", *job.split(), "--create_only=1", cwd=tmp_path).returncode == 0
    trace = record(tmp_path, "fio", *job.split())
    for number, figures in enumerate(json.loads(trace.result.stdout)["jobs"]):
        moved = dict(
            trace.sql(f"select op, sum(bytes) from io where path = '{tmp_path}/job.{number}.0' group by 1")
        )
        assert (moved["read"], moved["write"]) == (figures["read"]["io_bytes"], figures["write"]["io_bytes"])


@needs("fio")
@pytest.mark.parametrize("engine", ["libaio", "io_uring", "posixaio"])
def test_asynchronous_io_is_a_diagnostic(engine, tmp_path):
    job = ["fio", "--name=job", f"--ioengine={engine}", "--size=64k"]
    if run(*job, cwd=tmp_path).returncode:
        pytest.skip(f"fio cannot use {engine} here")
    assert "async_io_unseen" in record(tmp_path, *job).diagnostics()


def strace_totals(folder, command):
    calls = "read,write,pread64,pwrite64,readv,writev"
    result = run(
        "strace", "-ff", "-y", "-s0", "-e", calls, "-o", folder / "strace", *command, cwd=folder / "work"
    )
    if result.returncode:
        pytest.skip(f"strace cannot trace here: {result.stderr}")
    totals = Counter()
    for log in folder.glob("strace.*"):
        for op, path, count in re.findall(
            r"^p?(read|write)\w*\(\d+<([^>]*)>.* = (\d+)$", log.read_text(), re.M
        ):
            if path.startswith(f"{folder}/work/") and int(count):
                totals[op, path] += int(count)
    return totals


SQL = """pragma journal_mode=truncate; create table t(x);
    insert into t select randomblob(900) from generate_series(1, 5000);
    pragma cache_size=5; select sum(length(x)) from t"""
TRAIN = f"{sys.executable} {ROOT}/tests/jobs/train.py"


@needs("strace", "sqlite3", "tar")
@pytest.mark.parametrize(
    "setup, command",
    [
        (
            f"cp -r {ROOT}/tests/programs in",
            ["sh", "-c", "tar cf all.tar in && tar xf all.tar --transform s/in/out/"],
        ),
        (":", ["sqlite3", "data.db", SQL]),
        (f"{TRAIN} prepare .", [*TRAIN.split(), "run", ".", "--fast-decode"]),
    ],
    ids=["tar", "sqlite3", "train"],
)
def test_strace_agrees(setup, command, tmp_path):
    def prepare():
        assert run("sh", "-c", f"rm -rf work; mkdir work; cd work; {setup}", cwd=tmp_path).returncode == 0

    prepare()
    expected = strace_totals(tmp_path, command)
    prepare()
    trace = record(tmp_path, *command, cwd=tmp_path / "work")
    query = f"""select op, path, sum(bytes) as total from io
        where path like '{tmp_path}/work/%' and bytes > 0 group by 1, 2"""
    assert expected and {(op, path): total for op, path, total in trace.sql(query)} == expected
    answer = json.loads(wakeline("query", trace.path, query, "--format", "json").stdout)
    assert {(row["op"], row["path"]): row["total"] for row in answer} == expected
    assert trace.diagnostics() == {}


def test_stream_positions_that_others_move(tmp_path):
    source = """int main(void) {
        FILE *file = fopen("s", "w"), *appended = fopen("a", "a+");
        fputs("abc", file), fflush(file), put(fileno(file), 5), fputs("de", file);
        fputs("abc", appended), fseek(appended, 1, SEEK_SET), fputs("de", appended);
    }"""
    trace = record(tmp_path, program(tmp_path, source, "-fno-builtin"))
    for name, offsets in ("s", [0, 3, 8]), ("a", [0, 3]):
        assert [offset for op, offset in rows(trace, "op, file_offset", name) if op == "write"] == offsets


def test_file_locks_are_rows(tmp_path):
    source = """int main(void) {
        int fd = create("locked");
        fcntl(fd, F_SETLKW, &(struct flock){F_WRLCK}), fcntl(fd, F_GETFL), lockf(fd, F_ULOCK, 0);
    }"""
    assert rows(record(tmp_path, program(tmp_path, source, "-w")), "name", "locked") == [
        ("open",),
        ("fcntl",),
        ("lockf",),
    ]


def test_a_duplicate_keeps_the_name_that_was_opened(tmp_path):
    (tmp_path / "link").symlink_to(".")
    trace = record(tmp_path, "sh", "-c", "echo word > link/file")
    assert trace.sql("select path from io where op = 'write'") == [(f"{tmp_path}/link/file",)]


@pytest.mark.parametrize("excluded", [False, True])
def test_one_site_keeps_each_of_many_files_apart(tmp_path, excluded):
    source = r"""
    int main(void) {
        int fds[300];
        for (int file = 0; file < 300; file++) {
            char name[20];
            sprintf(name, "%s%d", file % 3 ? "kept" : "other", file);
            fds[file] = create(name);
        }
        for (int round = 0; round < 40; round++)
            for (int file = 0; file < 300; file++)
                for (int turn = 0; turn < 1 + file % 2; turn++) put(fds[file], 1 + file % 7);
        for (int turn = 0; turn < 50000; turn++) put(fds[1], 2);
    }"""
    settings = ["--exclude-path", "*/other*"] if excluded else []
    trace = record(tmp_path, program(tmp_path, source), settings=settings)
    files = {file.name: file.stat().st_size for file in tmp_path.glob("[ko]*[0-9]")}
    expected = {name: size for name, size in files.items() if not excluded or name.startswith("kept")}
    found = trace.sql("select parse_filename(path), sum(bytes) from io where op = 'write' group by 1")
    assert len(files) == 300
    assert dict(found) == expected


def test_the_summary_names_the_file_that_took_longest_among_many(tmp_path):
    source = r"""
    int main(void) {
        int fd = create("busy");
        for (int file = 0; file < 120000; file++) {
            char name[20];
            sprintf(name, "absent%d", file);
            access(name, R_OK);
            put(fd, 1);
        }
    }"""
    result = wakeline("run", "-o", "trace", "--", program(tmp_path, source), cwd=tmp_path)
    assert re.search(r"I/O .* in 240,001 calls, .*; most in \S*/busy ", result.stderr), result.stderr
