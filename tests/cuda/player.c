// player STEP...: a CUDA program for the stand-ins. With -DHAS_PROFILER it links CUPTI, as PyTorch does.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wakeline.h>

int cuInit(unsigned flags);
int cuptiSubscribe(void **handle, void (*callback)(), void *user_data);

static void *from_cupti(const char *name) {
    void *cupti = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);
    return dlsym(cupti ? cupti : dlopen("libcupti.so.12", RTLD_LAZY | RTLD_NOLOAD), name);
}

static void replay(const char *twist) { ((void (*)(const char *))from_cupti("stand_in_replay"))(twist); }

static void print_cupti_path(void) {
    Dl_info library;
    dladdr(from_cupti("stand_in_replay"), &library);
    puts(library.dli_fname);
}

static void fork_and_call(void) {
    int status;
    if (!fork()) replay(""), exit(0);
    assert(wait(&status) > 0 && status == 0);
}

// The signal kills the process if any other thread has it unblocked.
static void take_signal_on_this_thread(void) {
    sigset_t signals;
    int taken;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigset_t before;
    sigprocmask(SIG_BLOCK, &signals, &before);
    assert(!sigismember(&before, SIGUSR1));
    kill(getpid(), SIGUSR1);
    usleep(200000);
    sigwait(&signals, &taken);
}

#ifdef HAS_PROFILER
static void ignore() {}
#endif

int main(int count, char **steps) {
    for (char *step; (step = *++steps);) {
        if (!strcmp(step, "init")) assert(cuInit(0) == 0);
        else if (!strcmp(step, "replay")) replay("");
        else if (!strncmp(step, "replay:", 7)) replay(step + 7);
        else if (!strncmp(step, "load:", 5)) assert(dlopen(step + 5, RTLD_LAZY));
        else if (!strcmp(step, "which")) print_cupti_path();
        else if (!strcmp(step, "unused")) assert(((int (*)(void))from_cupti("stand_in_is_unused"))());
        else if (!strcmp(step, "finish")) ((void (*)(void))from_cupti("stand_in_finish_long_kernel"))();
        else if (!strcmp(step, "stop")) wakeline_stop();
        else if (!strcmp(step, "start")) wakeline_start();
        else if (!strcmp(step, "fork")) fork_and_call();
        else if (!strcmp(step, "signal")) take_signal_on_this_thread();
        else if (!strcmp(step, "sleep")) sleep(1);
        else if (!strcmp(step, "kill")) raise(SIGKILL);
#ifdef HAS_PROFILER
        else if (!strcmp(step, "profile")) assert(cuptiSubscribe(&(void *){0}, ignore, NULL) == 0);
#endif
        else abort();
    }
}
