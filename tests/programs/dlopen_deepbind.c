// Loads a plug-in with RTLD_DEEPBIND, so that its calls bind straight to the C library.
// The plug-in, a copy of libz.so.1, writes a file.
// build: -ldl
// expect: deep.dat write 1500
// expect: host.dat write 100
#include "common.h"
#include <dlfcn.h>
#include <link.h>

// Makes a private copy of the system's zlib to serve as the plug-in.
static void install_plugin(const char *path) {
    void *zlib = dlopen("libz.so.1", RTLD_LAZY);
    struct link_map *map;
    CHECK(zlib && dlinfo(zlib, RTLD_DI_LINKMAP, &map) == 0);
    int from = open(map->l_name, O_RDONLY), to = create(path);
    char buf[4096];
    for (ssize_t n; (n = read(from, buf, sizeof buf)) > 0;) CHECK(write(to, buf, n) == n);
    CHECK(close(from) == 0 && close(to) == 0 && dlclose(zlib) == 0);
}

// Mode "T" stores the bytes as they are, so the size does not depend on the zlib version.
static void append_with(void *plugin, const char *path) {
    CHECK(plugin);
    void *(*gzopen)(const char *, const char *) = dlsym(plugin, "gzopen");
    int (*gzwrite)(void *, const void *, unsigned) = dlsym(plugin, "gzwrite");
    int (*gzclose)(void *) = dlsym(plugin, "gzclose");
    static char data[500];
    void *file = gzopen(path, "aT");
    CHECK(file && gzwrite(file, data, sizeof data) == sizeof data && gzclose(file) == 0);
    CHECK(dlclose(plugin) == 0);
}

int main(void) {
    install_plugin("libstore.so");
    for (int i = 0; i < 3; i++) append_with(dlopen("./libstore.so", RTLD_NOW | RTLD_DEEPBIND), "deep.dat");
    put(create("host.dat"), 100);
    printf("%ld bytes\n", size_of("deep.dat"));
    return 0;
}
