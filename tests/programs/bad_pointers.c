// Passes pointers that the kernel refuses, and a path that ends on the last byte of its page.
// build: -w
// expect: edge.dat write 10
#include "common.h"
#include <sys/mman.h>
#include <sys/sendfile.h>

int main(void) {
    char *page = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *wall = page + 4096;
    CHECK(mprotect(wall, 4096, PROT_NONE) == 0);
    int fd = create(strcpy(wall - 9, "edge.dat"));
    put(fd, 10);
    wall[-1] = 'x';
    struct stat st;
    char *good[] = {"true", NULL}, *bad[] = {"true", wall, NULL};
    CHECK(open(wall - 9, O_RDONLY) == -1 && errno == EFAULT);
    CHECK(stat(wall, &st) == -1 && errno == EFAULT && unlink((char *)-1) == -1);
    CHECK(sendfile(1, fd, (off_t *)wall, 1) == -1 && errno == EFAULT);
    CHECK(execve("/bin/true", bad, good) == -1 && execve("/bin/true", good, bad) == -1);
    CHECK(execve("/bin/true", (char **)wall, (char **)wall) == -1 && errno == EFAULT);
    puts("refused");
    return 0;
}
