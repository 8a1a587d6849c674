/* A PMPI tool that counts what each rank sends, and writes it to sent.RANK. */
#include <mpi.h>
#include <stdio.h>

static long messages, bytes;

static void count(int elements, MPI_Datatype type, int peer) {
    int size;
    PMPI_Type_size(type, &size);
    if (peer != MPI_PROC_NULL) messages++, bytes += (long)elements * size;
}

int MPI_Send(const void *data, int elements, MPI_Datatype type, int peer, int tag, MPI_Comm on) {
    count(elements, type, peer);
    return PMPI_Send(data, elements, type, peer, tag, on);
}

int MPI_Sendrecv(const void *data, int elements, MPI_Datatype type, int peer, int tag, void *room, int capacity,
                 MPI_Datatype wanted, int source, int wanted_tag, MPI_Comm on, MPI_Status *status) {
    count(elements, type, peer);
    return PMPI_Sendrecv(data, elements, type, peer, tag, room, capacity, wanted, source, wanted_tag, on, status);
}

int MPI_Finalize(void) {
    int rank;
    char name[32];
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    snprintf(name, sizeof name, "sent.%d", rank);
    FILE *file = fopen(name, "w");
    fprintf(file, "%ld %ld\n", messages, bytes);
    fclose(file);
    return PMPI_Finalize();
}
