// Writes and reads back one file through descriptors and one through stdio, then returns
// from main.
// expect: posix.dat write 10000
// expect: posix.dat read 10000
// expect: stdio.dat write 6000
// expect: stdio.dat read 6000
#include "common.h"

int main(void) {
    char buf[1000] = {0};
    int fd = create("posix.dat");
    for (int i = 0; i < 10; i++) put(fd, 1000);
    CHECK(lseek(fd, 0, SEEK_SET) == 0);
    long total = 0;
    // The last reads come back short and then empty.
    for (ssize_t n; (n = read(fd, buf, 768)) > 0;) total += n;
    CHECK(close(fd) == 0);

    FILE *f = fopen("stdio.dat", "w+");
    CHECK(f);
    for (int i = 0; i < 6; i++) CHECK(fwrite(buf, 100, 10, f) == 10);
    rewind(f);
    for (int i = 0; i < 12; i++) CHECK(fread(buf, 4, 125, f) == 125);
    CHECK(fclose(f) == 0);
    printf("read back %ld\n", total);
    return 0;
}
