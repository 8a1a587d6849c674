"""What is recorded, and how much of it is kept."""

import contextlib
import os
import time

import pytest
from harness import WAKELINE, Trace, program, record, start, wait_for_death, wakeline


@pytest.mark.parametrize(
    "disabled, expected", [("io", (0, 1)), ("regions", (1, 0)), ("gpu,mpi,locks", (1, 1))]
)
def test_each_source_can_be_left_out(disabled, expected, tmp_path):
    built = program(
        tmp_path, '#include <wakeline.h>\nint main(void) { wakeline_begin("r"), close(-1), wakeline_end(); }'
    )
    trace = record(tmp_path, built, settings=["--disable", disabled])
    assert trace.sql("select (select count(*) from io), (select count(*) from regions)") == [expected]


@pytest.mark.parametrize(
    "settings, kept",
    [
        (["--include-path", "*.h5"], "a.h5 data/b.h5 data/deep/c.h5"),
        (["--include-path", "data"], "data/b.h5 data/deep/c.h5 data/d.txt"),
        (["--include-path", "./a.*,./e.txt"], "a.h5 e.txt"),
        (
            [
                "--include-path",
                "{folder}/data/**",
                "--exclude-path",
                "deep/",
                "--exclude-path",
                "*.{{txt,csv}}",
            ],
            "data/b.h5",
        ),
        (["--exclude-path", "*.h5"], "data/d.txt e.txt"),
    ],
)
def test_paths(settings, kept, tmp_path):
    (tmp_path / "data/deep").mkdir(parents=True)
    script = "for name in a.h5 data/b.h5 data/deep/c.h5 data/d.txt e.txt; do echo > $name; done"
    trace = record(tmp_path, "sh", "-c", script, settings=[word.format(folder=tmp_path) for word in settings])
    for op in ("open", "write"):
        assert trace.sql(f"select path from io where op = '{op}' order by start_ns") == [
            (f"{tmp_path}/{name}",) for name in kept.split()
        ]


@pytest.mark.parametrize(
    "variable", ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "WORLD_SIZE=5 RANK"]
)
def test_ranks(variable, tmp_path):
    script = f"echo > launcher; for rank in 0 1 2 3 4; do {variable}=$rank sh -c '(echo > file)'; done"
    trace = record(tmp_path, "sh", "-c", script, settings=["--ranks", "0,2-3"])
    assert trace.sql("select rank from io where op = 'write' order by start_ns") == [
        (None,),
        (0,),
        (2,),
        (3,),
    ]
    assert trace.value("select count(distinct rank) from processes") == 5


MIXED = r"""
#include <pthread.h>
static void *work(void *path) {
    char buffer[64];
    int fd = create(path);
    for (int i = 0; i < 60000; i++) {
        pwrite(fd, buffer, i % 50, 0);
        pread(fd, buffer, i % 7, i % 1000 ? 0 : -1);
        if (i % 3000 == 0) fsync(-1), usleep(10000);
    }
    return NULL;
}
int main(void) {
    pthread_t other;
    pthread_create(&other, NULL, work, "a"), work("b"), pthread_join(other, NULL);
    FILE *slow = popen("sleep 0.6; echo", "r");
    read(fileno(slow), &other, 1);
    raise(9);
}"""


def test_folded_totals_equal_unfolded_ones(tmp_path):
    built = program(tmp_path, MIXED, "-pthread", "-w")
    plain = record(tmp_path, built, status=-9)
    folded = record(tmp_path, built, settings=["--fold-under", "200ms", "--interval", "50ms"], status=-9)
    totals = """select site, name, errno, parse_filename(path), sum(count), sum(bytes) from io
        where site = 'work' group by all order by all"""
    assert folded.sql(totals) == plain.sql(totals) and folded.value("select count(*) from io") < 5000
    assert "240," in folded.result.stderr
    repeats = """select count(*) from (select 1 from io where dur_ns < 200e6
        group by process, tid, site, site_line, name, path, errno, start_ns // 50000000
        having count(*) > 1)"""
    assert folded.value(repeats) == 0
    assert folded.sql("select count, dur_ns > 200e6 from io where site = 'main' and name = 'read'") == [
        (1, True)
    ]


