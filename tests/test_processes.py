"""`processes` and `threads`, and programs that we cannot see into."""

import os
import platform
import shlex
import shutil
import signal
import sys

import pytest
from harness import WAKELINE, Trace, program, record, run, start, state_of, wait_until

ENDINGS = """select command, exit_code, signal from processes
    where coalesce(exit_code, signal) is not null order by start_ns"""


def test_each_image_names_the_one_that_made_it(tmp_path):
    source = """
    #include <spawn.h>
    int main(int argc, char **argv) {
        if (argc > 1) return atoi(argv[1]);
        pid_t pid = fork();
        if (pid == 0) execl(own_path(), "forked", "1", NULL);
        reap(pid);
        if ((pid = vfork()) == 0) execl(own_path(), "vforked", "2", NULL);
        reap(pid);
        posix_spawn(&pid, own_path(), NULL, NULL, (char *[]){"spawned", "3", NULL}, environ);
        reap(pid);
        execl(own_path(), "it's replaced", "4", NULL);
    }"""
    program(tmp_path, source)
    trace = record(tmp_path, "./program", status=4)
    family = """select c.command, p.command, c.pid = p.pid, c.exit_code, c.end_ns > c.start_ns
        from processes c left join processes p on c.parent = p.process order by c.start_ns"""
    assert trace.sql(family) == [
        ("./program", None, None, None, True),
        ("./program", "./program", False, None, True),
        ("forked 1", "./program", True, 1, True),
        ("./program", "./program", False, None, True),
        ("vforked 2", "./program", True, 2, True),
        ("spawned 3", "./program", False, 3, True),
        ("'it'\\''s replaced' 4", "./program", True, 4, True),
    ]
    assert (
        trace.value("select count(distinct process) from processes where process between 0 and 2 ** 53") == 7
    )


def test_a_child_whose_fork_handler_makes_calls_is_one_image(tmp_path):
    source = """
    #include <pthread.h>
    static void in_child(void) { put(create("early"), 1); }
    int main(void) {
        pthread_atfork(NULL, NULL, in_child);
        pid_t pid = fork();
        if (pid == 0) { put(create("late"), 2); _exit(7); }
        reap(pid);
    }"""
    trace = record(tmp_path, program(tmp_path, source, "-pthread"))
    assert trace.sql("select exit_code from processes order by start_ns") == [(0,), (7,)]
    assert trace.sql("select count(distinct process), sum(bytes) from io where op = 'write'") == [(1, 3)]


def test_true_endings_however_the_parent_waits(tmp_path):
    script = """if 1:
        import os
        def child(command): return os.posix_spawnp("sh", ["sh", "-c", command], os.environ)
        os.waitpid(child("kill -KILL $$"), 0)
        os.waitid(os.P_PID, child("kill -SEGV $$"), os.WEXITED)
        child("exit 9"); os.wait3(0)
        os.system("kill -TERM $$")
        os.abort()"""
    trace = record(tmp_path, sys.executable, "-c", script, status=-signal.SIGABRT)
    assert [row[1:] for row in trace.sql(ENDINGS)] == [
        (None, 6),
        (None, 9),
        (None, 11),
        (9, None),
        (None, 15),
    ]


def test_the_ending_of_an_orphan(tmp_path):
    trace = record(tmp_path, "sh", "-c", "sh -c 'sleep 1; exit 5' & exit 0")
    assert ("sh -c 'sleep 1; exit 5'", 5, None) in trace.sql(ENDINGS)
    assert "background" in trace.result.stderr


@pytest.mark.skipif(tuple(map(int, platform.release().split(".")[:2])) < (6, 15), reason="needs Linux 6.15")
def test_the_signal_that_ends_an_orphan(tmp_path):
    trace = record(tmp_path, "sh", "-c", "sh -c 'sleep 1.5; kill -9 $$' & exit 0")
    assert trace.value("select count(*) from processes where signal = 9") == 1


