// Waits in calls that are never restarted after a signal while another thread burns CPU.
// It handles no signals, so no wait may end early.
// build: -pthread
// expect: waits.dat write 50
#include "common.h"
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <time.h>

static atomic_int stop;

static void *spin(void *arg) {
    while (!stop) {}
    return arg;
}

int main(void) {
    int fd = create("waits.dat"), epoll = epoll_create1(0), interrupted = 0;
    pthread_t thread;
    sem_t never;
    CHECK(sem_init(&never, 0, 0) == 0 && pthread_create(&thread, NULL, spin, NULL) == 0);
    for (int i = 0; i < 5; i++) {
        struct timespec nap = {0, 20000000}, deadline;
        struct timeval pause = {0, 20000};
        struct epoll_event event;
        interrupted += nanosleep(&nap, NULL) != 0;
        interrupted += poll(NULL, 0, 20) != 0;
        interrupted += select(0, NULL, NULL, NULL, &pause) != 0;
        interrupted += epoll_wait(epoll, &event, 1, 20) != 0;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_nsec += 20000000;
        deadline.tv_sec += deadline.tv_nsec / 1000000000;
        deadline.tv_nsec %= 1000000000;
        interrupted += sem_timedwait(&never, &deadline) != -1 || errno != ETIMEDOUT;
        put(fd, 10);
    }
    stop = 1;
    CHECK(pthread_join(thread, NULL) == 0);
    printf("interrupted waits: %d\n", interrupted);
    return 0;
}