def test_folded_time_is_exact(tmp_path):
    """One spool, collected once as it was recorded and once as if folding had been asked for."""
    built = program(tmp_path, MIXED, "-pthread", "-w")
    with start("sh", "-c", f'eval "$({WAKELINE} env -o trace --spool-dir .)"; {built}', cwd=tmp_path) as job:
        job.stdout.read()
    trace, sums = Trace(tmp_path / "trace"), []
    spool = trace.spool()
    assert os.system(f"cd {tmp_path} && mkdir saved && cp -a trace {spool} saved") == 0
    for _ in range(2):
        assert wakeline("collect", trace.path).returncode == 0
        sums.append(
            trace.sql("select count(*), sum(count), sum(dur_ns), sum(bytes) from io where finished")[0]
        )
        assert os.system(f"cd {tmp_path} && rm -r trace && cp -a saved/* .") == 0
        job_file = spool / "job.json"
        job_file.write_text(job_file.read_text().replace('"fold-under":null', '"fold-under":"1ms"'))
    # Each collector has its own readings of the clock, by which a call can differ by a nanosecond.
    assert sums[1][0] < sums[0][0] / 100 and sums[1][1:] == (
        sums[0][1],
        pytest.approx(sums[0][2], rel=1e-4),
        sums[0][3],
    )


# For so many seconds, makes 100,000 calls at random offsets and 10 children a second. The last call
# is to another file.
STEADY = r"""
#include <time.h>
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
int main(int count, char **words) {
    int null = open("/dev/null", O_WRONLY);
    double began = now();
    dprintf(1, "%d\n", getpid());
    for (int round = 0; round < 100 * atof(words[1]); round++) {
        for (int i = 0; i < 1000; i++) pwrite(null, "", 0, 1 + random());
        if (round % 10 == 0 && fork() == 0) return close(null);
        while (now() < began + round / 100.) usleep(1000);
    }
    while (wait(NULL) > 0) {}
    pwrite(1, "", 0, 0);
}"""


def size_of(trace):
    sizes = []
    for file in trace.path.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            sizes.append(file.stat().st_size)
    return sum(sizes)


def assert_ends_whole(trace, calls):
    assert trace.value("select arg_max(file_offset, start_ns) from io") == 0
    assert trace.value("select count(*) from io anti join processes using (process)") == 0
    assert trace.value("select count(*) from io") + trace.diagnostics()["trimmed"] >= calls
    assert wakeline("report", trace.path).returncode == 0


def test_a_run_ten_times_longer_than_keep_last_stays_the_same_size(tmp_path):
    built = program(tmp_path, STEADY, "-w")
    short, long = (record(tmp_path, built, seconds, settings=["--keep-last", "1s"]) for seconds in (1.5, 10))
    assert size_of(long) < 2 * size_of(short)
    assert 0.95e9 < long.value("select max(start_ns) - min(start_ns) from io") < 2.5e9
    assert_ends_whole(long, 1_000_000)


def test_max_size_holds_all_the_time(tmp_path):
    trace, largest = Trace(tmp_path / "trace"), 0
    with start(
        WAKELINE, "run", "-qo", trace.path, "--max-size", "512KiB", program(tmp_path, STEADY, "-w"), 4
    ) as job:
        while job.poll() is None:
            largest = max(largest, size_of(trace))
            time.sleep(0.01)
    assert 256 << 10 < size_of(trace) <= 512 << 10 and largest <= 600 << 10
    assert_ends_whole(trace, 400_000)


def test_a_killed_job_leaves_its_last_moments(tmp_path):
    trace = Trace(tmp_path / "trace")
    settings = ["--keep-last", "500ms", "--fold-under", "1ms"]
    with start(WAKELINE, "run", "-qo", trace.path, *settings, program(tmp_path, STEADY, "-w"), 2) as job:
        pid = int(job.stdout.readline())
        time.sleep(1.2)
        job.kill()
    wait_for_death(pid)
    assert wakeline("collect", trace.path).returncode == 0
    assert trace.value("select sum(count) from io") < 200_000 and "trimmed" in trace.diagnostics()
    assert trace.value("select count(*) from io where path like 'pipe%' and name = 'pwrite'") == 1


def test_keep_last_spares_a_window_that_ended_long_before_the_job(tmp_path):
    trace = record(
        tmp_path,
        "sh",
        "-c",
        "echo > file; exec sleep 1.5",
        settings=["--keep-last", "200ms", "--include-path", "file", "--disable", "waits"],
    )
    assert trace.value("select count(*) from io join processes using (process) where op = 'write'") == 1


def test_a_pattern_follows_a_link(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    trace = record(
        tmp_path,
        "sh",
        "-c",
        "echo > link/a; echo > c; cd link; echo > b",
        settings=["--include-path", f"{tmp_path}//real/../link/*"],
    )
    assert trace.sql("select parse_filename(path) from io where op = 'write' order by 1") == [("a",), ("b",)]


@pytest.mark.parametrize("setting", ["--include-path=/absent", "--ranks=5"])
def test_a_filter_that_keeps_nothing_says_so(setting, tmp_path):
    trace = record(tmp_path, "cat", "/etc/passwd", settings=[setting], env={**os.environ, "PMI_RANK": "0"})
    assert trace.diagnostics() == {"nothing_matched": 1} and setting.partition("=")[0] in trace.result.stderr
