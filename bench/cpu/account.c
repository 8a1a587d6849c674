/* account FILE [NAME=VALUE]... COMMAND...
 * Runs COMMAND, waits for all its descendants, and writes their CPU time and the largest one's
 * peak memory to FILE. This is not done from Python because a child's peak starts at the size of
 * the process that forked it. */
#include "bench.h"
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

static long long ns(struct timeval t) { return t.tv_sec * 1000000000ll + t.tv_usec * 1000ll; }

int main(int argc, char **argv) {
    if (argc < 3) return fputs("usage: account FILE [NAME=VALUE]... COMMAND...\n", stderr), 2;
    /* A collector that detaches is still part of the job. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1)) die("prctl");
    pid_t command = fork();
    if (command < 0) die("fork");
    if (command == 0) {
        char **word = argv + 2;
        while (word[1] && **word != '/' && strchr(*word, '=')) putenv(*word++);
        execvp(*word, word);
        die(*word);
    }
    int status, outcome = 0;
    for (pid_t ended; (ended = wait(&status)) > 0;)
        if (ended == command) outcome = status;

    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    FILE *file = fopen(argv[1], "w");
    if (!file) die(argv[1]);
    fprintf(file, "{\"cpu_ns\":%lld,\"peak_kib\":%ld}\n", ns(used.ru_utime) + ns(used.ru_stime), used.ru_maxrss);
    if (fclose(file)) die(argv[1]);
    return WIFEXITED(outcome) ? WEXITSTATUS(outcome) : 128 + WTERMSIG(outcome);
}
