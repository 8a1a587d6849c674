// Becomes a daemon through daemon(), which then runs another program that writes.
// expect: late.dat write 5
#include "common.h"

int main(void) {
    int keep_open = dup(1), home = open(".", O_RDONLY);
    puts("leaving");
    fflush(stdout);
    CHECK(keep_open > 2 && daemon(0, 0) == 0 && fchdir(home) == 0);
    usleep(300000);
    return execl("/bin/sh", "sh", "-c", "echo late >late.dat", NULL);
}
