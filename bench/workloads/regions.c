/* regions [PAIRS]: empty begin/end pairs through the API chosen at build time.
 * With no -DAPI_* it calls an empty function (build with -pg for uftrace). */
#include "bench.h"
#if defined API_DFTRACER
#include <dftracer/dftracer.h>
#define INIT() DFTRACER_C_INIT(NULL, NULL, NULL)
#define PAIR() { DFTRACER_C_REGION_START(step); DFTRACER_C_REGION_END(step); }
#define FINI() DFTRACER_C_FINI()
#elif defined API_LTTNG
#include "lttng_tp.h"
#define PAIR() { tracepoint(bench, begin, 1); tracepoint(bench, end, 1); }
#elif defined API_FLOOR
#include "floor.h"
#define PAIR() floor_store(floor_ticks(), (uint64_t) "step", 0)
#elif defined API_WAKELINE
#include <wakeline.h>
#define PAIR() { wakeline_begin("step"); wakeline_end(); }
#else
__attribute__((noinline)) void step(void) { __asm__ volatile(""); }
#define PAIR() step()
#endif
#ifndef INIT
#define INIT()
#define FINI()
#endif

int main(int argc, char **argv) {
    long pairs = arg_or(argc, argv, 1, 1000000);
    INIT();
    uint64_t c0 = cpu_ns(), t0 = now_ns();
    for (long i = 0; i < pairs; i++) PAIR();
    report("regions", pairs, 1, now_ns() - t0, cpu_ns() - c0, 0);
    FINI();
}
