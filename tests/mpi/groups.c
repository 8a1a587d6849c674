/* Three ranks: collectives, communicators, windows and files. */
#include "common.h"

static const int counts[] = {1, 2, 3}, places[] = {0, 8, 16}, twos[] = {2, 2, 2};

SCENE collectives(void) {
    MPI_Datatype none = MPI_DATATYPE_NULL, types[] = {MPI_CHAR, MPI_SHORT, MPI_INT};
    MPI_Datatype own[] = {types[rank], types[rank], types[rank]};
    MPI_Request request;
    MPI_Barrier(WORLD);
    MPI_Bcast(in, 5, MPI_INT, 1, WORLD);
    MPI_Reduce(out, in, 3, MPI_INT, MPI_SUM, 2, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, in, 2, MPI_DOUBLE, MPI_SUM, WORLD);
    if (rank == 0) MPI_Gather(MPI_IN_PLACE, 99, none, in, 2, MPI_INT, 0, WORLD);
    else MPI_Gather(out, 2, MPI_INT, NULL, 99, none, 0, WORLD);
    MPI_Gatherv(out, counts[rank], MPI_INT, in, rank ? NULL : counts, places, MPI_INT, 0, WORLD);
    MPI_Allgatherv(MPI_IN_PLACE, 0, none, in, counts, places, MPI_INT, WORLD);
    MPI_Scatter(out, 2, rank ? none : MPI_INT, in, 2, MPI_INT, 0, WORLD);
    MPI_Scatterv(out, rank ? NULL : counts, places, MPI_INT, in, counts[rank], MPI_INT, 0, WORLD);
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, WORLD);
    MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, none, in, twos, places, MPI_INT, WORLD);
    MPI_Alltoallw(out, twos, places, types, in, twos, places, own, WORLD);
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);
    MPI_Scan(out, in, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Iallgather(out, 7, MPI_CHAR, in, 7, MPI_CHAR, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Each member passes its world rank, as a size, to the next. */
SCENE ring(MPI_Comm communicator, int tag) {
    int own, members;
    if (communicator == MPI_COMM_NULL) return;
    MPI_Request request;
    MPI_Comm_rank(communicator, &own);
    MPI_Comm_size(communicator, &members);
    MPI_Irecv(in, 9, MPI_CHAR, MPI_ANY_SOURCE, tag, communicator, &request);
    MPI_Send(out, rank, MPI_CHAR, (own + 1) % members, tag, communicator);
    MPI_Comm_free(&communicator);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

SCENE communicators(void) {
    MPI_Comm made, side, bridge;
    MPI_Group all, pair;
    MPI_Request request;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 2, (int[]){2, 0}, &pair);
    MPI_Comm_dup(WORLD, &made), ring(made, 0);
    MPI_Comm_idup(WORLD, &made, &request), MPI_Wait(&request, MPI_STATUS_IGNORE), ring(made, 1);
    MPI_Comm_split(WORLD, rank % 2, -rank, &made), ring(made, 2);
    MPI_Comm_create(WORLD, pair, &made), ring(made, 3);
    for (int tag = 4; tag <= 5 && rank != 1; tag++) MPI_Comm_create_group(WORLD, pair, 0, &made), ring(made, tag);
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &made);
    MPI_Neighbor_alltoall(out, 3, MPI_CHAR, in, 3, MPI_CHAR, made), ring(made, 6);
    MPI_Graph_create(WORLD, 3, (int[]){1, 3, 4}, (int[]){1, 0, 2, 1}, 0, &made);
    MPI_Neighbor_alltoall(out, 3, MPI_CHAR, in, 3, MPI_CHAR, made), ring(made, 7);

    MPI_Comm_split(WORLD, rank == 1, -rank, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank == 1 ? 2 : 1, 0, &bridge);
    if (rank == 1) MPI_Send(out, rank, MPI_CHAR, 1, 8, bridge);
    if (rank == 0) MPI_Recv(in, 9, MPI_CHAR, MPI_ANY_SOURCE, 8, bridge, MPI_STATUS_IGNORE);
    MPI_Bcast(in, 4, MPI_CHAR, rank == 1 ? 0 : rank == 2 ? MPI_ROOT : MPI_PROC_NULL, bridge);
    MPI_Intercomm_merge(bridge, rank == 1, &made), ring(made, 9);
}

SCENE one_sided(void) {
    MPI_Win window;
    MPI_Request request;
    int *memory, next = (rank + 1) % size;
    MPI_Win_allocate(256, 4, MPI_INFO_NULL, WORLD, &memory, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, 2, MPI_INT, next, 0, 2, MPI_INT, window);
    MPI_Get(in, 3, MPI_INT, next, 8, 3, MPI_INT, window);
    MPI_Accumulate(out, 4, MPI_INT, next, 16, 4, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
    MPI_Rget(in, 5, MPI_INT, next, 0, 5, MPI_INT, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Fetch_and_op(out, in, MPI_INT, next, 32, MPI_SUM, window);
    MPI_Win_unlock(next, window);
    MPI_Win_free(&window);
}

SCENE files(void) {
    MPI_File file;
    CHECK(MPI_File_open(WORLD, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file) != MPI_SUCCESS);
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 100 * rank, out, 25, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_set_view(file, 200, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_seek(file, 5, MPI_SEEK_SET);
    MPI_File_read(file, in, 100, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    collectives(), communicators(), one_sided(), files();
    MPI_Finalize();
}
