// Checks that it has one thread and no children, as a program must before it enters a user
// namespace, and that a blocked signal it sends itself waits to be collected.
// expect: before.dat write 1000
// expect: after.dat write 100
#include "common.h"
#include <dirent.h>
#include <sched.h>
#include <signal.h>

int main(void) {
    int fd = create("before.dat"), threads = 0;
    for (int i = 0; i < 100; i++) put(fd, 10);

    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    for (struct dirent *entry; (entry = readdir(tasks));) threads += entry->d_name[0] != '.';
    closedir(tasks);
    dprintf(1, "threads: %d\n", threads);
    dprintf(1, "no children: %d\n", waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);

    // Any other thread that left this signal unblocked would die of it.
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0 && kill(getpid(), SIGUSR1) == 0);
    dprintf(1, "collected own signal: %d\n", sigwaitinfo(&set, NULL) == SIGUSR1);

    // Unsharing the thread group changes nothing, but fails if there is a second thread.
    dprintf(1, "kernel agrees: %d\n", unshare(CLONE_THREAD) == 0 || errno != EINVAL);
    put(create("after.dat"), 100);
    return 0;
}
