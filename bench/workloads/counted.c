/* counted [ENDS]: empty regions, at each end of which the API chosen at build time reads a group of
 * three software counters. With no -DAPI_* nothing is read.
 * Each batch is followed by a few raw reads of the program's own such group, timed apart: they say
 * what the system call cost during this very run. */
#include "bench.h"
#include <dlfcn.h>
#include <linux/perf_event.h>

enum { BATCH = 256, CONTROL_BATCH = 64, EVENTS = 3 };
/* Called through a pointer into the C library, so that no tracer sees it. */
static long (*unseen)(long, ...);

static int open_group(void) {
    const int events[EVENTS] = {PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_TASK_CLOCK,
                                PERF_COUNT_SW_PAGE_FAULTS_MIN};
    long leader = -1;
    for (int i = 0; i < EVENTS; i++) {
        struct perf_event_attr attr = {.size = sizeof attr, .type = PERF_TYPE_SOFTWARE, .config = events[i],
                                       .read_format = PERF_FORMAT_GROUP, .exclude_kernel = 1, .exclude_hv = 1,
                                       .disabled = !i};
        long fd = unseen(SYS_perf_event_open, &attr, 0L, -1L, leader, 0L);
        if (fd < 0) die("perf_event_open");
        if (!i) leader = fd;
    }
    if (unseen(SYS_ioctl, leader, (long)PERF_EVENT_IOC_ENABLE, 0L)) die("PERF_EVENT_IOC_ENABLE");
    return leader;
}

static void read_group(long leader) {
    uint64_t values[1 + EVENTS];
    if (unseen(SYS_read, leader, values, sizeof values) != sizeof values) die("read");
}

#if defined API_WAKELINE
#include <wakeline.h>
static void init(void) {}
static void pair(void) { wakeline_begin("step"), wakeline_end(); }
#elif defined API_PAPI
#include <papi.h>
static int set = PAPI_NULL;
static void check(int status) {
    if (status < 0) fprintf(stderr, "PAPI: %s\n", PAPI_strerror(status)), exit(1);
}
static void init(void) {
    const char *events[EVENTS] = {"perf::PAGE-FAULTS", "perf::TASK-CLOCK", "perf::MINOR-FAULTS"};
    check(PAPI_library_init(PAPI_VER_CURRENT));
    check(PAPI_create_eventset(&set));
    for (int i = 0; i < EVENTS; i++) check(PAPI_add_named_event(set, events[i]));
    check(PAPI_start(set));
}
static void pair(void) {
    long long values[EVENTS];
    check(PAPI_read(set, values)), check(PAPI_read(set, values));
}
#elif defined API_RAW
static int group;
static void init(void) { group = open_group(); }
static void pair(void) { read_group(group), read_group(group); }
#else
static void init(void) {}
static void pair(void) { __asm__ volatile(""); }
#endif

int main(int argc, char **argv) {
    long ends = arg_or(argc, argv, 1, 400000);
    if (ends < 2 || ends % 2) return fputs("usage: counted [ENDS], an even number\n", stderr), 2;
    if (!(unseen = dlsym(dlopen("libc.so.6", RTLD_LAZY), "syscall"))) die("dlsym");
    int controls = open_group();
    init();
    uint64_t c0 = cpu_ns(), wall = 0;
    for (long left = ends; left > 0; left -= BATCH) {
        uint64_t t0 = now_ns();
        for (long i = 0; i < left && i < BATCH; i += 2) pair();
        wall += now_ns() - t0;
        uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        for (int i = 0; i < CONTROL_BATCH; i++) read_group(controls);
        control.cpu += clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
        control.calls += CONTROL_BATCH;
    }
    report("counted", ends, 1, wall, cpu_ns() - c0, 0);
}
