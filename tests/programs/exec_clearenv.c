// Execs itself with a hand-made environment of one variable, then again after clearenv.
// Every stage writes its own file.
// expect: first.dat write 100
// expect: second.dat write 200
// expect: third.dat write 300
#include "common.h"

int main(int argc, char **argv) {
    if (argc == 1) {
        put(create("first.dat"), 100);
        setenv("DROPPED", "1", 1);
        char *args[] = {"exec_clearenv", "2", NULL}, *env[] = {"KEPT=yes", NULL};
        execve(own_path(), args, env);
        return 1;
    }
    dprintf(1, "stage %s: KEPT %d, DROPPED %d\n", argv[1], !!getenv("KEPT"), !!getenv("DROPPED"));
    if (argv[1][0] == '2') {
        put(create("second.dat"), 200);
        clearenv();
        execv(own_path(), (char *[]){"exec_clearenv", "3", NULL});
        return 1;
    }
    put(create("third.dat"), 300);
    return 0;
}
