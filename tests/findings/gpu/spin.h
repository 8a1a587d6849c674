/* A kernel of a known length. */
#pragma once
#include "../work.h"

__device__ static unsigned long long device_ns(void) {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

__global__ void spin(unsigned long long microseconds) {
    for (unsigned long long until = device_ns() + microseconds * 1000; device_ns() < until;) {}
}
