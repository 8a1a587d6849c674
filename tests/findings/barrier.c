/* Threads take turns at being late for a barrier.
 * build: -pthread
 * finds: straggler rebuild_index */
#include "work.h"

enum { THREADS = 3 };
static pthread_barrier_t barrier;

FUNCTION void rebuild_index(void) { COMPUTE(7); }
FUNCTION void serve(void) { SLEEP(4); }

static void *work(void *thread) {
    for (int step = 0; step < 60; step++) {
        if (step % THREADS == (long)thread && !is_fixed)
            rebuild_index();
        serve();
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS];
    read_switch(argc, argv);
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (long i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (long i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}
