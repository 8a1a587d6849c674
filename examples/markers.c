/* Relaxes a hot rod towards its steady state, and saves it now and then.
 *
 *     cc -O2 -g -Iinclude examples/markers.c -o markers && wakeline run -- ./markers
 */
#include <stdio.h>
#include <wakeline.h>

enum { CELLS = 20000, STEPS = 200, SWEEPS = 20, SAVE_EVERY = 50 };
static double rod[CELLS] = {1000};

static double relax(void) {
    double moved = 0;
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        for (int cell = 1; cell < CELLS - 1; cell++) {
            double mean = (rod[cell - 1] + rod[cell + 1]) / 2;
            moved += mean - rod[cell];
            rod[cell] = mean;
        }
    }
    return moved;
}

/* One call for each cell: the report shows what that costs. */
static int save(const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file) return -1;
    for (int cell = 0; cell < CELLS; cell++) fwrite(&rod[cell], sizeof *rod, 1, file);
    return fclose(file);
}

int main(void) {
    for (int step = 1; step <= STEPS; step++) {
        wakeline_begin("relax");
        wakeline_counter("heat moved", relax());
        wakeline_end();
        if (step % SAVE_EVERY == 0) {
            wakeline_begin("checkpoint");
            if (save("field.bin") != 0) return perror("field.bin"), 1;
            wakeline_end();
        }
        wakeline_step();
    }
    return remove("field.bin");
}
