// hot_line [reset|contexts|gate]: kernels that spend nearly all their time on one line. It prints their result.
#include <cstdio>
#include <cstring>
#include <cuda.h>
#include <cuda_profiler_api.h>

#define CHECK(call) if (int result = (call)) return printf("%s: %d\n", #call, result), 1

template <int Which> __global__ void planted(unsigned *out, int rounds) {
    unsigned x = threadIdx.x + Which;
    for (int i = 0; i < rounds; i++) {
        x += i;
#pragma unroll
        for (int j = 0; j < 64; j++) x = (x ^ (x >> 7)) * 2654435761u + j;  // The hot line.
    }
    out[threadIdx.x] = x;
}

template <int Which> int run(bool in_graph = false) {
    unsigned *out, first;
    cudaStream_t stream;
    cudaDeviceProp device;
    CHECK(cudaGetDeviceProperties(&device, 0));
    CHECK(cudaMalloc(&out, 1024));
    CHECK(cudaStreamCreate(&stream));
    if (in_graph) CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    planted<Which><<<4 * device.multiProcessorCount, 256, 0, stream>>>(out, 60000);
    if (in_graph) {
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        CHECK(cudaStreamEndCapture(stream, &graph));
        CHECK(cudaGraphInstantiate(&executable, graph));
        CHECK(cudaGraphLaunch(executable, stream));
    }
    CHECK(cudaMemcpy(&first, out, sizeof first, cudaMemcpyDeviceToHost));
    printf("%u\n", first);
    return 0;
}

int main(int count, char **words) {
    const char *scene = count > 1 ? words[1] : "";
    CHECK(run<0>());
    if (!strcmp(scene, "reset")) {
        CHECK(cudaDeviceReset());
        return run<1>();
    }
    if (!strcmp(scene, "gate")) {
        CHECK(cudaProfilerStart());
        CHECK(run<1>());
        CHECK(cudaProfilerStop());
        return run<2>();
    }
    if (!strcmp(scene, "contexts")) {
        CUcontext second;
        CHECK(cuCtxCreate_v4(&second, nullptr, 0, 0));
        CHECK(run<1>());
        CHECK(cuCtxDestroy(second));
        CHECK(cudaSetDevice(0));
        return run<2>();
    }
    return run<1>(true);
}
