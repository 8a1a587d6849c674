// nvtx_scenes SCENE [LIBRARY]. Built as a library, this file is a second copy of NVTX for the first to load.
#include <assert.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wakeline.h>

static int push_in(const char *domain, const char *name) {
    nvtxDomainHandle_t handle = nvtxDomainCreateA(domain);
    nvtxEventAttributes_t event = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(handle, name);
    return nvtxDomainRangePushEx(handle, &event);
}

void push_from_library(void) { assert(nvtxRangePushA("library") == 1 && push_in("shared", "library's") == 1); }

static void two_copies(const char *path) {
    nvtxRangePushA("program");
    push_in("shared", "program's");
    void *library = dlopen(path, RTLD_NOW);
    ((void (*)(void))dlsym(library, "push_from_library"))();
    dlclose(library);
    for (int depth = 1; depth >= 0; depth--)
        assert(nvtxRangePop() == depth && nvtxDomainRangePop(nvtxDomainCreateA("shared")) == depth);
}

static void gate(void) {
    nvtxRangePushA("begun open");
    nvtxRangeId_t open = nvtxRangeStartA("started open");
    wakeline_stop();
    nvtxMarkA("shut");
    nvtxRangePop();
    nvtxRangeEnd(open);
    assert(nvtxRangePushA("begun shut") == 0);
    nvtxRangeId_t shut = nvtxRangeStartA("started shut");
    wakeline_start();
    assert(nvtxRangePushA("inside") == 1 && nvtxRangePop() == 1 && nvtxRangePop() == 0);
    nvtxRangeEnd(shut);
}

static void *register_names(void *unused) {
    for (char name[16], n = 0;; n++) {
        sprintf(name, "%d", n);
        nvtxDomainRegisterStringA(nvtxDomainCreateA(name), name);
    }
    return NULL;
}

static void forks(void) {
    nvtxRangePushA("parent");
    nvtxRangeId_t range = nvtxRangeStartA("parent's range");
    pthread_create(&(pthread_t){0}, NULL, register_names, NULL);
    for (int status, child = 0; child < 20; child++) {
        if (!fork()) {
            assert(nvtxRangePushA("child") == 1 && nvtxRangePop() == 1 && nvtxRangePop() == 0);
            assert(push_in("new", "child's") == 0 && nvtxDomainRangePop(nvtxDomainCreateA("new")) == 0);
            nvtxRangeEnd(range);
            _exit(0);
        }
        assert(wait(&status) > 0 && status == 0);
    }
    nvtxRangeEnd(range);
    nvtxRangePop();
}

int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "two_copies")) two_copies(arguments[2]);
    if (!strcmp(arguments[1], "gate")) gate();
    if (!strcmp(arguments[1], "forks")) forks();
    if (!strcmp(arguments[1], "killed")) nvtxRangePushA("cut short"), raise(SIGKILL);
    if (!strcmp(arguments[1], "untracked")) assert(nvtxRangePushA("unseen") == NVTX_NO_PUSH_POP_TRACKING);
}
