// Starts children through posix_spawn with file actions, system and popen, before and after
// emptying its environment. The older posix_spawn runs a script with no #! line; the newer refuses.
// expect: spawned.dat write 400
// expect: system.dat write 200
// expect: popen.dat write 100
// expect: script.dat write 6
#include "common.h"
#include <spawn.h>

#ifdef __x86_64__
__asm__(".symver older_spawn, posix_spawn@GLIBC_2.2.5");
extern __typeof__(posix_spawn) older_spawn;
#else
// There is only the newer.
#define older_spawn(pid, path, ...) posix_spawn(pid, "/bin/sh", NULL, NULL, (char *[]){"sh", path, NULL}, environ)
#endif

static void start_children(void) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 9, "spawned.dat", O_WRONLY | O_CREAT | O_APPEND, 0644);
    posix_spawn_file_actions_adddup2(&actions, 9, 1);
    pid_t pid;
    char *args[] = {own_path(), "child", NULL}, command[5000];
    CHECK(posix_spawn(&pid, args[0], &actions, NULL, args, environ) == 0 && reap(pid) == 0);
    CHECK(posix_spawnp(NULL, args[0], &actions, NULL, args, (char *[]){NULL}) == 0 && wait(NULL) > 0);
    CHECK(posix_spawn(&pid, "./absent", NULL, NULL, args, environ) == ENOENT);

    snprintf(command, sizeof command, "'%s' child >>system.dat; echo \"it's $0\"; exit 3", args[0]);
    dprintf(1, "system: %d, %d\n", system(command), system(NULL) != 0);
    FILE *pipe = popen("/bin/cat >>popen.dat; kill $$", "w");
    CHECK(pipe && fprintf(pipe, "%50s", "") == 50);
    dprintf(1, "popen: %d\n", pclose(pipe));
}

int main(int argc, char **argv) {
    if (argc > 1) return put(1, 100), 0;
    int script = open("script", O_WRONLY | O_CREAT, 0755);
    CHECK(dprintf(script, "echo hello >script.dat\n") > 0 && close(script) == 0);
    pid_t pid;
    CHECK(posix_spawn(&pid, "./script", NULL, NULL, argv, environ) == ENOEXEC);
    CHECK(older_spawn(&pid, "./script", NULL, NULL, argv, environ) == 0 && reap(pid) == 0);
    start_children();
    clearenv();
    start_children();
    return 0;
}
