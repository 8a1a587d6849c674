// Opens and writes files from a thread with the smallest allowed stack and from a
// coroutine with 8 KiB of stack above a guard page.
// build: -pthread -Wl,-z,now
// expect: thread.dat write 1000
// expect: coroutine.dat write 1000
#include "common.h"
#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

static void fill(const char *path) {
    int fd = create(path);
    for (int i = 0; i < 10; i++) put(fd, 100);
    close(fd);
}

static void *thread_body(void *arg) {
    fill("thread.dat");
    return arg;
}

static void coroutine_body(void) { fill("coroutine.dat"); }

int main(void) {
    pthread_attr_t attr;
    pthread_t thread;
    CHECK(pthread_attr_init(&attr) == 0 && pthread_attr_setstacksize(&attr, PTHREAD_STACK_MIN) == 0);
    CHECK(pthread_create(&thread, &attr, thread_body, NULL) == 0 && pthread_join(thread, NULL) == 0);
    dprintf(1, "thread done\n");

    size_t guard = 65536, size = 8192;
    char *area = mmap(NULL, guard + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(area != MAP_FAILED && mprotect(area, guard, PROT_NONE) == 0);
    static ucontext_t caller, coroutine;
    CHECK(getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){.ss_sp = area + guard, .ss_size = size};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, coroutine_body, 0);
    CHECK(swapcontext(&caller, &coroutine) == 0);
    dprintf(1, "coroutine done\n");
    return 0;
}
