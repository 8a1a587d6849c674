"""Full disks, a collector that does not run, and a spool that cannot be trusted."""

import os
import random
import resource
import signal
import stat
import subprocess

import pytest
from harness import WAKELINE, Trace, program, record, run, start, state_of, wait_until, wakeline

# Makes as many events as each line of its input says, a third of them regions.
EVENTS = r"""
#include <sys/syscall.h>
#include <wakeline.h>
static long unseen(long number, long fd, void *bytes, long count) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(fd), "S"(bytes), "d"(count) : "rcx", "r11", "memory");
    return number;
}
int main(void) {
    for (char line[32] = ""; unseen(SYS_write, 1, "ready\n", 6), unseen(SYS_read, 0, line, 31) > 0;) {
        for (long i = 0; i < atol(line) / 3; i++) {
            wakeline_begin("region");
            pread(-1, line, 0, random());
            lseek(-1, 0, SEEK_SET);
            wakeline_end();
        }
    }
    return 3;
}"""


@pytest.fixture
def events(tmp_path):
    return program(tmp_path, EVENTS, "-w")


def tell(job, count):
    print(count, file=job.stdin, flush=True)
    assert job.stdout.readline() == "ready\n"


def stored(trace):
    return trace.value("select (select count(*) from io) + (select count(*) from regions)")


def test_a_stopped_collector_costs_exactly_what_it_says(events, tmp_path):
    trace = Trace(tmp_path / "trace")
    with start(WAKELINE, "run", "-qo", trace.path, "--spool-size", "2MiB", events) as job:
        job.stdout.readline()
        job.send_signal(signal.SIGSTOP)
        wait_until(lambda: state_of(job.pid) == "T", "the collector to stop")
        tell(job, 300_000)
        job.send_signal(signal.SIGCONT)
        assert "events_lost" in wakeline("report", trace.path).stdout
        before = stored(trace)
        tell(job, 3_000)
    assert job.returncode == 3
    assert 0 < before < 300_000 and stored(trace) == before + 3_000
    assert stored(trace) + trace.diagnostics()["events_lost"] == 303_000


def on_small_disk(folder, size, script):
    """Runs `script` with a tmpfs of that size at `small`."""
    enter = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    (folder / "small").mkdir()
    mount = f"mount -t tmpfs -o size={size} none small"
    if run(*enter, mount, cwd=folder).returncode:
        pytest.skip("needs user and mount namespaces")
    return run(*enter, f"{mount}; {script}", cwd=folder, env={**os.environ, "TMPDIR": str(folder)})


@pytest.mark.parametrize("size", ["96k", "1m"])
def test_the_spools_disk_is_full(size, events, tmp_path):
    script = f"echo 900000 | {WAKELINE} run -qo trace --spool-dir small {events}; echo $?; ls small"
    result, trace = on_small_disk(tmp_path, size, script), Trace(tmp_path / "trace")
    assert (result.stdout.split(), result.stderr) == (["ready", "ready", "3"], "")
    assert trace.is_complete() and stored(trace) > 0
    assert stored(trace) + trace.diagnostics()["events_lost"] == 900_000


def test_on_a_full_disk_a_new_process_takes_chunks_that_were_filled_before(events, tmp_path):
    # The sleepers hold every other chunk that has storage.
    (tmp_path / "job.sh").write_text(f"""echo 300000 | {events}; {WAKELINE} report trace
        for _ in $(seq 40); do sleep 60 & sleepers="$sleepers $!"; done; sleep 0.3
        cat /dev/zero > small/ballast; echo 9000 | {events}; rm small/ballast; kill $sleepers""")
    on_small_disk(tmp_path, "40m", f"{WAKELINE} run -qo trace --spool-dir small sh job.sh")
    trace = Trace(tmp_path / "trace")
    regions = "select count(*) from regions group by process order by 1"
    assert trace.sql(regions) == [(3000,), (100_000,)]


