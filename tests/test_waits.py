"""Waits, wakes and holds in `calls`. Each program acts only once its waiter has really blocked."""

import json
import os
import re
import signal
import sys

import pytest
from harness import ROOT, WAKELINE, Trace, needs, program, record, run, start, wait_until, wakeline


def build(folder, source, *flags, **options):
    return program(folder, f'#include "waiting.h"\n{source}', "-O2", "-pthread", *flags, **options)


def traced(folder, source, *flags, **options):
    trace = record(folder, build(folder, source, *flags), **options)
    assert trace.diagnostics() == {}
    return trace


def rows(trace, columns, where):
    return trace.sql(f"select {columns} from calls where {where} order by start_ns")


REAL, MONOTONIC = "in_an_hour(CLOCK_REALTIME)", "CLOCK_MONOTONIC, in_an_hour(CLOCK_MONOTONIC)"
TYPES = {"pthread_mutex": "pthread_mutex_t", "pthread_rwlock": "pthread_rwlock_t", "mtx": "mtx_t"}
# A family, the holder's call, the waiter's call, and its deadline.
CONTESTS = [
    ("pthread_mutex", "lock", "lock", ""),
    ("pthread_mutex", "trylock", "timedlock", REAL),
    ("pthread_mutex", "lock", "clocklock", MONOTONIC),
    ("mtx", "lock", "lock", ""),
    ("mtx", "trylock", "timedlock", REAL),
    ("pthread_rwlock", "wrlock", "rdlock", ""),
    ("pthread_rwlock", "trywrlock", "timedrdlock", REAL),
    ("pthread_rwlock", "wrlock", "clockrdlock", MONOTONIC),
    ("pthread_rwlock", "rdlock", "wrlock", ""),
    ("pthread_rwlock", "tryrdlock", "timedwrlock", REAL),
    ("pthread_rwlock", "wrlock", "clockwrlock", MONOTONIC),
]


@pytest.mark.parametrize("before", ["", "lock_often();"])
def test_every_form_of_lock_has_its_waiter_and_holder(before, tmp_path):
    source = "#include <threads.h>\n"
    for n, (family, holds, waits, deadline) in enumerate(CONTESTS):
        source += f"""
            static {TYPES[family]} lock{n};
            NAMED void want{n}(void) {{
                {before}
                CHECK({family}_{waits}(&lock{n} {deadline and ","} {deadline}) == 0);
                {family}_unlock(&lock{n});
            }}
            NAMED void take{n}(void) {{ {before} CHECK({family}_{holds}(&lock{n}) == 0); }}
            void contest{n}(void) {{
                take{n}();
                struct task *waiter = blocked(want{n});
                {family}_unlock(&lock{n});
                finish(waiter);
            }}"""
    trace = traced(
        tmp_path, source + f"int main() {{ {' '.join(f'contest{n}();' for n in range(len(CONTESTS)))} }}"
    )
    for n, (family, holds, waits, _) in enumerate(CONTESTS):
        where = f"object = 'lock{n}' and finished"
        assert rows(trace, "api, op, name, site, tid = pid", where) == [
            ("pthread", "hold", f"{family}_{holds}", f"take{n}", True),
            ("pthread", "wait", f"{family}_{waits}", f"want{n}", False),
        ]
        (_, released), (asked, got) = rows(trace, "start_ns, start_ns + dur_ns", where)
        assert asked < released <= got


