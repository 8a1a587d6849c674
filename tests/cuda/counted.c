// counted STEP...: a CUDA program for stand_in_counters.c. The step SYMBOL:SIZE launches a kernel.
// build: -pthread
#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wakeline.h>

int cuInit(unsigned flags);
int cuptiSubscribe(void **handle, void (*callback)(), void *user_data);
void stand_in_call(const char *function, unsigned ordinal, const char *symbol, uint64_t work);
void stand_in_destroy_context(unsigned ordinal);
int stand_in_has_counters(unsigned ordinal);

static unsigned device;

static void ignore() {}

static void *launch_many(void *size) {
    for (int i = 0; i < 25; i++) {
        stand_in_call("cuLaunchKernel", device, "many", (uintptr_t)size);
        stand_in_call("cuLaunchKernel", device, "other", 7);
    }
    return NULL;
}

static void launch_on_threads(void) {
    pthread_t threads[4];
    for (uintptr_t i = 0; i < 4; i++) pthread_create(&threads[i], NULL, launch_many, (void *)(100 * (i + 1)));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

static void *block(void *_) { return stand_in_call("cuLaunchKernel", device, "blocking", 1), NULL; }

int main(int count, char **steps) {
    assert(cuInit(0) == 0);
    for (char *step, *size; (step = *++steps);) {
        if ((size = strchr(step, ':'))) *size++ = 0, stand_in_call("cuLaunchKernel", device, step, atol(size));
        else if (!strncmp(step, "device=", 7)) device = atoi(step + 7);
        else if (!strcmp(step, "graph")) stand_in_call("cuGraphLaunch", device, NULL, 5);
        else if (!strcmp(step, "capture")) stand_in_call("cuStreamBeginCapture_v2", device, NULL, 0);
        else if (!strcmp(step, "end-capture")) stand_in_call("cuStreamEndCapture", device, NULL, 0);
        else if (!strcmp(step, "threads")) launch_on_threads();
        else if (!strcmp(step, "block")) pthread_create(&(pthread_t){0}, NULL, block, NULL), usleep(50000);
        else if (!strcmp(step, "destroy")) stand_in_destroy_context(device);
        else if (!strcmp(step, "profile")) assert(cuptiSubscribe(&(void *){0}, ignore, NULL) == 0);
        else if (!strcmp(step, "held")) assert(stand_in_has_counters(device));
        else if (!strcmp(step, "free")) assert(!stand_in_has_counters(device));
        else if (!strcmp(step, "stop")) wakeline_stop();
        else if (!strcmp(step, "start")) wakeline_start();
        else if (!strcmp(step, "nap")) usleep(150000);
        else abort();
    }
}
