// One of each kind of GPU work, through both APIs and from two threads. Every size is different, so
// that a test can tell the rows apart. The recordings beside this file were made from it.
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <thread>

#define CHECK(call) \
    if (int status = (call)) fprintf(stderr, "%s: %d\n", #call, status), exit(1)

// What `nvcc --default-stream per-thread` turns cudaMemsetAsync into.
extern "C" cudaError_t cudaMemsetAsync_ptsz(void *, int, size_t, cudaStream_t);

template <typename Cell> __global__ void scale(Cell *cells, Cell by) { cells[threadIdx.x] *= by; }
__global__ void on_thread(float *cells) { cells[threadIdx.x] += 1; }
__global__ void in_graph(float *cells) { cells[threadIdx.x] += 2; }
extern "C" __global__ void by_driver(float *cells) { cells[threadIdx.x] += 3; }

static float host[4096], *cells;

static void use_runtime() {
    CHECK(cudaMemset(cells, 0, 16384));
    CHECK(cudaMemcpy(cells, host, 4096, cudaMemcpyHostToDevice));
    scale<<<dim3(4, 3, 2), dim3(32, 2), 256>>>(cells, 2.0f);
    CHECK(cudaMemcpyAsync(cells + 2048, cells, 2048, cudaMemcpyDeviceToDevice));
    CHECK(cudaMemsetAsync_ptsz(cells + 1024, 0, 512, nullptr));
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemcpy(host, cells, 99, cudaMemcpyKind(77)) != cudaErrorInvalidMemcpyDirection);
    cudaGetLastError();
}

static void use_stream(cudaStream_t stream) {
    on_thread<<<1, 32, 0, stream>>>(cells);
    CHECK(cudaStreamSynchronize(stream));
}

static void use_graph(cudaStream_t stream) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaEvent_t event;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int node = 0; node < 3; node++) in_graph<<<1, 32, 0, stream>>>(cells);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph));
    CHECK(cudaGraphLaunch(executable, stream));
    CHECK(cudaEventCreate(&event));
    CHECK(cudaEventRecord(event, stream));
    CHECK(cudaEventSynchronize(event));
}

static void use_driver() {
    CUfunction function;
    CUcontext first, second;
    CUdeviceptr ours = CUdeviceptr(cells), theirs;
    void *arguments[] = {&cells};
    CHECK(cudaGetFuncBySymbol(&function, (void *)by_driver));
    CHECK(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr));
    CHECK(cuMemsetD32(ours + 8192, 7, 64));
    CHECK(cuMemcpyDtoH(host, ours, 1024));

    int devices;
    CHECK(cuDeviceGetCount(&devices));
    CHECK(cuCtxGetCurrent(&first));
    CHECK(cuCtxCreate(&second, nullptr, 0, devices - 1));
    CHECK(cuMemAlloc(&theirs, 128));
    CHECK(cuMemcpyPeer(theirs, second, ours, first, 128));
    CHECK(cuCtxSynchronize());
}

int main() {
    cudaStream_t stream;
    CHECK(cudaMalloc(&cells, sizeof host));
    CHECK(cudaStreamCreate(&stream));
    use_runtime();
    std::thread(use_stream, stream).join();
    use_graph(stream);
    use_driver();
    printf("%g\n", host[0]);
}