def test_spin_locks_and_the_names_of_variables(tmp_path):
    source = """
        namespace pool { struct { char before[64]; pthread_spinlock_t spin; } table; }
        extern "C" NAMED void want() {
            lock_often();
            pthread_spin_lock(&pool::table.spin);
            pthread_spin_unlock(&pool::table.spin);
        }
        int main() {
            pthread_spin_init(&pool::table.spin, 0);
            pthread_spin_lock(&pool::table.spin);
            task *waiter = launch(want);
        #ifdef __x86_64__
            while (pool::table.spin >= 0) sched_yield();
        #else
            // A waiter leaves no mark in the lock, but it does use the CPU.
            for (clock_t start = clock(); clock() < start + CLOCKS_PER_SEC / 5;) usleep(10000);
        #endif
            pthread_spin_unlock(&pool::table.spin);
            finish(waiter);
        }"""
    executable = build(tmp_path, source, name="spin.cpp")
    spins = "name like '%spin%'"
    assert rows(record(tmp_path, executable), "op, site, object", spins) == [
        ("hold", "main", "pool::table+0x40"),
        ("wait", "want", "pool::table+0x40"),
    ]
    assert run("strip", executable).returncode == 0
    [(name,)] = set(rows(record(tmp_path, executable), "object", spins))
    assert re.fullmatch(r"spin\+0x[0-9a-f]+", name)


def test_what_does_not_wait_or_wake_leaves_no_row(tmp_path):
    source = """
        #include <linux/futex.h>
        #include <poll.h>
        #include <sys/epoll.h>
        pthread_mutex_t mutex; pthread_rwlock_t rwlock; pthread_cond_t condition; sem_t semaphore; int word;
        void *idle(void *unused) { for (;;) sched_yield(); }
        int main() {
            pthread_t thread;
            pid_t child = fork();
            if (!child) idle(NULL);
            int epoll = epoll_create1(0);
            struct epoll_event event;
            for (int i = 0; i < 1000; i++) {
                if (i == 500) pthread_create(&thread, NULL, idle, NULL);
                pthread_mutex_lock(&mutex); pthread_mutex_trylock(&mutex); pthread_mutex_unlock(&mutex);
                pthread_rwlock_rdlock(&rwlock); pthread_rwlock_unlock(&rwlock);
                pthread_cond_signal(&condition); pthread_cond_broadcast(&condition);
                sem_post(&semaphore); sem_wait(&semaphore);
                syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
                syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, NULL);
                poll(NULL, 0, 0); select(0, NULL, NULL, NULL, &(struct timeval){0});
                epoll_wait(epoll, &event, 1, 0);
                waitpid(child, NULL, WNOHANG); waitpid(1, NULL, 0);
            }
            kill(child, SIGKILL);
            usleep(1);
        }"""
    assert rows(traced(tmp_path, source), "api, name, op, object", "true") == [("os", "usleep", "wait", None)]


SIGNALS = """
    #include <linux/futex.h>
    #include <threads.h>
    int old_wait(pthread_cond_t *, pthread_mutex_t *), old_signal(pthread_cond_t *);
    #ifdef __x86_64__
    __asm__(".symver old_wait, pthread_cond_wait@GLIBC_2.2.5");
    __asm__(".symver old_signal, pthread_cond_signal@GLIBC_2.2.5");
    #else
    #define old_wait pthread_cond_wait
    #define old_signal pthread_cond_signal
    #endif
    pthread_mutex_t mutex; pthread_cond_t fresh, old; mtx_t c11_mutex; cnd_t c11; sem_t semaphore; int word;
    pthread_barrier_t barrier;
    #define LOCKED(call) pthread_mutex_lock(&mutex); call; pthread_mutex_unlock(&mutex)
    void on_fresh(void) { LOCKED(pthread_cond_timedwait(&fresh, &mutex, in_an_hour(CLOCK_REALTIME))); }
    void on_old(void) { LOCKED(old_wait(&old, &mutex)); }
    void on_c11(void) { mtx_lock(&c11_mutex); cnd_wait(&c11, &c11_mutex); mtx_unlock(&c11_mutex); }
    void on_semaphore(void) { sem_wait(&semaphore); }
    void on_futex(void) { syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL); }
    void on_barrier(void) { pthread_barrier_wait(&barrier); }
    void on_mutex(void) { LOCKED(); }
    #define WAKE(waiter, call) { struct task *task = blocked(waiter); call; finish(task); }
    int main() {
        WAKE(on_fresh, pthread_cond_broadcast(&fresh));
        WAKE(on_old, old_signal(&old));
        WAKE(on_c11, cnd_signal(&c11));
        WAKE(on_semaphore, sem_post(&semaphore));
        WAKE(on_futex, syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1));
        pthread_barrier_init(&barrier, NULL, 2);
        for (int round = 0; round < 3; round++) WAKE(on_barrier, on_barrier());
        pthread_mutex_lock(&mutex);
        WAKE(on_mutex, pthread_mutex_unlock(&mutex));
    }"""


