// Makes one recorded call on each line that names its site. With -DHAS_DRIVER, some go to the driver.
#include <cstdio>
#ifdef HAS_DRIVER
#include <cuda.h>
#endif

__device__ int cells[4];

__global__ void plain(int *cell) { *cell = 1; }
extern "C" __global__ void unmangled(int *cell) { *cell = 2; }
static __global__ void hidden() { cells[1] = 3; }
namespace {
__global__ void anonymous(int *cell) { *cell = 4; }
}
namespace kernels {
template <class T> __global__ void scale(T *cell, T factor) { *cell *= factor; }
}
template <class Body> __global__ void apply(Body body) { body(); }

template <class T> void scale(T *cell) {
    kernels::scale<<<1, 1>>>(cell, T(2));  // site: scale
    puts("scaled");
}

void plain(int *cell, int blocks) {
    plain<<<blocks, 1>>>(cell);  // site: plain
    puts("overloaded");
}

void cudaClear(int *cell) {
    cudaMemset(cell, 0, sizeof *cell);  // site: cudaClear
    puts("cleared");
}

int main() {
    int *cell = nullptr, one = 1;
    cudaGetSymbolAddress((void **)&cell, cells);
    scale(cell);
    plain(cell, 1);
    cudaClear(cell);
    plain<<<1, 1>>>(cell);                          // site: main
    plain<<<1, 1>>>(cell);                          // site: main
    unmangled<<<1, 1>>>(cell);                      // site: main
    hidden<<<1, 1>>>();                             // site: main
    anonymous<<<1, 1>>>(cell);                      // site: main
    apply<<<1, 1>>>([=] __device__ { *cell = 5; }); // site: main
    cudaMemcpyToSymbol(cells, &one, sizeof one);    // site: main
    cudaDeviceSynchronize();                        // site: main
#ifdef HAS_DRIVER
    cuMemsetD32((CUdeviceptr)cell, 7, 1);           // driver site: main
    cuCtxSynchronize();                             // driver site: main
#endif
    puts("done");
}
