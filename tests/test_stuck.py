"""Who waits for whom in a job that hangs."""

import json
import os
import signal
import sys

import pytest
from harness import WAKELINE, program, record, run, start, wait_until, wakeline
from mpi_kit import OPEN_MPI, if_installed

DEADLOCK = """
#include <pthread.h>
static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, ledger = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;
static void *audit(void *unused) {
    pthread_mutex_lock(&ledger);
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&accounts);
    return unused;
}
int main(void) {
    pthread_t thread;
    pthread_barrier_init(&both, NULL, 2);
    pthread_create(&thread, NULL, audit, NULL);
    pthread_mutex_lock(&accounts);
    pthread_barrier_wait(&both);
    printf("%d\\n", getpid());
    fflush(stdout);
    pthread_mutex_lock(&ledger);
}
"""

MISSING_RANK = """
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
__attribute__((noinline)) static void converge(void) { for (volatile int never = 0; !never;) {} }
int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        printf("%d\\n", getpid());
        fflush(stdout);
        converge();
    }
    MPI_Barrier(MPI_COMM_WORLD);
}
"""

FORGOTTEN_QUEUE = """
import os, queue, threading, time
results = queue.Queue()
def produce():
    for _ in range(3):
        time.sleep(0.01)
        results.put(1)
    threading.Event().wait()
def collect():
    while True:
        results.get()
threading.Thread(target=produce).start()
print(os.getpid(), flush=True)
collect()
"""


def stuck(trace):
    found = json.loads(wakeline("report", "--json", trace).stdout)["findings"]
    return next((finding for finding in found if finding["kind"] == "stuck"), None)


def live_and_killed(folder, *command, has_culprit=lambda finding: finding["culprit"]):
    trace = folder / "trace"
    with start(WAKELINE, "run", "-q", "-o", trace, "--", *command, cwd=folder) as job:
        pid = int(job.stdout.readline())
        try:
            live = wait_until(
                lambda: (finding := stuck(trace)) and has_culprit(finding) and finding, "the hang"
            )
        finally:
            os.kill(pid, signal.SIGKILL)
    return live, stuck(trace)


def test_a_deadlock_is_a_cycle(tmp_path):
    for finding in live_and_killed(tmp_path, program(tmp_path, DEADLOCK, "-pthread")):
        assert finding["evidence"]["is_cycle"] and finding["summary"].startswith("deadlock")
        waits = {(link["site"]["function"], link["object"]) for link in finding["evidence"]["chain"]}
        assert waits == {("main", "ledger"), ("audit", "accounts")}


@pytest.mark.parametrize("mpi", [if_installed(OPEN_MPI)])
def test_a_rank_that_never_comes(mpi, tmp_path):
    (tmp_path / "app.c").write_text(MISSING_RANK)
    run("mpicc.openmpi", "-g", "app.c", "-o", "app", cwd=tmp_path, check=True)
    for finding in live_and_killed(
        tmp_path, *mpi.launcher(2), "./app", has_culprit=lambda it: it["culprit"] == "converge"
    ):
        waiter, absent = finding["evidence"]["chain"]
        assert (waiter["party"]["rank"], waiter["call"], absent["party"]["rank"]) == (0, "MPI_Barrier", 1)
        assert finding["culprit"] == "converge"


def test_a_queue_that_nobody_fills(tmp_path):
    (tmp_path / "app.py").write_text(FORGOTTEN_QUEUE)
    for finding in live_and_killed(tmp_path, sys.executable, "app.py"):
        assert finding["evidence"]["chain"][0]["site"]["function"] == "collect"


def test_a_job_that_is_killed_at_its_work_is_not_stuck(tmp_path):
    source = """
        #include <pthread.h>
        static void *work(void *unused) { for (volatile int never = 0; !never;) {} return unused; }
        int main(void) { pthread_t id; pthread_create(&id, NULL, work, NULL); pthread_join(id, NULL); }
    """
    trace = record(tmp_path, "timeout", "0.5", program(tmp_path, source, "-pthread"), status=124)
    assert trace.value("select count(*) from calls where name = 'pthread_join' and not finished") == 1
    assert stuck(trace.path) is None
