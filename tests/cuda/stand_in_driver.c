// Stands in for libcuda.so.1: it has a version, and loads the injected library as the real one does.
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

int cuDriverGetVersion(int *version) {
    *version = atoi(getenv("STAND_IN_DRIVER_VERSION"));
    return 0;
}

// Gives zero if the injected library succeeded and left no mark.
int cuInit(unsigned flags) {
    int (*initialize)(void) = dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection");
    errno = EDOM;
    return initialize() != 1 || errno != EDOM || dlerror();
}
