// A fast interval timer interrupts a loop of writes, and its handler opens, writes and
// closes another file 500 times.
// expect: loop.dat write 160000
// expect: handler.dat write 5000
#include "common.h"
#include <signal.h>
#include <sys/time.h>

static volatile sig_atomic_t handled;

static void on_alarm(int sig) {
    (void)sig;
    if (handled == 500) return;
    int saved = errno, fd = open("handler.dat", O_WRONLY | O_CREAT | O_APPEND, 0644);
    put(fd, 10);
    close(fd);
    handled++;
    errno = saved;
}

int main(void) {
    int fd = create("loop.dat");
    struct sigaction action = {.sa_handler = on_alarm, .sa_flags = SA_RESTART};
    struct itimerval fast = {{0, 500}, {0, 500}}, off = {{0, 0}, {0, 0}};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &fast, NULL) == 0);
    for (int i = 0; i < 20000; i++) put(fd, 8);
    while (handled < 500) put(fd, 0);
    CHECK(setitimer(ITIMER_REAL, &off, NULL) == 0);
    printf("handled %d\n", handled);
    return 0;
}
