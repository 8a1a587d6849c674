// What the programs in this folder share. Include it first.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(ok) \
    do { \
        if (!(ok)) { \
            dprintf(1, "failed: %s\n", #ok); \
            _exit(1); \
        } \
    } while (0)

static inline int create(const char *path) {
    int fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
    CHECK(fd >= 0);
    return fd;
}

static inline void put(int fd, size_t n) {
    static char zeros[4096];
    CHECK(write(fd, zeros, n) == (ssize_t)n);
}

static inline void append(const char *path, size_t n) {
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
    put(fd, n);
    close(fd);
}

static inline int reap(pid_t pid) {
    int status;
    CHECK(pid > 0 && waitpid(pid, &status, 0) == pid);
    return status;
}

static inline long size_of(const char *path) {
    struct stat st;
    CHECK(stat(path, &st) == 0);
    return st.st_size;
}

static inline char *own_path(void) {
    static char path[4096];
    CHECK(readlink("/proc/self/exe", path, sizeof path - 1) > 0);
    return path;
}
