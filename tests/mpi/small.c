/* small gate | stuck | crash | plain */
#include "common.h"
#include <signal.h>
#include <sys/time.h>
#include <wakeline.h>

static void die(int signal) { raise(SIGKILL); }

SCENE stuck(void) {
    MPI_Request request;
    MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 6, WORLD, &request);
    /* It counts the time that the process runs, and MPI waits busily. */
    signal(SIGPROF, die);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 50000}, NULL);
    MPI_Recv(in + 4, 1, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    if (!strcmp(argv[1], "stuck")) stuck();
    if (!strcmp(argv[1], "crash") && rank == 1) raise(SIGUSR2);
    for (int turn = 0; turn < 4; turn++) {
        if (turn == 3 && !strcmp(argv[1], "gate")) wakeline_start();
        MPI_Comm copy;
        MPI_Sendrecv(out, turn, MPI_CHAR, (rank + 1) % size, 0, in, 9, MPI_CHAR, (rank + 1) % size, 0, WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Comm_dup(WORLD, &copy);
        MPI_Barrier(WORLD);
    }
    MPI_Finalize();
}
