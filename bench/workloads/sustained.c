/* sustained [RATE] [SECONDS]: empty regions at RATE a second. Prints how many it made, and in what time. */
#include "bench.h"
#include <wakeline.h>

enum { BURST = 1000 };

int main(int argc, char **argv) {
    long rate = arg_or(argc, argv, 1, 5000000), events = rate * arg_or(argc, argv, 2, 30), made = 0;
    uint64_t t0 = now_ns();
    for (; made < events; made += BURST) {
        while (now_ns() - t0 < made * 1e9 / rate) {}
        for (int i = 0; i < BURST; i++) wakeline_begin("step"), wakeline_end();
    }
    printf("%ld %.3f\n", made, (now_ns() - t0) / 1e9);
}
