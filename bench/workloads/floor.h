/* The least that any tracer must do for an event: read the clock twice, and store into a ring. */
#pragma once
#include "bench.h"

#ifdef __x86_64__
#define floor_ticks __builtin_ia32_rdtsc
#else
#define floor_ticks now_ns
#endif

enum { FLOOR_SLOTS = 4096 };
static __thread __attribute__((tls_model("initial-exec"))) struct {
    volatile uint64_t words[FLOOR_SLOTS][4];
    unsigned next;
} floor_ring;

static inline void floor_store(uint64_t start, uint64_t what, uint64_t result) {
    volatile uint64_t *slot = floor_ring.words[floor_ring.next++ % FLOOR_SLOTS];
    slot[0] = start, slot[1] = floor_ticks(), slot[2] = what, slot[3] = result;
}
