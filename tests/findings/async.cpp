/* Each future is a thread of its own, so no one producer has much of the work.
 * finds: input_starvation load_tile */
#include "work.h"
#include <future>

FUNCTION int load_tile(int tile) {
    SLEEP(is_fixed ? 0.1 : 10);
    return tile;
}

FUNCTION void render(void) { COMPUTE(3); }

int main(int argc, char **argv) {
    read_switch(argc, argv);
    auto next = std::async(std::launch::async, load_tile, 0);
    for (int tile = 1; tile < 40; tile++) {
        next.get();
        next = std::async(std::launch::async, load_tile, tile);
        render();
    }
}
