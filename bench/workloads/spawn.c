/* spawn [COUNT] [PROGRAM]: fork, exec and wait, one child after another. */
#include "bench.h"
#include <sys/resource.h>
#include <sys/wait.h>

/* Most of the cost of starting a process falls on the child. */
static uint64_t family_cpu_ns(void) {
    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    struct timeval user = children.ru_utime, kernel = children.ru_stime;
    return cpu_ns() + (user.tv_sec + kernel.tv_sec) * 1000000000ull + (user.tv_usec + kernel.tv_usec) * 1000ull;
}

int main(int argc, char **argv) {
    long count = arg_or(argc, argv, 1, 200);
    const char *program = argc > 2 ? argv[2] : "/bin/true";
    uint64_t c0 = family_cpu_ns(), t0 = now_ns();
    for (long i = 0; i < count; i++) {
        int status;
        pid_t pid = fork();
        if (pid == 0) execl(program, program, (char *)NULL), _exit(127);
        if (pid < 0 || waitpid(pid, &status, 0) < 0) die("fork");
        if (status) return fprintf(stderr, "child status %#x\n", status), 1;
    }
    report("spawn", count, 1, now_ns() - t0, family_cpu_ns() - c0, 0);
}
