// Calls that a signal or a ptrace stop would cut short or fail, made by a thread that is always busy.
// expect: uninterrupted.out write 1
#include "common.h"
#include <sys/epoll.h>
#include <sys/random.h>

static char buffer[1 << 20];

int main(void) {
    int ends[2], zeros = open("/dev/zero", O_RDONLY), events = epoll_create1(0);
    CHECK(pipe(ends) == 0);
    pid_t reader = fork();
    if (reader == 0) {
        long total = 0;
        close(ends[1]);
        for (ssize_t got; (got = read(ends[0], buffer, sizeof buffer)) > 0; total += got)
            CHECK(buffer[0] == (char)(total >> 12) && buffer[got - 1] == (char)((total + got - 1) >> 12));
        _exit(total != 30 * sizeof buffer);
    }
    for (int round = 0; round < 30; round++) {
        CHECK(read(zeros, buffer, sizeof buffer) == sizeof buffer);
        CHECK(getrandom(buffer, 1 << 18, 0) == 1 << 18);
        for (int page = 0; page < 256; page++)
            memset(buffer + (page << 12), page, 1 << 12);
        CHECK(write(ends[1], buffer, sizeof buffer) == sizeof buffer);
        CHECK(epoll_wait(events, &(struct epoll_event){0}, 1, 1) == 0);
    }
    close(ends[1]);
    CHECK(reap(reader) == 0);
    append("uninterrupted.out", 1);
}
