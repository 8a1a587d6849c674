// Work whose counts are known: fresh pages, and CPU time.
#pragma once
#include "burn.h"
#include <pthread.h>
#include <sys/mman.h>
#include <wakeline.h>

FRAME static void touch(long pages) {
    char *memory = mmap(NULL, pages << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    madvise(memory, pages << 12, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++)
        memory[page << 12] = 1;
    munmap(memory, pages << 12);
}

static inline void *toucher(void *pages) { return touch((long)pages), NULL; }

static inline void in_thread(long pages) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, toucher, (void *)pages) == 0 && pthread_join(thread, NULL) == 0);
}
