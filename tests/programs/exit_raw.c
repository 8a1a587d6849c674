// Writes and then leaves without running exit handlers: children by _Exit, quick_exit and
// the exit_group system call, the parent by _exit.
// expect: c99.dat write 1000
// expect: quick.dat write 1000
// expect: group.dat write 1000
// expect: parent.dat write 1000
#include "common.h"
#include <sys/syscall.h>

static void fill(const char *path) {
    int fd = create(path);
    for (int i = 0; i < 10; i++) put(fd, 100);
}

int main(void) {
    const char *names[] = {"c99.dat", "quick.dat", "group.dat"};
    for (int i = 0; i < 3; i++) {
        pid_t pid = fork();
        if (pid == 0) {
            fill(names[i]);
            if (i == 0) _Exit(10);
            if (i == 1) quick_exit(11);
            syscall(SYS_exit_group, 12);
        }
        dprintf(1, "%s: %d\n", names[i], WEXITSTATUS(reap(pid)));
    }
    fill("parent.dat");
    _exit(3);
}
