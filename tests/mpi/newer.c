/* What MPI 4 added, and MPI-IO that does not block. */
#include "common.h"

#if defined OPEN_MPI && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define MPI_Allreduce_init MPIX_Allreduce_init
#define MPI_Bcast_init MPIX_Bcast_init
#endif

SCENE persistent(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Allreduce_init(out, in, 5, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, requests);
    MPI_Bcast_init(in + 64, 7, MPI_INT, 1, WORLD, MPI_INFO_NULL, requests + 1);
    for (int turn = 0; turn < 2; turn++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
    }
    for (int index = 0; index < 2; index++) MPI_Request_free(requests + index);
}

SCENE exchange(void) {
#if MPI_VERSION >= 4
    MPI_Request request;
    MPI_Isendrecv(out, 3, MPI_INT, !rank, 1, in, 3, MPI_INT, !rank, 1, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
#endif
}

SCENE store(void) {
    MPI_File file;
    MPI_Request request;
    MPI_File_open(WORLD, "later.bin", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_iwrite_at(file, rank * 400, out, 100, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    persistent();
    exchange();
    store();
    MPI_Finalize();
}
