// Double-forks a daemon that starts writing only after the original process has exited.
// The daemon keeps standard output open, so end of output marks the end of the run.
// expect: starter.dat write 100
// expect: daemon.dat write 2000
#include "common.h"

int main(void) {
    put(create("starter.dat"), 100);
    int alive[2];
    CHECK(pipe(alive) == 0);
    pid_t pid = fork();
    if (pid != 0) {
        dprintf(1, "starter: %d\n", reap(pid));
        return 0;
    }
    CHECK(setsid() > 0);
    if (fork() != 0) _exit(0);

    char byte;
    close(alive[1]);
    CHECK(read(alive[0], &byte, 1) == 0);
    usleep(200000);
    int home = open(".", O_RDONLY | O_DIRECTORY);
    CHECK(chdir("/") == 0);
    int fd = openat(home, "daemon.dat", O_WRONLY | O_CREAT | O_TRUNC, 0644);
    for (int i = 0; i < 20; i++) put(fd, 100);
    dprintf(1, "daemon done\n");
    return 0;
}
