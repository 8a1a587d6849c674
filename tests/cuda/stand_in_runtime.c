// Stands in for the CUDA runtime. Each call has the stand-in for CUPTI replay its recording, so
// every recorded call has the callers of this one. Like NVIDIA's, it is built without debug information.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>

int cuInit(unsigned flags);

static inline __attribute__((always_inline)) int call_back(void) {
    static void (*replay)(const char *), (*flush)(unsigned);
    if (!replay) {
        assert(cuInit(0) == 0);
        void *cupti = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);
        replay = dlsym(cupti, "stand_in_replay"), flush = dlsym(cupti, "cuptiActivityFlushAll");
    }
    replay("");
    flush(0);  // The stand-in fills only one buffer.
    return 0;
}

#define RECORDED(name) int name() { return call_back(); }
#define IGNORED(name) long name() { return 0; }

RECORDED(cudaLaunchKernel) RECORDED(cudaMemcpyToSymbol) RECORDED(cudaMemset)
static RECORDED(libcudart_static_5ca1ab1e)
int cudaDeviceSynchronize() { return libcudart_static_5ca1ab1e(); }
int __cudaLaunchKernel() { return cudaLaunchKernel(); }

IGNORED(cudaGetSymbolAddress) IGNORED(__cudaGetKernel) IGNORED(__cudaInitModule) IGNORED(__cudaRegisterVar)
IGNORED(__cudaPushCallConfiguration) IGNORED(__cudaPopCallConfiguration) IGNORED(__cudaRegisterFunction)
IGNORED(__cudaRegisterFatBinary) IGNORED(__cudaRegisterFatBinaryEnd) IGNORED(__cudaUnregisterFatBinary)
