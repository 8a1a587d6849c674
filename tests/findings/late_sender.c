/* Rank 0 sleeps before each send, which rank 1 waits for without blocking calls.
 * ranks: 2
 * finds: straggler look_up_table */
#include "work.h"
#include <mpi.h>

FUNCTION void look_up_table(void) { SLEEP(8); }
FUNCTION void advance(void) { COMPUTE(4); }

int main(int argc, char **argv) {
    int rank, sent = 0, received;
    read_switch(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 60; step++) {
        MPI_Request requests[2];
        MPI_Irecv(&received, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, &requests[0]);
        if (rank == 0 && !is_fixed)
            look_up_table();
        advance();
        MPI_Isend(&sent, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, (MPI_Status[2]){0});
    }
    MPI_Finalize();
}