@pytest.fixture(scope="module")
def signals(tmp_path_factory):
    return build(tmp_path_factory.mktemp("signals"), SIGNALS)


def test_each_wait_leads_to_whoever_ended_it(signals, tmp_path):
    trace = record(tmp_path, signals)
    assert trace.sql(
        """select object, wait.api, wait.name, wake.name, wake.site
           from calls wait join calls wake using (object)
           where wait.op = 'wait' and wake.op = 'wake'
             and wake.start_ns - wait.start_ns between 0 and wait.dur_ns
           order by wait.start_ns"""
    ) == [
        ("fresh", "pthread", "pthread_cond_timedwait", "pthread_cond_broadcast", "main"),
        ("old", "pthread", "pthread_cond_wait", "pthread_cond_signal", "main"),
        ("c11", "pthread", "cnd_wait", "cnd_signal", "main"),
        ("semaphore", "pthread", "sem_wait", "sem_post", "main"),
        ("word", "os", "futex", "futex", "main"),
    ]
    assert trace.sql(
        """select sequence, count(*), arg_max(tid = pid, start_ns) from calls where object = 'barrier'
           group by 1 order by 1"""
    ) == [(round, 2, True) for round in range(3)]
    threads = trace.sql("select 'thread:' || tid from threads where tid != pid order by start_ns")
    assert rows(trace, "object", "name = 'pthread_join'") == threads and len(threads) == 9


@pytest.mark.parametrize(
    "source, names",
    [("locks", "mutex"), ("barriers", "barrier"), ("joins", "join"), ("waits", ".")],
)
def test_disabling_takes_away_just_that(source, names, signals, tmp_path):
    everything = {
        "pthread_mutex_lock",
        "pthread_barrier_wait",
        "pthread_join",
        "futex",
        "sem_wait",
        "sem_post",
    }
    everything |= {
        "cnd_wait",
        "cnd_signal",
        *(f"pthread_cond_{op}" for op in ["wait", "timedwait", "signal", "broadcast"]),
    }
    trace = record(tmp_path, signals, settings=["--disable", source])
    assert {name for (name,) in rows(trace, "name", "true")} == {
        name for name in everything if not re.search(names, name)
    }


def test_a_condition_wait_ends_the_hold_of_its_mutex(tmp_path):
    source = """
        pthread_mutex_t mutex; pthread_cond_t condition;
        NAMED void want(void) {
            pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex), pthread_cond_signal(&condition);
        }
        int main() {
            lock_often();
            pthread_mutex_lock(&mutex);
            usleep(1000);
            blocked(want);
            pthread_cond_wait(&condition, &mutex);
        }"""
    trace = traced(tmp_path, source)
    [(site, covers_sleep)] = rows(
        trace, "site, start_ns <= (select start_ns from calls where name = 'usleep')", "op = 'hold'"
    )
    assert (site, covers_sleep) == ("main", True)


