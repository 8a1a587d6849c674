/* Shared by every workload: a clock, argument helpers and the result line. */
#pragma once
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static inline uint64_t clock_ns(clockid_t id) {
    struct timespec t;
    clock_gettime(id, &t);
    return (uint64_t)t.tv_sec * 1000000000u + (uint64_t)t.tv_nsec;
}
static inline uint64_t now_ns(void) { return clock_ns(CLOCK_MONOTONIC); }
static inline uint64_t cpu_ns(void) { return clock_ns(CLOCK_PROCESS_CPUTIME_ID); }

static inline long arg_or(int argc, char **argv, int i, long fallback) {
    return i < argc ? atol(argv[i]) : fallback;
}
static inline void die(const char *what) { perror(what); exit(1); }

/* Raw system calls, so that tracers see no I/O but the workload's own. */
static inline long peak_kib(void) {
    char status[8192] = {0};
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY);
    if (fd < 0 || syscall(SYS_read, fd, status, sizeof status - 1) < 0) die("/proc/self/status");
    syscall(SYS_close, fd);
    const char *line = strstr(status, "VmHWM:");
    if (!line) fputs("/proc/self/status has no VmHWM\n", stderr), exit(1);
    return atol(line + strlen("VmHWM:"));
}

/* Untraced calls made among the measured ones. Their time is left out of the other figures. */
static struct control { uint64_t cpu, calls; } control;

/* ops is per thread; ns_per_op is wall time as one thread sees it; cpu_ns_per_op is
 * process CPU time over all threads' operations; stall is the slowest batch, or 0 if untimed. */
static inline void report(const char *name, long ops, int threads, uint64_t wall,
                          uint64_t cpu, uint64_t stall) {
    printf("{\"name\":\"%s\",\"ops\":%ld,\"threads\":%d,\"ns_per_op\":%.2f,"
           "\"cpu_ns_per_op\":%.2f,\"stall_us\":%.0f,\"peak_kib\":%ld,"
           "\"control_cpu_ns\":%.0f,\"control_calls\":%.0f}\n",
           name, ops, threads, (double)wall / ops, (double)(cpu - control.cpu) / ops / threads, stall / 1e3,
           peak_kib(), (double)control.cpu, (double)control.calls);
    fflush(stdout);
}
