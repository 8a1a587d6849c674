// Makes children with clone and with raw system calls: with memory of their own, in ours while we
// wait, in ours while we go on writing, and with our descriptor table.
// expect: own.dat write 300
// expect: borrowed.dat write 100
// expect: beside.dat write 40000
// expect: parent.dat write 40100
// expect: swapped.dat write 70
#include "common.h"
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>

#ifndef SYS_fork
#define SYS_fork SYS_clone, SIGCHLD, 0, 0, 0, 0
#endif

static char stack[1 << 16] __attribute__((aligned(16)));
static int parent;

static int once(void *path) { return append(path, 100), 0; }

static int often(void *path) {
    int fd = create(path);
    for (int i = 0; i < 10000; i++) put(fd, 4);
    return 0;
}

static int swap(void *path) { return dup2(create(path), parent) < 0; }

static pid_t start(int (*body)(void *), int flags, char *path) {
    return clone(body, stack + sizeof stack, flags | SIGCHLD, path);
}

int main(void) {
    parent = create("parent.dat");
    put(parent, 100);
    CHECK(reap(start(once, 0, "own.dat")) == 0);
    for (int i = 0; i < 2; i++) {
        pid_t pid = i ? syscall(SYS_fork) : syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (pid == 0) _exit(once("own.dat"));
        CHECK(reap(pid) == 0);
    }
    CHECK(reap(start(once, CLONE_VM | CLONE_VFORK, "borrowed.dat")) == 0);
    pid_t beside = start(often, CLONE_VM, "beside.dat");
    for (int i = 0; i < 10000; i++) put(parent, 4);
    CHECK(reap(beside) == 0);
    CHECK(reap(start(swap, CLONE_FILES, "swapped.dat")) == 0);
    put(parent, 70);
    return 0;
}
