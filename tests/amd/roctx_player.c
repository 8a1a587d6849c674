// Makes the calls that its arguments name, and prints their results. `stop:N` stops the range of step N, from 1.
// A step that begins with `@` is taken by a new thread. After `fork`, the child takes the remaining steps first.
#define _GNU_SOURCE
#include "roctx_calls.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma weak roctxProfilerPause
#pragma weak roctxProfilerResume
#pragma weak roctxNameOsThread
#pragma weak roctracer_start
#pragma weak roctracer_stop

static roctx_range_id_t ids[256];
static int number;

static void *take(void *step) {
    char *word = strchrnul(step, ':');
    if (*word)
        *word++ = 0;
#define ON(name) else if (!strcmp(step, name))
    if (!strcmp(step, "null")) roctxMark(NULL);
    ON("mark") roctxMark(word);
    ON("push") dprintf(1, "%d ", roctxRangePush(word));
    ON("pop") dprintf(1, "%d ", roctxRangePop());
    ON("start") dprintf(1, "%lu ", ids[number] = roctxRangeStart(word));
    ON("stop") roctxRangeStop(ids[atoi(word)]);
    ON("name") dprintf(1, "%d ", roctxNameOsThread(word));
    ON("pause") dprintf(1, "%d ", roctxProfilerPause(*word ? gettid() : 0));
    ON("resume") dprintf(1, "%d ", roctxProfilerResume(*word ? gettid() : 0));
    ON("tracer-start") roctracer_start();
    ON("tracer-stop") roctracer_stop();
    ON("touch") fclose(fopen(word, "w"));
    ON("fork") waitpid(fork() ?: getpid(), NULL, 0);
    else abort();
    return NULL;
}

static void *churn(void *unused) {
    for (int round = 0; round < 5000; round++)
        roctxRangeStop(roctxRangeStart("churn"));
    return NULL;
}

int main(int count, char **steps) {
    pthread_t threads[4];
    for (number = 1; number < count; number++) {
        if (!strcmp(steps[number], "churn")) {
            for (int thread = 0; thread < 4; thread++)
                pthread_create(&threads[thread], NULL, churn, NULL);
            for (int thread = 0; thread < 4; thread++)
                pthread_join(threads[thread], NULL);
        } else if (*steps[number] == '@') {
            pthread_create(threads, NULL, take, steps[number] + 1);
            pthread_join(*threads, NULL);
        } else {
            take(steps[number]);
        }
    }
    dprintf(1, "calls=%d\n", stand_in_calls());
    return 0;
}
