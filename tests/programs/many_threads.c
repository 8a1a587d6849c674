// Runs 5,000 short threads, ten at a time, each making one write. One more thread writes
// and is still alive when main returns.
// build: -pthread
// expect: short.dat write 40000
// expect: lingering.dat write 77
#include "common.h"
#include <pthread.h>
#include <semaphore.h>

static int fd;
static sem_t wrote;

static void *brief(void *arg) {
    put(fd, 8);
    return arg;
}

static void *linger(void *arg) {
    put(create("lingering.dat"), 77);
    sem_post(&wrote);
    for (;;) pause();
    return arg;
}

int main(void) {
    fd = create("short.dat");
    pthread_t threads[10];
    for (int round = 0; round < 500; round++) {
        for (int i = 0; i < 10; i++) CHECK(pthread_create(&threads[i], NULL, brief, NULL) == 0);
        for (int i = 0; i < 10; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    }
    CHECK(sem_init(&wrote, 0, 0) == 0 && pthread_create(&threads[0], NULL, linger, NULL) == 0);
    while (sem_wait(&wrote) != 0) {}
    printf("%ld bytes\n", size_of("short.dat"));
    return 0;
}
