/* LD_PRELOAD shim: the floor for each pread and pwrite. */
#include "floor.h"
#include <dlfcn.h>
#define WRAP(name, buf_t)                                      \
    ssize_t name(int fd, buf_t buf, size_t len, off_t off) {   \
        static __typeof__(name) *real;                         \
        if (!real) real = dlsym(RTLD_NEXT, #name);             \
        uint64_t start = floor_ticks();                        \
        ssize_t ret = real(fd, buf, len, off);                 \
        floor_store(start, off, ret);                          \
        return ret;                                            \
    }
WRAP(pread, void *)
WRAP(pwrite, const void *)