def test_polls_name_the_descriptor_that_ended_them(tmp_path):
    source = """
        #include <poll.h>
        #include <sys/epoll.h>
        int main() {
            int quiet[2], ready[2], epoll = epoll_create1(0);
            CHECK(pipe(quiet) == 0 && pipe(ready) == 0);
            put(ready[1], 1);
            struct pollfd list[] = {{quiet[0], POLLIN}, {ready[0], POLLIN}};
            CHECK(poll(list, 2, -1) == 1 && ppoll(list, 2, NULL, NULL) == 1 && poll(list, 2, 0) == 1);
            for (int i = 0; i < 2; i++) {
                fd_set set = {0};
                FD_SET(quiet[0], &set); FD_SET(ready[0], &set);
                CHECK((i ? pselect(99, &set, 0, 0, 0, 0) : select(99, &set, 0, 0, 0)) == 1);
                struct epoll_event event = {EPOLLIN, {.ptr = &list[i]}};
                CHECK(epoll_ctl(i ? dup(epoll) : epoll, EPOLL_CTL_ADD, list[i].fd, &event) == 0);
            }
            struct epoll_event event;
            CHECK(epoll_wait(epoll, &event, 1, -1) == 1 && epoll_pwait(epoll, &event, 1, -1, NULL) == 1);
            CHECK(poll(list, 1, 1) == 0 && poll((void *)8, 1, 1) == -1 && errno == EFAULT);
        }"""
    trace = traced(tmp_path, source, "-w")
    path = trace.value("select path from io where op = 'write'")
    names = ["poll", "ppoll", "poll", "select", "pselect", "epoll_wait", "epoll_pwait"]
    assert (
        rows(trace, "name, object", "api = 'os'") == [(name, path) for name in names] + [("poll", None)] * 2
    )


def test_an_accept_waits_for_a_connect(tmp_path):
    script = """
import socket, threading, time
listener = socket.socket(socket.AF_UNIX)
listener.bind("address"), listener.listen(), listener.setblocking(False)
try:
    listener.accept()
except BlockingIOError:
    listener.setblocking(True)
threading.Timer(0.2, socket.socket(socket.AF_UNIX).connect, ["address"]).start()
listener.accept()
"""
    trace = record(tmp_path, sys.executable, "-S", "-c", script)
    columns = "op, object like 'socket:%', start_ns, start_ns + dur_ns"
    accept, connect = rows(trace, columns, "name in ('accept4', 'connect')")
    assert (accept[:2], connect[:2]) == (("wait", True), ("wake", True))
    assert accept[2] < connect[2] < accept[3]


def test_waits_for_children_name_them(tmp_path):
    source = """
        pid_t child(void) { pid_t pid = fork(); if (!pid) _exit(0); return pid; }
        int main() {
            siginfo_t info;
            child(); wait(NULL);
            waitpid(child(), NULL, 0);
            child(); waitid(P_ALL, 0, &info, WEXITED);
            child(); while (wait4(-1, NULL, WNOHANG, NULL) == 0) {}
        }"""
    trace = traced(tmp_path, source)
    children = trace.sql("select 'pid:' || pid from processes where parent is not null order by start_ns")
    names = ["wait", "waitpid", "waitid", "wait4"]
    assert rows(trace, "name, object", "true") == [(name, pid) for name, (pid,) in zip(names, children)]


def test_an_object_is_the_same_only_where_it_is_shared(tmp_path):
    source = """
        pthread_mutex_t *mutex;
        void want(void) { pthread_mutex_lock(mutex); pthread_mutex_unlock(mutex); }
        NAMED void on_the_heap(void) {
            pthread_mutex_lock(mutex);
            struct task *task = blocked(want);
            pthread_mutex_unlock(mutex);
            finish(task);
        }
        NAMED void across(void) {
            pthread_mutexattr_t attributes = {0};
            pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
            char *page = shared_page();
            pthread_mutex_init(mutex = (void *)(page + 64), &attributes);
            pthread_mutex_lock(mutex);
            pid_t child = fork();
            if (!child) {
                // The same memory at another address.
                mutex = mremap(page, 0, 4096, MREMAP_MAYMOVE) + 64;
                want(), _exit(0);
            }
            until_asleep(child);
            pthread_mutex_unlock(mutex);
            reap(child);
            munmap(page, 4096);
        }
        int main() {
            mutex = calloc(1, sizeof *mutex);
            pid_t child = fork();
            on_the_heap();
            if (!child) return 0;
            reap(child), across(), across();
        }"""
    found = traced(tmp_path, source).sql(
        """select regexp_replace(object, '\\[.*\\](.0x[0-9a-f]{5,})?', ''), count(distinct process),
                  min(site) filter (op = 'hold'), count(*) filter (op = 'wait')
           from calls where name like '%mutex%' group by object order by 1"""
    )
    assert found == [("private:", 1, "on_the_heap", 1)] * 2 + [("shared:+0x40", 2, "across", 1)] * 2


