// Cancels threads blocked in read and in pthread_cond_wait, and ends another with
// pthread_exit. Destructors on each unwound stack write a record.
// build: -pthread
// expect: unwound.dat write 300
// expect: main.dat write 50
#include "common.h"
#include <atomic>
#include <pthread.h>

static int log_fd, ends[2];
static std::atomic<int> started, destroyed;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

struct Record {
    Record() { started++; }
    ~Record() {
        put(log_fd, 100);
        destroyed++;
    }
};

struct Lock {
    Lock() { pthread_mutex_lock(&mutex); }
    ~Lock() { pthread_mutex_unlock(&mutex); }
};

static void *in_read(void *) {
    Record record;
    char byte;
    return reinterpret_cast<void *>(read(ends[0], &byte, 1));
}

static void *in_wait(void *) {
    Record record;
    Lock lock;
    for (;;) pthread_cond_wait(&never, &mutex);
}

static void *exits(void *) {
    Record record;
    pthread_exit(&log_fd);
}

int main() {
    log_fd = create("unwound.dat");
    CHECK(pipe(ends) == 0);
    void *(*bodies[])(void *) = {in_read, in_wait, exits};
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        void *result;
        CHECK(pthread_create(&thread, nullptr, bodies[i], nullptr) == 0);
        while (started <= i) usleep(1000);
        usleep(30000);
        if (i < 2) CHECK(pthread_cancel(thread) == 0);
        CHECK(pthread_join(thread, &result) == 0);
        printf("cancelled %d, own value %d, destructors %d\n", result == PTHREAD_CANCELED, result == &log_fd, destroyed.load());
    }
    put(create("main.dat"), 50);
    return 0;
}
