// Frames that are hard to unwind. Each `in_` function runs for a while, and then sleeps.
#include "burn.h"
#include <alloca.h>
#include <signal.h>

#define LEAF(name) \
    FRAME void name(void) { \
        BURN(40); \
        usleep(60000); \
    }

LEAF(in_handler)
LEAF(in_realigned)
LEAF(in_large)
LEAF(in_recursion)

FRAME void handler(int number) { in_handler(); }
FRAME void interrupted(void) { raise(SIGUSR1); }

// GCC finds the caller of this one through an expression that reads memory.
FRAME int realigned(int length, int b, int c, int d, int e, int f, int on_stack) {
    volatile char aligned[64] __attribute__((aligned(64))), *varying = alloca(length);
    aligned[0] = varying[0] = on_stack;
    in_realigned();
    return aligned[0] + on_stack;
}

// Larger than any copy that comes with a sample.
FRAME int large(void) {
    volatile char locals[200000];
    locals[0] = 1;
    in_large();
    return locals[0];
}

FRAME void recursion(int depth) { depth ? recursion(depth - 1) : in_recursion(); }

int main(void) {
    static char other_stack[1 << 17];
    CHECK(sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL) == 0);
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL) == 0);
    interrupted();
    realigned(100, 0, 0, 0, 0, 0, 1);
    large();
    recursion(2000);
}
