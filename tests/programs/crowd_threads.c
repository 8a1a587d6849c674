// Has 2,000 threads alive at once, each of which writes before and after they all meet.
// build: -pthread
// expect: crowd.dat write 4000
#include "common.h"
#include <pthread.h>

enum { THREADS = 2000 };
static pthread_barrier_t all;

static void *member(void *arg) {
    append("crowd.dat", 1);
    pthread_barrier_wait(&all);
    append("crowd.dat", 1);
    return arg;
}

int main(void) {
    static pthread_t threads[THREADS];
    pthread_attr_t small;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 32 << 10) == 0);
    CHECK(pthread_barrier_init(&all, NULL, THREADS) == 0);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], &small, member, NULL) == 0);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    return 0;
}
