/* Two ranks swap large blocks, and compute nothing meanwhile.
 * ranks: 2
 * cpus: 2
 * finds: exposed_communication swap_blocks */
#include "work.h"
#include <mpi.h>

enum { BYTES = 32 << 20 };
static char out[BYTES], in[BYTES];

FUNCTION void swap_blocks(int rank) {
    int bytes = is_fixed ? 8 : BYTES;
    if (MPI_Sendrecv(out, bytes, MPI_CHAR, !rank, 0, in, bytes, MPI_CHAR, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE))
        exit(1);
}

FUNCTION void transform(void) { COMPUTE(6); }

int main(int argc, char **argv) {
    int rank;
    read_switch(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    memset(out, 1, BYTES);
    memset(in, 1, BYTES);
    for (int step = 0; step < 50; step++) {
        transform();
        swap_blocks(rank);
    }
    MPI_Finalize();
}
