// Does its I/O through the checked, 64-bit, vectored and unlocked forms that a hardened
// build calls, including one transfer past the 4 GiB mark.
// build: -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
// expect: checked.dat write 1000
// expect: checked.dat read 300
// expect: vectored.dat write 600
// expect: vectored.dat read 600
// expect: sparse.dat write 100
// expect: sparse.dat read 100
// expect: stream.dat write 200
// expect: stream.dat read 200
#include "common.h"
#include <sys/uio.h>

// Values the compiler cannot see make it call __open_2, __read_chk and their kin.
static volatile int read_only = O_RDONLY;
static volatile size_t hundred = 100;

int main(void) {
    char buf[256] = {0};
    put(create("checked.dat"), 1000);
    CHECK(read(open("checked.dat", read_only), buf, hundred) == 100);
    CHECK(pread(open64("checked.dat", read_only), buf, hundred, 100) == 100);
    CHECK(pread64(openat(AT_FDCWD, "checked.dat", read_only), buf, hundred, 200) == 100);

    struct iovec iov[] = {{buf, 50}, {buf + 50, 150}};
    int fd = create("vectored.dat");
    CHECK(writev(fd, iov, 2) == 200 && pwritev(fd, iov, 2, 200) == 200 && pwritev2(fd, iov, 2, 400, 0) == 200);
    CHECK(lseek64(fd, 0, SEEK_SET) == 0);
    CHECK(readv(fd, iov, 2) == 200 && preadv64(fd, iov, 2, 200) == 200 && preadv2(fd, iov, 2, 400, 0) == 200);

    fd = creat64("sparse.dat", 0644);
    CHECK(pwrite64(fd, buf, 100, 5LL << 30) == 100);
    CHECK(pread64(openat64(AT_FDCWD, "sparse.dat", read_only), buf, 100, 5LL << 30) == 100);
    struct statx sx;
    CHECK(statx(AT_FDCWD, "sparse.dat", 0, STATX_SIZE, &sx) == 0 && ftruncate64(fd, 0) == 0);

    FILE *f = fopen64("stream.dat", "w+");
    CHECK(f && fwrite(buf, 1, hundred, f) == 100 && fwrite_unlocked(buf, 1, hundred, f) == 100);
    rewind(f);
    CHECK(fread(buf, 1, hundred, f) == 100 && fread_unlocked(buf, 1, hundred, f) == 100);
    printf("sparse size %llu\n", (unsigned long long)sx.stx_size);
    return 0;
}
