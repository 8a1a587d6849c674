/* Callbacks in the program: times each call that Wakeline follows, and prints a sum for each domain.
 *
 *   cc -shared -fPIC -I include examples/tools/calls.c -o calls.so
 *   wakeline run --tool calls.so -- ./app
 */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <wakeline/tool.h>

static struct sum {
    uint32_t domain;
    const char *name;
    uint64_t calls, nanoseconds;
} sums[] = {
    {WAKELINE_DOMAIN_IO, "io", 0, 0},   {WAKELINE_DOMAIN_WAIT, "wait", 0, 0},     {WAKELINE_DOMAIN_MPI, "mpi", 0, 0},
    {WAKELINE_DOMAIN_GPU, "gpu", 0, 0}, {WAKELINE_DOMAIN_REGION, "region", 0, 0},
};
#define EACH(sum) for (struct sum *sum = sums; sum != sums + sizeof sums / sizeof *sums; sum++)

/* It takes no lock and allocates nothing, so it is safe wherever the program calls from. */
static void on_call(const wakeline_call *call, void *data) {
    struct sum *sum = (struct sum *)data;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t now = (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
    if (call->phase == WAKELINE_PHASE_ENTER) {
        *call->scratch = now;
    } else {
        __atomic_fetch_add(&sum->calls, 1, __ATOMIC_RELAXED);
        __atomic_fetch_add(&sum->nanoseconds, now - *call->scratch, __ATOMIC_RELAXED);
    }
}

/* A forked child has a copy of its parent's sums. */
static void forget(void) { EACH(sum) sum->calls = sum->nanoseconds = 0; }

/* A copy of standard error, which many programs close as they exit. */
static int output;

static int start(const wakeline_api *api) {
    wakeline_context context;
    if ((output = fcntl(2, F_DUPFD_CLOEXEC, 100)) < 0) output = 2;
    if (api->create_context(&context) || pthread_atfork(NULL, NULL, forget)) return 1;
    EACH(sum) if (api->on_calls(context, sum->domain, NULL, on_call, sum)) return 1;
    return api->start_context(context);
}

static void finish(void) {
    EACH(sum) if (sum->calls) {
        dprintf(output, "%s: %" PRIu64 " calls, %.6f s\n", sum->name, sum->calls, (double)sum->nanoseconds / 1e9);
    }
}

const wakeline_tool *wakeline_tool_configure(uint32_t version) {
    static const wakeline_tool tool = {sizeof tool, WAKELINE_TOOL_VERSION, start, finish, NULL, NULL};
    (void)version;
    return &tool;
}
