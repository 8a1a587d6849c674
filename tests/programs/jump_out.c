// A fast timer's handler leaves a loop of writes through siglongjmp 3,000 times, from wherever it
// finds it, and half of them from a stack of its own. Later writes must still be recorded.
// expect: handler.dat write 3000
// expect: after.dat write 5000
#include "common.h"
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

static sigjmp_buf back;
static volatile int jumps, handler_fd;

static void on_alarm(int sig) {
    (void)sig;
    if (jumps == 3000) return;
    put(handler_fd, 1);
    jumps++;
    siglongjmp(back, 1);
}

int main(void) {
    // siglongjmp unblocks the signal before it jumps, so handlers nest for as long as writes are slow.
    static char other_stack[1 << 25];
    int null = open("/dev/null", O_WRONLY);
    handler_fd = create("handler.dat");
    struct sigaction action = {.sa_handler = on_alarm, .sa_flags = SA_ONSTACK};
    struct itimerval fast = {{0, 100}, {0, 100}}, off = {{0, 0}, {0, 0}};
    if (!sigsetjmp(back, 1)) CHECK(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &fast, NULL) == 0);
    if (jumps == 1500) sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    while (jumps < 3000) put(null, 1);
    CHECK(setitimer(ITIMER_REAL, &off, NULL) == 0);
    int fd = create("after.dat");
    for (int i = 0; i < 5000; i++) put(fd, 1);
    return 0;
}
