// Has inlined stdio bytes pending when it forks, and when it reopens the stream.
// expect: forked.dat read 500
// expect: reopened.dat write 1000
#include "common.h"

int main(void) {
    put(create("forked.dat"), 1000);
    FILE *input = fopen("forked.dat", "r");
    for (int i = 0; i < 500; i++) getc_unlocked(input);
    for (int i = 0; i < 3; i++) {
        pid_t pid = fork();
        if (pid == 0) exit(0);
        reap(pid);
    }
    FILE *output = fopen("reopened.dat", "w");
    for (int i = 0; i < 1000; i++) putc_unlocked('x', output);
    CHECK(freopen("/dev/null", "w", output));
    return 0;
}
