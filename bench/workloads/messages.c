/* messages BATCHES: prints what tracing adds to each kind of MPI call, and to a region pair, in ns.
 * One rank sends to itself. The control makes the same calls through pointers that no hook sees. */
#include "bench.h"
#include <dlfcn.h>
#include <mpi.h>
#include <wakeline.h>

/* Enough for every batch to pay its share of new chunks. */
enum { TURNS = 20000 };
#define WORLD MPI_COMM_WORLD
#define FUNCTIONS(X) X(Send) X(Recv) X(Isend) X(Irecv) X(Wait) X(Allreduce) X(Iprobe)
#define FIELD(name) __typeof__(MPI_##name) *name;
#define TRACED(name) MPI_##name,
#define UNSEEN(name) dlsym(RTLD_NEXT, "MPI_" #name),

struct mpi { FUNCTIONS(FIELD) };
static int out, in;
static MPI_Request requests[2];

static void blocking(const struct mpi *mpi) {
    mpi->Irecv(&in, 1, MPI_INT, 0, 0, WORLD, requests);
    mpi->Send(&out, 1, MPI_INT, 0, 0, WORLD);
    mpi->Wait(requests, MPI_STATUS_IGNORE);
}

static void immediate(const struct mpi *mpi) {
    mpi->Isend(&out, 1, MPI_INT, 0, 0, WORLD, requests);
    mpi->Recv(&in, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    mpi->Wait(requests, MPI_STATUS_IGNORE);
}

static void collective(const struct mpi *mpi) { mpi->Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, WORLD); }

static void polling(const struct mpi *mpi) { mpi->Iprobe(0, 1, WORLD, &in, MPI_STATUS_IGNORE); }

static void pair(const struct mpi *mpi) {
    if (!mpi->Send) return;
    wakeline_begin("step");
    wakeline_end();
}

static double batch(void (*turn)(const struct mpi *), const struct mpi *mpi) {
    uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < TURNS; i++) turn(mpi);
    return (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / TURNS;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    const struct mpi traced = {FUNCTIONS(TRACED)}, unseen = {FUNCTIONS(UNSEEN)}, none = {0};
    const struct { const char *name; void (*turn)(const struct mpi *); int calls; } cases[] = {
        {"region pair", pair, 1},
        {"Irecv, Send, Wait", blocking, 3},
        {"Isend, Recv from any, Wait", immediate, 3},
        {"Allreduce", collective, 1},
        {"fruitless Iprobe", polling, 1},
    };
    for (long left = arg_or(argc, argv, 1, 21); left > 0; left--) {
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
            double added = batch(cases[i].turn, &traced) - batch(cases[i].turn, i ? &unseen : &none);
            printf("%s\t%d\t%f\n", cases[i].name, i ? cases[i].calls * TURNS : 0, added / cases[i].calls);
        }
        /* The collector catches up: a dropped event would cost less. */
        usleep(200000);
    }
    MPI_Finalize();
}
