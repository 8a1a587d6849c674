// A timer's handler switches between two coroutines, wherever in their writes it finds them.
// expect: green0.dat write 100000
// expect: green1.dat write 100000
#include "common.h"
#include <signal.h>
#include <sys/time.h>
#include <ucontext.h>

static ucontext_t contexts[2];
static volatile int running, done[2];
static sigset_t alarm_only;

static void on_alarm(int sig) {
    (void)sig;
    int was = running;
    running = !was;
    swapcontext(&contexts[was], &contexts[!was]);
}

static void work(int which) {
    sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
    int fd = create(which ? "green1.dat" : "green0.dat");
    for (int i = 0; i < 100000; i++) put(fd, 1);
    done[which] = 1;
    while (which || !done[1]) {}
}

int main(void) {
    static char stack[1 << 18];
    CHECK(getcontext(&contexts[1]) == 0);
    contexts[1].uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    // swapcontext sets the mask before it changes stacks, and a second alarm must not come in between.
    sigaddset(&alarm_only, SIGALRM);
    sigaddset(&contexts[1].uc_sigmask, SIGALRM);
    makecontext(&contexts[1], (void (*)(void))work, 1, 1);
    signal(SIGALRM, on_alarm);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL) == 0);
    work(0);
    signal(SIGALRM, SIG_IGN);
    return 0;
}