def test_a_shared_condition_is_woken_from_another_process(tmp_path):
    source = """
        int main() {
            struct { pthread_mutex_t mutex; pthread_cond_t condition; } *page = shared_page();
            pthread_mutexattr_t for_mutex = {0};
            pthread_condattr_t for_condition = {0};
            pthread_mutexattr_setpshared(&for_mutex, 1), pthread_mutex_init(&page->mutex, &for_mutex);
            pthread_condattr_setpshared(&for_condition, 1);
            pthread_cond_init(&page->condition, &for_condition);
            pthread_cond_signal(&page->condition);
            pid_t child = fork();
            if (!child) {
                pthread_mutex_lock(&page->mutex);
                _exit(pthread_cond_wait(&page->condition, &page->mutex));
            }
            until_asleep(child), pthread_cond_signal(&page->condition), reap(child);
        }"""
    (first, waited), (second, woken) = rows(traced(tmp_path, source), "op, object", "name like '%cond%'")
    assert (first, second) == ("wait", "wake") and waited == woken


DEADLOCK = """
    pthread_mutex_t left; pthread_rwlock_t right;
    NAMED void other(void) { pthread_rwlock_rdlock(&right); pthread_mutex_lock(&left); NO_TAIL_CALL; }
    int main() {
        pthread_mutex_lock(&left);
        blocked(other);
        dprintf(1, "%d\\n", getpid());
        pthread_rwlock_wrlock(&right);
    }"""


def test_a_deadlock_shows_who_waits_for_whom_live_and_killed(tmp_path):
    trace = Trace(tmp_path / "trace")
    query = "select object, op, site, tid = pid from calls where not finished order by 1, 2"
    cycle = [("left", "hold", "main", 1), ("left", "wait", "other", 0)]
    cycle += [("right", "hold", "other", 0), ("right", "wait", "main", 1)]

    def live():
        printed = wakeline(
            "query", trace.path, query.replace("tid = pid", "tid = pid as own"), "--format", "json"
        )
        return [tuple(row.values()) for row in json.loads(printed.stdout)]

    with start(WAKELINE, "run", "-q", "-o", trace.path, "--", build(tmp_path, DEADLOCK)) as job:
        pid = int(job.stdout.readline())
        try:
            wait_until(lambda: live() == cycle, "the deadlock to show")
        finally:
            os.kill(pid, signal.SIGKILL)
    wait_until(trace.is_complete, "the trace to be sealed")
    assert trace.sql(query) == cycle


def test_a_stuck_wait_has_the_last_holder_not_the_first(tmp_path):
    source = """
        pthread_mutex_t mutex; volatile int taken;
        NAMED void keep(void) { pthread_mutex_lock(&mutex); taken = 1; for (;;) sched_yield(); }
        int main() {
            pthread_mutex_lock(&mutex);
            blocked(keep), blocked(keep);
            pthread_mutex_unlock(&mutex);
            while (!taken) sched_yield();
            kill(getpid(), SIGKILL);
        }"""
    trace = traced(tmp_path, source, status=-signal.SIGKILL)
    assert rows(trace, "site, finished", "op = 'hold'") == [("main", True), ("keep", False)]
    [(winner,)] = rows(trace, "tid", "op = 'wait' and finished")
    assert rows(trace, "tid", "op = 'hold' and not finished") == [(winner,)]


