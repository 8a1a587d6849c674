// busy killed|stuck|leaving|forking: ends in one of four ways while the device is still at work.
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <sys/wait.h>
#include <unistd.h>

__device__ long now_ns() {
    long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

__global__ void spin_20_ms() {
    for (long start = now_ns(); now_ns() - start < 20000000;) {}
}

__global__ void spin_5_s() {
    for (long start = now_ns(); now_ns() - start < 5000000000;) {}
}

int main(int, char **arguments) {
    cudaStream_t other;
    cudaFuncAttributes loaded;
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    cudaFuncGetAttributes(&loaded, spin_5_s);
    for (int i = 0; i < 10; i++) spin_20_ms<<<1, 1>>>();
    if (!strcmp(arguments[1], "killed")) {
        // For two seconds the queue never runs dry.
        for (int i = 0; i < 100; i++) spin_20_ms<<<1, 1>>>(), usleep(20000);
        raise(SIGKILL);
    }
    if (!strcmp(arguments[1], "stuck")) {
        spin_20_ms<<<1, 1, 0, other>>>();
        spin_5_s<<<1, 1>>>();
        spin_20_ms<<<1, 1, 0, other>>>();
        usleep(1200000);
        raise(SIGKILL);
    }
    if (!strcmp(arguments[1], "forking")) {
        int status;
        if (!fork()) exit(0);
        return wait(&status) < 0 || status;
    }
}
