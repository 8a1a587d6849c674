/* Work of a known length, and a job's one switch. */
#pragma once
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION static __attribute__((noinline, noclone))

static inline double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* Macros, so that the time is the caller's own. */
#define COMPUTE(ms)                                           \
    for (double until = cpu_ms() + (ms); cpu_ms() < until;)   \
        for (volatile int turn = 0; turn < 20000; turn++) {}
#define SLEEP(ms)                     \
    do {                              \
        usleep((int)((ms) * 1000));   \
        __asm__ volatile("");         \
    } while (0)

static int is_fixed;

static inline void read_switch(int argc, char **argv) {
    is_fixed = argc > 1 && !strcmp(argv[argc - 1], "--fixed");
}
