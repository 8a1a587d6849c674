/* Reading a residual after each kernel keeps the host from preparing the next one meanwhile.
 * finds: needless_sync read_residual */
#include "spin.h"

enum { ROUNDS = 200 };
static float *residual, seen;

FUNCTION void prepare_block(void) { COMPUTE(4); }

FUNCTION void read_residual(void) {
    if (cudaMemcpy(&seen, residual, sizeof seen, cudaMemcpyDeviceToHost))
        exit(1);
}

int main(int argc, char **argv) {
    read_switch(argc, argv);
    if (cudaMalloc(&residual, sizeof seen))
        return 1;
    for (int i = 0; i < ROUNDS; i++) {
        prepare_block();
        spin<<<1, 1>>>(6000);
        if (!is_fixed)
            read_residual();
    }
    return cudaDeviceSynchronize();
}
