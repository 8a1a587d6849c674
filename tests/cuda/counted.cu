// counted copies: reads and writes 100 GiB.
// counted launches: launches in each way that a profiler could break, and checks that every kernel ran once.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#define CHECK(call) \
    if (cudaError_t error = (call)) fprintf(stderr, "%s: %s\n", #call, cudaGetErrorName(error)), exit(1)

// Without a memset, whose writes would be counted too.
__global__ void copy(const float4 *from, float4 *to) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    to[i] = from[i];
}

__global__ void add(int *cells, int rounds) {
    volatile int *cell = cells + blockIdx.x * blockDim.x + threadIdx.x;
    for (int round = 0; round < rounds; round++) *cell += 1;
}

__global__ void in_graph(int *cells) { cells[threadIdx.x] += 1; }

static void copies() {
    float4 *from, *to;
    CHECK(cudaMalloc(&from, 1 << 30));
    CHECK(cudaMalloc(&to, 1 << 30));
    for (int i = 0; i < 100; i++) copy<<<(1 << 30) / sizeof(float4) / 256, 256>>>(from, to);
    CHECK(cudaDeviceSynchronize());
}

static void launches() {
    int *cells, first;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaMalloc(&cells, 1 << 20));
    CHECK(cudaMemset(cells, 0, 1 << 20));
    CHECK(cudaStreamCreate(&stream));
    add<<<100, 256>>>(cells, 1);
    add<<<200, 256>>>(cells, 2);
    std::thread([&] { add<<<300, 256, 0, stream>>>(cells, 3); }).join();
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    in_graph<<<1, 32, 0, stream>>>(cells);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph));
    CHECK(cudaGraphLaunch(executable, stream));
    add<<<400, 256, 0, stream>>>(cells, 4);
    CHECK(cudaMemcpy(&first, cells, sizeof first, cudaMemcpyDeviceToHost));
    printf("sum %d\n", first);
}

int main(int, char **words) { strcmp(words[1], "copies") ? launches() : copies(); }
