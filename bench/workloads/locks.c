/* locks [PAIRS] [THREADED]: locks and unlocks a mutex that nobody else wants. glibc leaves out its
 * atomic instructions until a process has a second thread, so THREADED starts an idle one. */
#include "bench.h"
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t started;

static void *idle(void *unused) {
    pthread_barrier_wait(&started);
    for (;;) pause();
    return unused;
}

int main(int argc, char **argv) {
    long pairs = arg_or(argc, argv, 1, 20000000);
    if (arg_or(argc, argv, 2, 0)) {
        pthread_t thread;
        if (pthread_barrier_init(&started, NULL, 2) || pthread_create(&thread, NULL, idle, NULL)) die("thread");
        pthread_barrier_wait(&started);
    }
    uint64_t c0 = cpu_ns(), t0 = now_ns();
    for (long i = 0; i < pairs; i++) {
        pthread_mutex_lock(&lock);
        pthread_mutex_unlock(&lock);
    }
    report("locks", pairs, 1, now_ns() - t0, cpu_ns() - c0, 0);
}
