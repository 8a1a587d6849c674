"""Telemetry, against programs of known work."""

import os
import re
import sys

import pytest
from harness import ROOT, WAKELINE, Trace, program, record, run, start, wait_until, wakeline

WORK = r"""
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <wakeline.h>
static void touch(long pages) {
    char *memory = mmap(0, pages * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * 4096, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) memory[page * 4096] = 1;
}
static void burn(long ms) { for (long until = clock() + ms * 1000; clock() < until;); }
static void *nap(void *times) { for (long i = 0; i < (long)times; i++) usleep(200); return 0; }
static void store(const char *path, int pages) {
    for (int fd = create(path); pages--;) put(fd, 4096);
}
static void tell(void) {
    struct rusage u;
    getrusage(RUSAGE_SELF, &u);
    long cpu = (u.ru_utime.tv_sec + u.ru_stime.tv_sec) * 1000000 + u.ru_utime.tv_usec + u.ru_stime.tv_usec;
    dprintf(1, "%d %ld %ld %ld %ld\n", getpid(), cpu * 1000, u.ru_minflt, u.ru_nvcsw, u.ru_oublock * 512);
}
"""
FAULTS = "select sum(value) from counters where name = 'process.faults_minor'"
# What the hooks and the end of a program add to its own work.
SLACK = 100


def worker(folder, main, *flags):
    return program(folder, f"{WORK}int main(int argc, char **argv) {{ {main} }}", "-w", "-pthread", *flags)


def assert_totals(trace, printed, processes):
    lines = [[int(word) for word in line.split()] for line in printed.splitlines()]
    assert len(lines) == processes
    for pid, cpu, faults, switches, written in lines:
        sums = dict(trace.sql(f"select name, sum(value) from counters where pid = {pid} group by 1"))
        assert 0 <= sums["process.cpu_user"] + sums["process.cpu_system"] - cpu < 10e6
        assert 0 <= sums["process.faults_minor"] - faults < SLACK
        assert 0 <= sums["process.switches_voluntary"] - switches < 20
        assert 0 <= sums["process.storage_written"] - written < 128 << 10


FAMILY = """
    if (argc > 1) touch(3000), tell(), exit(0);
    touch(1000), store("parent", 100);
    if (!fork()) touch(2000), store("child", 500), tell(), _exit(0);
    if (!fork()) touch(500), burn(40), execl("missing", "", NULL), execl(argv[0], "again", "1", NULL);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(threads + i, 0, nap, (void *)100);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);
    wait(0), wait(0), burn(100), tell();"""


@pytest.mark.parametrize("interval", ["10ms", "1000s"])
def test_counts_add_up_to_each_process_alone(interval, tmp_path):
    trace = record(tmp_path, worker(tmp_path, FAMILY), settings=["--interval", interval])
    assert_totals(trace, trace.result.stdout, 3)
    again = trace.value(f"{FAULTS} and process = (select process from processes where command like 'again%')")
    assert 3000 <= again < 3500
    strays = "select count(*) from counters anti join processes using (process) where scope = 'process'"
    overlaps = """select count(*) from (select time_ns - lag(time_ns + dur_ns) over
        (partition by pid, name, dimensions order by time_ns, dur_ns) as gap from counters) where gap < 0"""
    assert trace.value(strays) == trace.value(overlaps) == 0


def test_without_a_launcher_only_the_totals_are_there(tmp_path):
    script = f'eval "$({WAKELINE} env -o trace)"; exec {worker(tmp_path, FAMILY)}'
    printed = run("sh", "-c", script, cwd=tmp_path).stdout
    wakeline("collect", tmp_path / "trace")
    trace = Trace(tmp_path / "trace")
    assert_totals(trace, printed, 3)
    assert trace.sql("select distinct scope, kind from counters") == [("process", "count")]


def wait_for_rss(trace, least):
    query = f"select name from counters where name = 'process.rss' and value >= {least}"
    wait_until(lambda: "process.rss" in wakeline("query", trace.path, query).stdout, "a reading")


WAITER = 'touch(5000), puts(""), fflush(stdout), getchar(), touch(1000), tell();'


