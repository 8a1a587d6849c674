// Plays the scene that its argument names, and prints the sum of the calls' results.
// build: -pthread
#include "omnitrace_user.h"
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int results;
#define PUSH(name) (results += USER(push_region)(name))
#define POP(name) (results += USER(pop_region)(name))
#define PROGRESS(name) (results += USER(progress)(name))

static void values(void) {
    size_t size = 1;
    int64_t i64 = INT64_MIN;
    uint64_t u64 = UINT64_MAX;
    double f64 = 0.1, unknown = NAN;
    int32_t i32 = -32;
    uint32_t u32 = UINT32_MAX;
    float f32 = 0.5f;
    int16_t i16 = -16;
    uint16_t u16 = UINT16_MAX;
    annotation list[] = {
        {"text", STRING, "a \"b\"\n"}, {"size", SIZE_T, &size}, {"i64", INT64, &i64},
        {"u64", UINT64, &u64},         {"f64", FLOAT64, &f64},  {"pointer", VOID_P, (void *)0x10},
        {"i32", INT32, &i32},          {"u32", UINT32, &u32},   {"f32", FLOAT32, &f32},
        {"i16", INT16, &i16},          {"u16", UINT16, &u16},   {"nan", FLOAT64, &unknown},
        {NULL, INT32, &i32},           {"none", NONE, &i32},    {"null", STRING, NULL},
        {"stale", INT32, (void *)8},
    };
    annotation later[] = {{"size", INT32, &i32}, {"added", STRING, "at the end"}};
    PUSH("outer");
    results += USER(push_annotated_region)("inner", list, sizeof list / sizeof *list);
    results += USER(annotated_progress)("point", list + 1, 1);
    results += USER(pop_annotated_region)("inner", later, 2);
    results += USER(stop_thread_trace)();
    PROGRESS("plain");
    results += USER(start_thread_trace)();
    POP("never begun");
    POP("outer");
    PUSH("left open");
}

static void gate(void) {
    PUSH("twice");
    results += USER(stop_trace)();
    PUSH("twice");
    PROGRESS("unseen");
    results += USER(start_trace)();
    POP("twice");
    PROGRESS("seen");
    POP("twice");
}

static void *hold(void *unused) {
    PUSH("chosen");
    PROGRESS("in a thread");
    return unused;
}

static void chosen(void) {
    pthread_t thread;
    PROGRESS("before");
    PUSH("other");
    PUSH("chosen");
    POP("other");
    PROGRESS("inside");
    POP("chosen");
    pthread_create(&thread, NULL, hold, NULL);
    pthread_join(thread, NULL);
    PROGRESS("after");
}

static void forked(void) {
    PUSH("parent");
    if (fork() == 0) {
        PUSH("child");
        POP("parent");
        _exit(0);
    }
    wait(NULL);
    POP("parent");
}

static void deep(void) {
    for (int depth = 0; depth < 5000; depth++) PUSH("again");
    for (int depth = 1; depth < 5000; depth++) POP("again");
}

int main(int count, char **words) {
#define SCENE(name) if (strcmp(words[1], #name) == 0) name()
    SCENE(values);
    SCENE(gate);
    SCENE(chosen);
    SCENE(forked);
    SCENE(deep);
    printf("%d\n", results);
}
