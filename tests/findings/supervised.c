/* A launcher that is slow to start, and leaves it to a thread to watch over the job.
 * finds: small_io write_log */
#include "work.h"
#include <fcntl.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/wait.h>

static sem_t has_ended;
/* Shared with the job, so that no recorded call links the two. */
static volatile int *is_done;

FUNCTION void write_log(int fd) {
    static char lines[3000];
    for (size_t at = 0, size = is_fixed ? sizeof lines : 1; at < sizeof lines; at += size)
        if (write(fd, lines + at, size) < 0) exit(1);
}

FUNCTION void *watch(void *unused) {
    while (!*is_done) SLEEP(10);
    sem_post(&has_ended);
    return unused;
}

int main(int argc, char **argv) {
    read_switch(argc, argv);
    sem_init(&has_ended, 0, 0);
    is_done = mmap(NULL, sizeof *is_done, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    COMPUTE(150);
    if (fork() == 0) {
        int fd = open("log", O_WRONLY | O_CREAT | O_TRUNC, 0600);
        for (int step = 0; step < 100; step++) {
            COMPUTE(1);
            write_log(fd);
        }
        *is_done = 1;
        exit(0);
    }
    pthread_t watcher;
    pthread_create(&watcher, NULL, watch, NULL);
    sem_wait(&has_ended);
    pthread_join(watcher, NULL);
    wait(NULL);
}
