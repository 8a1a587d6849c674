// Preloaded before the stand-in driver, it leaves the first GPU's device file out, as a container does.
// build: -shared -fPIC
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

int open(const char *path, int flags, int mode) {
    if (!strcmp(path, "/dev/dri/renderD128"))
        return errno = ENOENT, -1;
    return ((int (*)(const char *, int, int))dlsym(RTLD_NEXT, "open"))(path, flags, mode);
}

int open64(const char *path, int flags, int mode) __attribute__((alias("open")));