def test_the_call_in_flight_is_an_unfinished_row(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    source = """
    #include <pthread.h>
    #include <wakeline.h>
    static void *stuck(void *arg) { return open("fifo", O_RDONLY), arg; }
    int main(void) {
        pthread_t thread;
        pthread_create(&thread, NULL, stuck, NULL);
        wakeline_begin("waiting");
        dprintf(1, "%d\\n", getpid());
        read(0, &thread, 1);
    }"""
    trace = Trace(tmp_path / "trace")
    with start(
        WAKELINE, "run", "-qo", trace.path, program(tmp_path, source, "-pthread", "-w"), cwd=tmp_path
    ) as job:
        pid = int(job.stdout.readline())
        wait_until(
            lambda: [state_of(tid) for tid in os.listdir(f"/proc/{pid}/task")] == ["S", "S"],
            "both threads to block",
        )
        os.kill(pid, signal.SIGKILL)
        assert job.wait() == -signal.SIGKILL
    unfinished = """select name, site, path = '{}', bytes, errno, io.start_ns + dur_ns = end_ns
        from io join processes using (process) where not finished order by 1"""
    assert trace.sql(unfinished.format(tmp_path / "fifo")) == [
        ("open", "stuck", True, None, None, True),
        ("read", "main", False, None, None, True),
    ]
    assert trace.sql("select name, finished from regions") == [("waiting", False)]
    assert trace.sql("select exit_code, signal from processes") == [(None, 9)]


def test_every_thread_has_its_name_and_life(tmp_path):
    source = """
    #include <pthread.h>
    #include <sys/prctl.h>
    static void *nap(void *arg) { return usleep(50000), arg; }
    static void *stay(void *arg) { return pause(), arg; }
    int main(void) {
        pthread_t brief, lasting;
        pthread_create(&lasting, NULL, stay, NULL), usleep(50000), pthread_setname_np(lasting, "lasting");
        prctl(PR_SET_NAME, "brief");
        pthread_create(&brief, NULL, nap, NULL), pthread_join(brief, NULL);
        prctl(PR_SET_NAME, "first");
    }"""
    trace = record(tmp_path, program(tmp_path, source, "-pthread"))
    lives = """select name, t.end_ns - t.start_ns >= 50e6, t.end_ns = p.end_ns
        from threads t join processes p using (process) order by 1"""
    assert trace.sql(lives) == [("brief", True, False), ("first", True, True), ("lasting", True, True)]


@pytest.mark.parametrize("launch", ["./program", "sh -c './program; exit $?'", "env ./program", "./script"])
def test_a_static_program_runs_and_is_explained(launch, tmp_path):
    program(tmp_path, 'int main(void) { return system("echo child > file") + 3; }', "-static")
    (tmp_path / "script").write_text(f"#!{tmp_path}/program\n")
    (tmp_path / "script").chmod(0o755)
    trace = record(tmp_path, *shlex.split(launch), status=3)
    assert trace.diagnostics() == {"static_program": 1} and "statically linked" in trace.result.stderr
    assert trace.value("select exit_code from processes join diagnostics using (process)") == 3
    assert trace.value("select sum(bytes) from io where path like '%/file'") == 6


def test_a_setuid_program_runs_and_is_explained(tmp_path):
    if os.geteuid() == 0:
        command = [shutil.copy("/bin/echo", tmp_path)]
        os.chown(command[0], 65534, 65534)
        os.chmod(command[0], 0o4755)
    else:
        command = [path for path in ["/bin/mount"] if os.path.exists(path) and os.stat(path).st_mode & 0o4000]
        if not command:
            pytest.skip("needs root, or a setuid mount")
    trace = record(tmp_path, *command, "--version")
    assert trace.result.stdout == run(*command, "--version").stdout
    assert trace.diagnostics() == {"setuid_program": 1}


def test_a_go_program_is_explained(tmp_path):
    """A stand-in: the section that Go's linker writes, in a C program."""
    source = '__attribute__((section(".go.buildinfo"), used)) static char info[32]; int main(void) {}'
    assert record(tmp_path, program(tmp_path, source)).diagnostics() == {"go_program": 1}


def test_a_program_with_liburing_is_explained(tmp_path):
    """A stand-in: an empty library of that name."""
    program(tmp_path, "", "-shared", "-fPIC", name="liburing.c").rename(tmp_path / "liburing.so")
    link = ["-Wl,--no-as-needed,-rpath,$ORIGIN", f"-L{tmp_path}", "-luring"]
    assert record(tmp_path, program(tmp_path, "int main(void) {}", *link)).diagnostics() == {
        "async_io_unseen": 1
    }


def test_a_program_that_cannot_load_is_explained(tmp_path):
    program(tmp_path, "", "-shared", "-fPIC", name="libgone.c").rename(tmp_path / "libgone.so")
    built = program(tmp_path, "int main(void) {}", "-Wl,--no-as-needed", f"-L{tmp_path}", "-lgone")
    assert record(tmp_path, built, status=127).diagnostics() == {"unrecorded_program": 1}


@pytest.mark.parametrize("others", ["", "libm.so.6"])
def test_children_off(others, tmp_path):
    script = """echo a > mine; (echo b > forked); printenv LD_PRELOAD
        exec sh -c 'echo c > replaced; printenv LD_PRELOAD; :'"""
    trace = record(
        tmp_path, "sh", "-c", script, settings=["--children", "off"], env={**os.environ, "LD_PRELOAD": others}
    )
    assert trace.result.stdout.split() == others.split() * 2
    assert trace.sql("select parse_filename(path) from io where op = 'write' order by start_ns") == [
        ("mine",),
        ("replaced",),
    ]
    assert trace.sql("select count(distinct pid), count(*) from processes") == [(1, 2)]
    assert trace.diagnostics() == {}


def test_a_run_inside_a_run_takes_over_its_command(tmp_path):
    script = f"""echo a > before
        {WAKELINE} run -qo inner -- sh -c 'echo b > within; printenv LD_PRELOAD'
        echo c > after"""
    outer, inner = record(tmp_path, "sh", "-c", script), Trace(tmp_path / "inner")
    written = "select parse_filename(path) from io where op = 'write' and path like '/%' order by start_ns"
    assert (outer.sql(written), inner.sql(written)) == ([("before",), ("after",)], [("within",)])
    assert outer.result.stdout.count("libwakeline") == 1
    assert (outer.diagnostics(), inner.diagnostics()) == ({"nested_wakeline": 1}, {})


def test_a_child_in_another_pid_namespace(tmp_path):
    enter = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if run(*enter, "true").returncode:
        pytest.skip("needs user namespaces")
    trace = record(tmp_path, *enter, "sh", "-c", "echo a > inside; sleep 0.5; echo b >> inside")
    assert trace.sql("select pid, sum(bytes) from io where path like '%/inside' group by 1") == [(1, 4)]
    assert trace.diagnostics() == {}


def test_the_endings_of_several_pipes(tmp_path):
    source = """int main(void) {
        FILE *pipes[] = {popen("exit 1", "r"), popen("kill -USR1 $$", "r"), popen("exit 3", "r")};
        pclose(pipes[2]), pclose(pipes[0]), pclose(pipes[1]);
    }"""
    trace = record(tmp_path, program(tmp_path, source))
    assert trace.sql(ENDINGS)[1:] == [
        ("sh -c 'exit 1'", 1, None),
        ("sh -c 'kill -USR1 $$'", None, 10),
        ("sh -c 'exit 3'", 3, None),
    ]
