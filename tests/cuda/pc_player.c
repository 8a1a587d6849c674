// pc_player STEP...: a CUDA program for stand_in_pcs.c, which takes the steps that are not named here.
#define _GNU_SOURCE
#include <assert.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <wakeline.h>

int cuInit(unsigned flags);
int cuptiSubscribe(void **handle, void (*callback)(), void *user_data);
void stand_in_step(const char *verb, const char *argument);

static void ignore() {}

int main(int count, char **steps) {
    assert(cuInit(0) == 0);
    for (char *argument; (argument = *++steps);) {
        char *verb = strsep(&argument, ":");
        if (!strcmp(verb, "on")) wakeline_start();
        else if (!strcmp(verb, "off")) wakeline_stop();
        else if (!strcmp(verb, "pause")) puts("paused"), fflush(stdout), getchar();
        else if (!strcmp(verb, "kill")) raise(SIGKILL);
        else if (!strcmp(verb, "profile")) assert(cuptiSubscribe(&(void *){0}, ignore, NULL) == 0);
        else stand_in_step(verb, argument);
    }
}
