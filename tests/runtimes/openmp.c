// Each OpenMP construct that is recorded, in a function of its own. Prints what they computed.
#include "common.h"
#include <omp.h>

#define SCENE __attribute__((noinline)) static void

static long total;
static void add(long n) { __atomic_add_fetch(&total, n, __ATOMIC_SEQ_CST); }

SCENE relax(int n) {
#pragma omp parallel num_threads(3)
    {
        add(n);
#pragma omp barrier
#pragma omp for schedule(dynamic)
        for (int i = 0; i < n; i++) add(i);
        add(1);
    }
}

SCENE loop(int n) {
#pragma omp parallel for schedule(dynamic, 2) num_threads(2)
    for (int i = 3; i < 40; i += 3) add(i * n);
}

SCENE sections(int n) {
#pragma omp parallel sections num_threads(2)
    {
        add(n);
#pragma omp section
        add(2 * n);
    }
}

SCENE reductions(int n) {
    long sum = 0;
#pragma omp parallel reduction(task, + : sum) num_threads(2)
    {
#pragma omp task in_reduction(+ : sum)
        sum += n;
    }
    add(sum);
}

SCENE inner(int n) {
#pragma omp parallel num_threads(2)
    add(n);
}

SCENE outer(int n) {
#pragma omp parallel num_threads(2)
    inner(n);
}

SCENE spawn(int n) {
    for (int i = 0; i < n; i++) {
#pragma omp task
        add(i), usleep(1000);
    }
#pragma omp taskwait
    add(1);
}

SCENE split(int n) {
#pragma omp taskloop num_tasks(4)
    for (int i = 0; i < n; i++) add(i);
}

SCENE tasks(int n) {
#pragma omp parallel num_threads(2)
#pragma omp single
    spawn(n), split(n);
}

int main(int count, char **words) {
    int n = 9 + count;
    omp_set_max_active_levels(2);
    relax(n), relax(n), loop(n), sections(n), reductions(n), outer(n), tasks(n);
    printf("%ld\n", total);
}
