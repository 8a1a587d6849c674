/* Two threads are bound to one CPU.
 * build: -pthread -D_GNU_SOURCE
 * cpus: 2
 * finds: cpu_starvation integrate */
#include "work.h"
#include <sched.h>

static void *integrate(void *unused) {
    COMPUTE(300);
    return unused;
}

int main(int argc, char **argv) {
    read_switch(argc, argv);
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    pthread_t threads[2];
    for (int i = 0, cpu = -1; i < 2; i++) {
        while ((is_fixed || cpu < 0) && !CPU_ISSET(++cpu, &allowed)) {}
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setaffinity_np(&attributes, sizeof one, &one);
        pthread_create(&threads[i], &attributes, integrate, NULL);
    }
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}
