// Restarts itself with room for only 16 descriptors and opens files until none is left. It
// then writes through all 13, partly from a new thread.
// build: -pthread
// expect: crowded.dat write 2600
#include "common.h"
#include <pthread.h>
#include <sys/resource.h>

static int fds[16], count;

static void *write_all(void *arg) {
    for (int i = 0; i < count; i++) put(fds[i], 100);
    return arg;
}

int main(int argc, char **argv) {
    (void)argv;
    if (argc == 1) {
        struct rlimit limit = {16, 16};
        closefrom(3);
        CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
        execv(own_path(), (char *[]){"limit_nofile", "limited", NULL});
        return 1;
    }
    for (int fd; (fd = open("crowded.dat", O_WRONLY | O_CREAT | O_APPEND, 0644)) >= 0;) fds[count++] = fd;
    CHECK(errno == EMFILE);
    write_all(NULL);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, write_all, NULL) == 0 && pthread_join(thread, NULL) == 0);
    printf("opened %d, first was %d\n", count, fds[0]);
    return 0;
}
