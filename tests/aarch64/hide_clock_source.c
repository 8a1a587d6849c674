// The emulator's cycle counter is not this machine's. An executable that cannot read the kernel's
// clock source has both sides use the monotonic clock.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return openat(AT_FDCWD, strstr(path, "current_clocksource") ? "/dev/null" : path, flags, mode);
}
