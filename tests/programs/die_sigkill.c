// Makes 1,000 writes and then sends itself SIGKILL, as happens to a job that runs out of
// time or memory.
// expect: killed.dat write 64000
#include "common.h"
#include <signal.h>

int main(void) {
    int fd = create("killed.dat");
    for (int i = 0; i < 1000; i++) put(fd, 64);
    dprintf(1, "written\n");
    raise(SIGKILL);
    return 1;
}
