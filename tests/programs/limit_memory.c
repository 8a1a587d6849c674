// Restarts itself with 24 MiB of address space and a file size limit of 4 KiB, then makes enough
// calls to fill many chunks, in a child that has no free descriptor.
// expect: small.dat write 300000
#include "common.h"
#include <sys/resource.h>

static void limit(int what, rlim_t most) { CHECK(setrlimit(what, &(struct rlimit){most, most}) == 0); }

int main(int argc, char **argv) {
    if (argc == 1) {
        limit(RLIMIT_AS, 24 << 20);
        limit(RLIMIT_FSIZE, 4096);
        return execl(own_path(), argv[0], "limited", NULL);
    }
    int fd = create("small.dat");
    CHECK(malloc(16 << 20));
    limit(RLIMIT_NOFILE, 0);
    pid_t pid = fork();
    for (int i = 0; pid == 0 && i < 300000; i++) CHECK(pwrite(fd, "x", 1, i % 4096) == 1);
    return pid ? reap(pid) != 0 : 0;
}
