/* Every tenth step is much slower than the rest.
 * finds: slow_steps remesh */
#include "work.h"
#include <wakeline.h>

FUNCTION void remesh(void) { COMPUTE(40); }
FUNCTION void advance(void) { COMPUTE(5); }

int main(int argc, char **argv) {
    read_switch(argc, argv);
    for (int step = 1; step <= 65; step++) {
        advance();
        if (step % 10 == 0 && !is_fixed)
            remesh();
        wakeline_step();
    }
}