def test_a_collector_that_takes_over_doubles_nothing(tmp_path):
    trace = Trace(tmp_path / "trace")
    with start(WAKELINE, "run", "-qo", trace.path, worker(tmp_path, WAITER)) as job:
        job.stdout.readline()
        wait_for_rss(trace, 4500 * 4096)
        job.kill()
        job.stdin.close()
        printed = job.stdout.read()
    wait_until(lambda: wakeline("collect", trace.path) and trace.is_complete(), "the rest")
    assert_totals(trace, printed, 1)


@pytest.mark.parametrize("kind", ["static", "namespace"])
def test_a_running_process_is_read_from_outside(kind, tmp_path):
    prefix = ["unshare", "-Urpf"] if kind == "namespace" else []
    if run(*prefix, "true").returncode:
        pytest.skip("needs user namespaces")
    built, trace = worker(tmp_path, WAITER, *([] if prefix else ["-static"])), Trace(tmp_path / "trace")
    with start(WAKELINE, "run", "-qo", trace.path, "--", *prefix, built) as job:
        job.stdout.readline()
        wait_for_rss(trace, 4500 * 4096)
        job.communicate()
    assert 4500 <= trace.value(FAULTS) < 7500
    assert trace.value("select max(value) from counters where name = 'process.rss'") < 7500 * 4096


@pytest.mark.parametrize(
    "settings, opens, shuts",
    [
        ("--start off", "wakeline_start()", "wakeline_stop()"),
        ("--region r", 'wakeline_begin("r")', "wakeline_end()"),
    ],
)
def test_nothing_is_from_while_the_gate_is_shut(settings, opens, shuts, tmp_path):
    main = f"for (int i = 0; i < 2; i++) touch(3000), {opens}, touch(1000), burn(30), {shuts}, touch(3000);"
    trace = record(tmp_path, worker(tmp_path, main), settings=[*settings.split(), "--interval", "10ms"])
    assert 2000 <= trace.value(FAULTS) < 2000 + SLACK


def test_what_is_not_recorded_has_no_rows(tmp_path):
    script = "OMPI_COMM_WORLD_RANK=0 sleep 0.1 & OMPI_COMM_WORLD_RANK=1 sleep 0.1; wait"
    job = [tmp_path, "sh", "-c", script]
    assert record(*job, settings=["--disable", "telemetry"]).value("select count(*) from counters") == 0
    alone = record(*job, settings=["--children", "off", "--interval", "10ms"])
    assert alone.value("select count(distinct pid) from counters") == 1
    ranks = record(*job, settings=["--ranks", "1", "--interval", "10ms"])
    assert ranks.sql("select distinct rank from counters where rank is not null") == [(1,)]


def test_the_host_and_the_documented_names(tmp_path):
    script = """if 1:
        import socket, time
        server = socket.create_server(("127.0.0.1", 0))
        sender, receiver = socket.create_connection(server.getsockname()), server.accept()[0]
        for _ in range(1000): sender.sendall(bytes(4096)); receiver.recv(4096, socket.MSG_WAITALL)
        while time.process_time() < 0.3: pass"""
    trace = record(tmp_path, sys.executable, "-c", script)
    sums = dict(trace.sql("select name, sum(value) from counters where pid is null group by 1"))
    span = trace.value("select max(time_ns + dur_ns) - min(time_ns) from counters where scope = 'host'")
    assert 0.15e9 < sums["host.cpu_user"] + sums["host.cpu_system"] < 1.2 * span * os.cpu_count()
    assert sums["host.network_sent"] >= 4096 * 1000
    memory = trace.value("select max(value) from counters where name = 'host.memory_used'")
    assert 0 < memory < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    documented = re.findall(
        r"^\| `(\S+)` \| (\w+) \| (\w+) \|", (ROOT / "docs/telemetry.md").read_text(), re.M
    )
    assert set(trace.sql("select distinct name, kind, unit from counters")) <= set(documented)


def test_telemetry_is_no_event(tmp_path):
    settings = ["--keep-last", "200ms", "--interval", "20ms", "--disable", "samples,waits"]
    trace = record(tmp_path, worker(tmp_path, 'append("early", 1), burn(1200);'), settings=settings)
    events = trace.value("select count(*) from io")
    assert events == 3 and f'"events":{events}' in "".join(
        wakeline("report", "--json", trace.path).stdout.split()
    )
    # The readings between the last events and the last moments have gone.
    cpu = "select sum(value) from counters where name in ('process.cpu_user', 'process.cpu_system')"
    assert 0 < trace.value(cpu) < 1.2e9
