// For programs that must act only once another thread or process is really waiting.
#pragma once
#include "common.h"
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#define NAMED __attribute__((noipa))
// Keeps the last call of a function from becoming a jump, which would hide its site.
#define NO_TAIL_CALL __asm__ volatile("")

static inline void until_asleep(pid_t tid) {
    char path[64], text[512];
    snprintf(path, sizeof path, "/proc/%d/stat", tid);
    for (;; sched_yield()) {
        int fd = open(path, O_RDONLY);
        ssize_t length = read(fd, text, sizeof text - 1);
        CHECK(length > 0 && close(fd) == 0);
        text[length] = 0;
        if (strrchr(text, ')')[2] == 'S') return;
    }
}

struct task {
    void (*work)(void);
    volatile pid_t tid;
    pthread_t thread;
};

static inline void *run_task(void *argument) {
    struct task *task = (struct task *)argument;
    task->tid = syscall(SYS_gettid);
    task->work();
    return NULL;
}

static inline struct task *launch(void (*work)(void)) {
    struct task *task = (struct task *)calloc(1, sizeof *task);
    task->work = work;
    CHECK(pthread_create(&task->thread, NULL, run_task, task) == 0);
    while (!task->tid) sched_yield();
    return task;
}

// Starts `work` in a thread, and returns when that has blocked.
static inline struct task *blocked(void (*work)(void)) {
    struct task *task = launch(work);
    until_asleep(task->tid);
    return task;
}

static inline void finish(struct task *task) {
    CHECK(pthread_join(task->thread, NULL) == 0);
    free(task);
}

// A thread that locks often has its locks take a shorter way, on which their time is not noted.
static inline void lock_often(void) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    for (int i = 0; i < 1000; i++) pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
}

static inline struct timespec *in_an_hour(clockid_t clock) {
    static __thread struct timespec time;
    clock_gettime(clock, &time);
    time.tv_sec += 3600;
    return &time;
}

static inline void *shared_page(void) {
    return mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}
