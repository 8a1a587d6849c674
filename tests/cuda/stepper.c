// stepper STEPS [ENDING]: replays the recording once a step, in regions, and has another thread flush CUPTI.
// build: -pthread
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wakeline.h>

enum { STEPS_A_FLUSH = 200 };

int cuInit(unsigned flags);

static void *cupti;
static pthread_barrier_t turn;

static void *flush_in_turn(void *unused) {
    for (;;) {
        pthread_barrier_wait(&turn);
        ((int (*)(unsigned))dlsym(cupti, "cuptiActivityFlushAll"))(0);
        pthread_barrier_wait(&turn);
    }
}

int main(int count, char **words) {
    const char *ending = count > 2 ? words[2] : "";
    int steps = atoi(words[1]);
    assert(cuInit(0) == 0);
    cupti = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);
    void (*replay)(const char *twist) = dlsym(cupti, "stand_in_replay");
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&(pthread_t){0}, NULL, flush_in_turn, NULL);

    wakeline_begin("job");
    for (int step = 0; step < steps; step++) {
        char name[32];
        sprintf(name, "step %d", step);
        if (step % 2) wakeline_begin(name);
        replay("");
        if (step % 2) wakeline_end();
        if (step % STEPS_A_FLUSH == STEPS_A_FLUSH - 1 || step == steps - 1)
            pthread_barrier_wait(&turn), pthread_barrier_wait(&turn);
        if (step == steps / 4 && !strcmp(ending, "orphan")) kill(getppid(), SIGKILL);
    }
    wakeline_end();

    if (!strcmp(ending, "fail")) return 3;
    if (!*ending || !strcmp(ending, "orphan")) return 0;
    // CUPTI never gives the work of these.
    replay("steal"), replay("steal");
    if (!strcmp(ending, "_exit")) _exit(0);
    if (!strcmp(ending, "exec")) execlp("true", "true", NULL);
    raise(SIGKILL);
}
