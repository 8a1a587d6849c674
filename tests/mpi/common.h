#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
/* A function whose name is the site of its calls. */
#define SCENE static __attribute__((noinline)) void
#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), MPI_Abort(WORLD, 1)

static int rank, size;
static __thread char out[1 << 12], in[1 << 16];

static void start(int level) {
    int provided;
    MPI_Init_thread(NULL, NULL, level, &provided);
    CHECK(provided >= level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
}
