// Threads in known states. Each prints its name and, in ms, its CPU time and what the kernel says it waited for one.
// build: -pthread
#include "burn.h"
#include <pthread.h>
#include <sched.h>

static void *tell(const char *name) {
    long run, delay;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    CHECK(file && fscanf(file, "%ld %ld", &run, &delay) == 2);
    pthread_setname_np(pthread_self(), name);
    printf("%s %ld %ld\n", name, clock_ms(CLOCK_THREAD_CPUTIME_ID), delay / 1000000);
    return NULL;
}

FRAME void *computes(void *unused) {
    BURN(400);
    return tell(__func__);
}

FRAME void *copies(void *unused) {
    static char buffer[1 << 20];
    int zeros = open("/dev/zero", O_RDONLY);
    while (clock_ms(CLOCK_THREAD_CPUTIME_ID) < 400)
        CHECK(read(zeros, buffer, sizeof buffer) == sizeof buffer);
    return tell(__func__);
}

FRAME void long_nap(void) { usleep(300000); }
FRAME void short_nap(void) { usleep(1000); }

FRAME void *sleeps(void *unused) {
    long_nap();
    for (int nap = 0; nap < 300; nap++)
        short_nap();
    return tell(__func__);
}

int main(void) {
    void *(*routines[])(void *) = {computes, copies, sleeps};
    pthread_t threads[3];
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, routines[i], NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}
