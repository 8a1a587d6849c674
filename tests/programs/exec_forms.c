// Goes through every form of exec in one chain, each time with an empty environment and after an
// exec that fails. The long lists spill from registers onto the stack.
// expect: chain.dat write 110
#include "common.h"
#include <sys/syscall.h>

int main(int argc, char **argv) {
    int stage = argc > 1 ? atoi(argv[1]) : 0;
    dprintf(1, "stage %d: %d arguments, the last %s, ONE is %s\n", stage, argc, stage ? argv[argc - 1] : "", getenv("ONE"));
    append("chain.dat", 10);
    char next[8], *self = own_path(), *args[] = {"chain", next, NULL}, *env[] = {"ONE=1", NULL};
    snprintf(next, sizeof next, "%d", stage + 1);
    clearenv();
    CHECK(execl("./absent", "a", "b", "c", "d", "e", "f", "g", NULL) == -1 && errno == ENOENT);
    CHECK(execle("./absent", "a", NULL, env) == -1 && execvp("absent", args) == -1);
    switch (stage) {
    case 0: return execl(self, "chain", next, "a", "b", "c", "d", "e", "f", NULL);
    case 1: return execlp(self, "chain", next, NULL);
    case 2: return execle(self, "chain", next, "a", "b", "c", "d", NULL, env);
    case 3: return execv(self, args);
    case 4: return execvp(self, args);
    case 5: return execvpe(self, args, env);
    case 6: return execve(self, args, env);
    case 7: return fexecve(open(self, O_RDONLY | O_CLOEXEC), args, env);
    case 8: return syscall(SYS_execveat, AT_FDCWD, self, args, env, 0);
    case 9: return syscall(SYS_execve, self, args, NULL);
    }
    return 7;
}
