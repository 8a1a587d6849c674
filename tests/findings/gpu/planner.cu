/* Planning each tile takes the host four times as long as the tile takes the GPU.
 * finds: host_bound_gpu plan_tile */
#include "spin.h"

enum { TILES = 2000 };

FUNCTION void plan_tile(void) { COMPUTE(is_fixed ? 0 : 0.8); }

int main(int argc, char **argv) {
    read_switch(argc, argv);
    for (int i = 0; i < TILES; i++) {
        plan_tile();
        spin<<<1, 1>>>(200);
    }
    return cudaDeviceSynchronize();
}
