// Starts children with vfork; each rearranges its descriptors and then execs or fails to.
// The parent goes on writing through the same descriptor numbers.
// expect: parent.dat write 700
// expect: child.dat write 1200
#include "common.h"

static int launch(const char *path, int from, int to) {
    char number[16];
    snprintf(number, sizeof number, "%d", to);
    char *args[] = {"vfork_exec", number, NULL};
    pid_t pid = vfork();
    if (pid == 0) {
        dup2(from, to);
        close(from);
        execv(path, args);
        _exit(127);
    }
    return WEXITSTATUS(reap(pid));
}

int main(int argc, char **argv) {
    if (argc > 1) {
        put(atoi(argv[1]), 400);
        return 5;
    }
    int mine = create("parent.dat"), theirs = create("child.dat");
    put(mine, 100);
    for (int i = 0; i < 3; i++) {
        printf("real program: %d\n", launch(own_path(), theirs, mine));
        put(mine, 100);
        printf("missing program: %d\n", launch("./absent", theirs, mine));
        put(mine, 100);
    }
    return 0;
}
