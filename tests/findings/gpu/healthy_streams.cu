/* The host prepares one batch while the GPU works on the one before. */
#include "spin.h"

enum { BATCHES = 200, AHEAD = 2 };

FUNCTION void prepare_batch(void) { COMPUTE(2); }

int main(void) {
    cudaEvent_t done[AHEAD];
    for (cudaEvent_t &event : done)
        cudaEventCreate(&event);
    for (int i = 0; i < BATCHES; i++) {
        cudaEventSynchronize(done[i % AHEAD]);
        prepare_batch();
        spin<<<1, 1>>>(5000);
        cudaEventRecord(done[i % AHEAD]);
    }
    return cudaDeviceSynchronize();
}
