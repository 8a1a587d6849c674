// Stands in for libcuda.so.1 with STAND_IN_DEVICES GPUs, in a program or beside it.
#include <dlfcn.h>
#include <stdlib.h>

int cuDriverGetVersion(int *version) { return *version = 13000, 0; }

int cuDeviceGetCount(int *count) { return *count = atoi(getenv("STAND_IN_DEVICES") ?: "1"), 0; }

int cuInit(unsigned flags) {
    const char *injected = getenv("CUDA_INJECTION64_PATH");
    if (injected) ((int (*)(void))dlsym(dlopen(injected, RTLD_NOW), "InitializeInjection"))();
    int count;
    cuDeviceGetCount(&count);
    return count ? 0 : 100;  // CUDA_ERROR_NO_DEVICE
}
