// Flushes all streams again and again while a C11 thread opens and closes others.
// build: -pthread
// expect: churn.dat write 20000
#include "common.h"
#include <stdatomic.h>
#include <threads.h>

static atomic_int done;

static int churn(void *arg) {
    for (int i = 0; i < 20000; i++) {
        FILE *file = fopen("churn.dat", "a");
        CHECK(file && fputc('x', file) == 'x' && fclose(file) == 0);
    }
    done = 1;
    return arg ? 0 : -7;
}

int main(void) {
    thrd_t thread;
    int result;
    CHECK(thrd_create(&thread, churn, NULL) == thrd_success);
    while (!done) fflush(NULL);
    CHECK(thrd_join(thread, &result) == thrd_success && result == -7);
    return 0;
}
