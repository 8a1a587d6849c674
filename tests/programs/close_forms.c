// Closes descriptors in every way and has their numbers reused where no hook sees it. Also uses
// the highest number that it may have.
// expect: first.dat write 50
// expect: second.dat write 100
// expect: high.dat write 30
// expect: reopened.dat write 9
#include "common.h"
#include <dirent.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static int open_unseen(const char *path) {
#ifdef __aarch64__
    register long number __asm__("x8") = SYS_openat, fd __asm__("x0") = AT_FDCWD, name __asm__("x1") = (long)path,
        flags __asm__("x2") = O_WRONLY | O_CREAT | O_APPEND, mode __asm__("x3") = 0644;
    __asm__ volatile("svc 0" : "+r"(fd) : "r"(number), "r"(name), "r"(flags), "r"(mode) : "memory");
#else
    long fd = SYS_open;
    __asm__ volatile("syscall" : "+a"(fd) : "D"(path), "S"(O_WRONLY | O_CREAT | O_APPEND), "d"(0644) : "rcx", "r11", "memory");
#endif
    return fd;
}

int main(void) {
    closefrom(3);
    for (int way = 0; way < 5; way++) {
        int fd = open("first.dat", O_WRONLY | O_CREAT | O_APPEND, 0644);
        put(fd, 10);
        if (way == 0) closefrom(fd);
        if (way == 1) syscall(SYS_close, fd);
        if (way == 2 && syscall(SYS_close_range, 3, ~0u, 0) != 0) close(fd);
        if (way == 3) for (int each = 3; each < 5000; each++) close(each);
        if (way == 4) CHECK(close(fd) == 0 && closedir(opendir(".")) == 0);
        CHECK(open_unseen("second.dat") == fd);
        put(fd, 20);
        close(fd);
    }

    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max = limit.rlim_max < 1 << 20 ? limit.rlim_max : 1 << 20;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    put(dup2(create("high.dat"), limit.rlim_cur - 1), 30);

    puts("before");
    CHECK(freopen("reopened.dat", "w", stdout) && printf("%d after\n", 42) == 9);
    return 0;
}
