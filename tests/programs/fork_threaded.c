// Forks 40 children without exec while three threads keep writing. Each child writes to an
// inherited descriptor and to a file it opens itself.
// build: -pthread
// expect: threads.dat write 96000
// expect: inherited.dat write 4500
// expect: reopened.dat write 2000
#include "common.h"
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

static atomic_int forks_done;

static void *writer(void *arg) {
    int fd = *(int *)arg;
    for (int i = 0; i < 2000; i++) {
        // Spread the writes over the whole time the main thread is forking.
        while (forks_done < i / 50) sched_yield();
        put(fd, 16);
    }
    return NULL;
}

int main(void) {
    int shared = create("threads.dat"), inherited = create("inherited.dat");
    put(inherited, 500);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) CHECK(pthread_create(&threads[i], NULL, writer, &shared) == 0);
    int clean = 0;
    for (int i = 0; i < 40; i++) {
        forks_done++;
        pid_t pid = fork();
        if (pid == 0) {
            put(inherited, 100);
            put(open("reopened.dat", O_WRONLY | O_CREAT | O_APPEND, 0644), 50);
            exit(0);
        }
        clean += reap(pid) == 0;
    }
    for (int i = 0; i < 3; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    printf("%d children exited cleanly\n", clean);
    return 0;
}
