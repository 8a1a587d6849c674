// Checks that errno is zero when main starts, that failing calls report the usual code,
// and that thousands of successful calls leave it alone. Failed transfers move no bytes.
// expect: errno.dat write 20000
// expect: errno.dat read 0
#include "common.h"

#define SHOW(call) \
    do { \
        errno = 0; \
        long result = (long)(call); \
        int code = errno; \
        printf("%s: %ld, errno %d\n", #call, result, code); \
    } while (0)

int main(void) {
    int at_start = errno;
    printf("at start: errno %d\n", at_start);
    errno = EDOM;
    int fd = open("errno.dat", O_WRONLY | O_CREAT | O_TRUNC, 0644), changed = errno != EDOM;
    for (int i = 0; i < 5000; i++) {
        errno = EDOM;
        put(fd, 4);
        changed += errno != EDOM;
    }
    printf("changed by successful calls: %d\n", changed);

    char buf[8];
    char *volatile no_path = NULL;
    int ends[2];
    CHECK(pipe2(ends, O_NONBLOCK) == 0);
    SHOW(write(ends[1], "x", 1));
    SHOW(read(ends[0], buf, 8));
    SHOW(read(ends[0], buf, 8));
    SHOW(lseek(ends[0], 0, SEEK_CUR));
    SHOW(read(fd, buf, 8));
    SHOW(pwrite(fd, buf, 8, -5));
    SHOW(write(-1, buf, 8));
    SHOW(close(1 << 30));
    SHOW(open("absent/file", O_RDONLY));
    SHOW(open("errno.dat", O_WRONLY | O_CREAT | O_EXCL, 0644));
    SHOW(fopen("absent/file", "r"));
    fflush(stdout);
    SHOW(access(no_path, F_OK));
    SHOW(open(no_path, O_RDONLY));
    return 0;
}