def test_the_traces_disk_is_full(events, tmp_path):
    script = f"""echo 900000 | {WAKELINE} run -qo small/trace {events}; echo $?
        cp -r small/trace full; mv small/trace roomy; {WAKELINE} collect roomy 2>/dev/null"""
    result = on_small_disk(tmp_path, "512k", script)
    assert result.stdout.split() == ["ready", "ready", "3"] and "wakeline collect" in result.stderr
    full, roomy = Trace(tmp_path / "full"), Trace(tmp_path / "roomy")
    assert stored(full) + full.diagnostics()["trace_unwritable"] == 900_000
    assert stored(roomy) == 900_000 and set(roomy.diagnostics()) == {"collector_restarted"}


@pytest.mark.parametrize("what, most", [("FSIZE", 4 << 20), ("AS", 64 << 20), ("NOFILE", 16)])
def test_a_limit_on_the_launcher_too(what, most, tmp_path):
    def limit():
        resource.setrlimit(getattr(resource, f"RLIMIT_{what}"), (most, most))

    trace = record(tmp_path, "sh", "-c", "echo word > file", preexec_fn=limit)
    assert trace.value("select sum(bytes) from io where path like '%/file'") == 5


@pytest.mark.parametrize("seed", range(12))
def test_garbage_never_crashes_the_collector(seed, events, tmp_path):
    trace, noise = Trace(tmp_path / "trace"), random.Random(seed)
    with start(
        WAKELINE, "run", "-o", trace.path, "--spool-size", "16MiB", events, stderr=subprocess.PIPE
    ) as job:
        job.stdout.readline()
        tell(job, 300_000)
        job.send_signal(signal.SIGSTOP)
        tell(job, 30_000)
        for file in trace.spool().iterdir():
            with file.open("r+b") as victim:
                size = file.stat().st_size
                for length in (
                    [size] if seed == 0 else [noise.choice([1, 8, 500, 70_000]) for _ in range(300)]
                ):
                    victim.seek(0 if seed == 0 else noise.randrange(size + 1) >> noise.choice([0, 0, 4, 10]))
                    victim.write(noise.randbytes(length))
        job.send_signal(signal.SIGCONT)
        tell(job, 30_000)
        _, summary = job.communicate()
    assert job.returncode == 3 and "panicked" not in summary
    wait_until(trace.is_complete, "the trace to be sealed")
    assert "spool_damaged" in trace.diagnostics()
    assert wakeline("report", trace.path).returncode == 0


def test_the_spool_is_private(tmp_path):
    look = 'stat -c %a "$WAKELINE_SPOOL" "${WAKELINE_SPOOL%/*}" "$LD_PRELOAD" "${LD_PRELOAD%/*}"'
    trace = record(tmp_path, "sh", "-c", look, umask=0, env={**os.environ, "TMPDIR": str(tmp_path)})
    assert trace.result.stdout.split() == ["600", "700", "755", "755"]


@pytest.mark.parametrize("plant", ["link", "open folder", "other library"])
def test_what_others_could_have_planted_is_not_loaded(plant, tmp_path):
    environment, folder = {**os.environ, "TMPDIR": str(tmp_path)}, tmp_path / f"wakeline-{os.geteuid()}"
    library = record(tmp_path, "printenv", "LD_PRELOAD", env=environment).result.stdout.strip()
    assert library.startswith(str(folder))
    if plant == "link":
        folder.symlink_to(folder.rename(tmp_path / "elsewhere"))
    elif plant == "open folder":
        folder.chmod(stat.S_IRWXU | stat.S_IRWXO)
    else:
        program(
            tmp_path, '__attribute__((constructor)) void f(void) { puts("planted"); }', "-shared", "-fPIC"
        ).rename(library)
    trace = record(tmp_path, "printenv", "LD_PRELOAD", env=environment)
    assert "planted" not in trace.result.stdout.split()
    assert trace.result.stdout.startswith(str(folder)) == (plant == "other library")


def test_the_trace_holds_no_variable(tmp_path):
    trace = record(
        tmp_path, "sh", "-c", "env >/dev/null; env -i true", env={**os.environ, "TOKEN": "hunter2"}
    )
    tables = [trace.sql(f"select * from {folder.name}") for folder in trace.path.iterdir() if folder.is_dir()]
    assert "hunter2" not in str(tables) + "".join(file.read_text() for file in trace.path.glob("*.json"))
