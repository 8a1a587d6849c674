/* Two ranks have the same work, and say so at each step.
 * ranks: 2 */
#include "work.h"
#include <mpi.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int step = 0, sum = 1; step < 40; step++) {
        COMPUTE(15);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        printf("step %d\n", step);
        fflush(stdout);
    }
    MPI_Finalize();
}
