// Threads are cancelled in each kind of wait, and in a sem_wait that need not wait.
// build: -pthread -fexceptions
// expect: cleanup.dat write 5
#include "waiting.h"
#include <poll.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t empty, full;
static void (*waits)(void);

static void on_condition(void) {
    pthread_mutex_lock(&mutex);
    for (;;) pthread_cond_wait(&condition, &mutex);
}
static void on_semaphore(void) { sem_wait(&empty); }
static void on_poll(void) { poll(NULL, 0, -1); }
static void on_clock(void) { sleep(3600); }

static void already_cancelled(void) {
    pthread_cancel(pthread_self());
    sem_wait(&full);
}

static void clean_up(void *unused) {
    if (waits == on_condition) CHECK(pthread_mutex_unlock(&mutex) == 0);
    append("cleanup.dat", 1);
}

static void guarded(void) {
    pthread_cleanup_push(clean_up, NULL);
    waits();
    pthread_cleanup_pop(0);
}

int main(void) {
    void (*all[])(void) = {on_condition, on_semaphore, on_poll, on_clock};
    CHECK(sem_init(&empty, 0, 0) == 0 && sem_init(&full, 0, 1) == 0);
    for (int i = 0; i < 4; i++) {
        waits = all[i];
        struct task *task = blocked(guarded);
        CHECK(pthread_cancel(task->thread) == 0);
        finish(task);
    }
    waits = already_cancelled;
    finish(launch(guarded));
    CHECK(sem_trywait(&full) == 0 && pthread_cond_destroy(&condition) == 0);
    return 0;
}
