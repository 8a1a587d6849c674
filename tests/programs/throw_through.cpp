// Throws exceptions through write, from a signal handler, and through fprintf, from a conversion of
// its own.
// build: -fnon-call-exceptions -Wno-format
// expect: caught.dat write 200
#include "common.h"
#include <printf.h>
#include <signal.h>
#include <sys/time.h>

int main() {
    int ends[2], caught = 0;
    CHECK(pipe(ends) == 0);
    struct sigaction action = {};
    action.sa_handler = [](int) { throw 1; };
    action.sa_flags = SA_NODEFER;
    CHECK(sigaction(SIGPIPE, &action, nullptr) == 0 && close(ends[0]) == 0);
    register_printf_specifier('Y', [](FILE *, const printf_info *, const void *const *) -> int { throw 1; },
                              [](const printf_info *, size_t, int *, int *) { return 0; });
    FILE *null = fopen("/dev/null", "w");
    for (int i = 0; i < 200; i++) {
        try {
            if (i % 2) put(ends[1], 1);
            else fprintf(null, "%d %Y", i);
        } catch (int thrown) {
            caught += thrown;
            append("caught.dat", 1);
        }
    }
    dprintf(1, "caught %d\n", caught);
    return 0;
}
