// Each way to allocate and free memory. memory13.txt was recorded from it.
#include <cstdio>
#include <cstdlib>
#include <cuda.h>

#define CHECK(call) \
    if (int status = (call)) fprintf(stderr, "%s: %d\n", #call, status), exit(1)

constexpr size_t MiB = 1 << 20;

// Two pieces are mapped side by side and unmapped at once, as PyTorch's expandable segments are.
static void map_two_pieces() {
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED};
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUdeviceptr range;
    CHECK(cuMemAddressReserve(&range, 64 * MiB, 0, 0, 0));
    for (int piece = 0; piece < 2; piece++) {
        CUmemGenericAllocationHandle handle;
        CHECK(cuMemCreate(&handle, 32 * MiB, &properties, 0));
        CHECK(cuMemMap(range + piece * 32 * MiB, 32 * MiB, 0, handle, 0));
        CHECK(cuMemRelease(handle));
    }
    CHECK(cuMemUnmap(range, 64 * MiB));
}

int main() {
    void *plain, *managed, *pitched, *pooled, *pinned, *too_large;
    size_t pitch;
    CHECK(cudaMalloc(&plain, 1 * MiB));
    CHECK(cudaMallocManaged(&managed, 2 * MiB));
    CHECK(cudaMallocPitch(&pitched, &pitch, 4096, 1024));
    CHECK(cudaMallocAsync(&pooled, 8 * MiB, nullptr));
    CHECK(cudaMallocHost(&pinned, 16 * MiB));
    CHECK(cudaMalloc(&too_large, MiB << 30) != cudaErrorMemoryAllocation);
    map_two_pieces();
    CHECK(cudaFreeAsync(pooled, nullptr));
    CHECK(cudaFree(managed));
    CHECK(cudaFreeHost(pinned));
    CHECK(cudaDeviceReset());
}
