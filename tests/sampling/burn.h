#pragma once
#include "../programs/common.h"
#include <time.h>

// Neither inlined nor left by a tail call.
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

static inline long clock_ms(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

// Uses this much of the thread's CPU time, nearly all of it in the function where it stands.
#define BURN(ms) \
    for (long until = clock_ms(CLOCK_THREAD_CPUTIME_ID) + (ms); clock_ms(CLOCK_THREAD_CPUTIME_ID) < until;) \
        for (volatile int turn = 0; turn < 200000; turn++)