def test_a_holder_in_another_process_has_its_tid(tmp_path):
    source = """
        int main() {
            pthread_mutex_t *mutex = shared_page();
            pthread_mutexattr_t attributes = {0};
            pthread_mutexattr_setpshared(&attributes, 1), pthread_mutex_init(mutex, &attributes);
            pthread_mutex_lock(mutex);
            pid_t child = fork();
            if (!child) pthread_mutex_lock(mutex);
            until_asleep(child), kill(child, SIGKILL), reap(child);
        }"""
    trace = traced(tmp_path, source)
    parent = trace.value("select pid from processes where parent is null")
    assert rows(trace, "tid, process, site, finished", "op = 'hold'") == [(parent, None, None, False)]
    assert wakeline("report", trace.path).returncode == 0
    assert wakeline("export", trace.path, "--format", "perfetto", "-o", tmp_path / "out").returncode == 0


def test_short_waits_are_folded(tmp_path):
    source = "int main() { for (int i = 0; i < 50; i++) usleep(1); }"
    trace = traced(tmp_path, source, settings=["--fold-under", "100s", "--interval", "1000s"])
    [(total, count)] = trace.sql("select sum(count), count(*) from calls")
    assert total == 50 and count <= 2


def test_a_sanitizer_still_sees_the_order_of_locks(tmp_path):
    source = """
        pthread_mutex_t a, b;
        void both(pthread_mutex_t *first, pthread_mutex_t *second) {
            pthread_mutex_lock(first), pthread_mutex_lock(second);
            pthread_mutex_unlock(second), pthread_mutex_unlock(first);
        }
        void forwards(void) { both(&a, &b); }
        int main() { finish(launch(forwards)); both(&b, &a); }"""
    executable = build(tmp_path, source, "-fsanitize=thread")
    plain = run(executable)
    if "lock-order-inversion" not in plain.stderr:
        pytest.skip("ThreadSanitizer does not work here")
    assert "lock-order-inversion" in record(tmp_path, executable, status=plain.returncode).result.stderr


PYTHON = """
import multiprocessing, os, threading, time

def worker(semaphore):
    print(os.getpid(), flush=True)
    os.mkdir("ready")
    semaphore.acquire()

def spin():
    while not done:
        pass

if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    semaphore = context.Semaphore(0)
    child = context.Process(target=worker, args=(semaphore,))
    child.start()
    while not (os.path.exists("ready") and ") S " in open(f"/proc/{child.pid}/stat").read()):
        time.sleep(0.01)
    semaphore.release()
    child.join()
    done = False
    threading.Thread(target=spin).start()
    time.sleep(0.001)
    done = True
"""


def test_python_has_its_gil_and_shares_its_semaphores(tmp_path):
    (tmp_path / "job.py").write_text(PYTHON)
    trace = record(tmp_path, sys.executable, "job.py")
    (waits, waiter, waited), (wakes, waker, woken) = rows(
        trace, "name, pid, object", "object like 'shared:%'"
    )
    assert (waits, wakes, waiter) == ("sem_wait", "sem_post", int(trace.result.stdout))
    assert waiter != waker and waited == woken
    assert set(rows(trace, "op", "object = 'GIL'")) >= {("wait",), ("wake",)}


def test_a_mutex_in_pythons_runtime_is_the_gil(tmp_path):
    source = """#include <pthread.h>
    #include <time.h>
    struct { long before; pthread_mutex_t mutex; } _PyRuntime;
    int main(void) {
        pthread_mutex_lock(&_PyRuntime.mutex);
        return !pthread_mutex_timedlock(&_PyRuntime.mutex, &(struct timespec){0});
    }"""
    trace = record(tmp_path, program(tmp_path, source, "-pthread"))
    assert rows(trace, "object", "op = 'wait'") == [("GIL",)]


@needs("mpicc", "mpirun")
def test_the_stencil_shows_who_holds_its_lock(tmp_path):
    built = run(
        "mpicc", "-O2", "-g", "-pthread", ROOT / "tests/jobs/stencil.c", "-o", tmp_path / "stencil", "-lm"
    )
    assert built.returncode == 0, built.stderr
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    trace = record(tmp_path, *mpirun, "./stencil", ".", "--balanced", "--buffered")
    assert set(rows(trace, "rank, op, site", "object = 'residual_lock'")) == {
        (rank, op, "add_residual") for rank in (0, 1) for op in ("wait", "hold")
    }
