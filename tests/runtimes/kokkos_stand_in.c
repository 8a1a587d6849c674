// Finds and calls a tool the way Kokkos 4 does, or with -DOLD as Kokkos 3.4 does.
#include "common.h"
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct { char name[64]; } Space;

static void *tool;

#define EVENT(name, types, ...) \
    do { \
        void(*callback) types = tool ? dlsym(tool, "kokkosp_" name) : NULL; \
        if (callback) callback(__VA_ARGS__); \
    } while (0)

#define KERNEL(kind, label) \
    do { \
        uint64_t id = 0; \
        EVENT("begin_" kind, (const char *, uint32_t, uint64_t *), label, 0, &id); \
        append(label, 1); \
        EVENT("end_" kind, (uint64_t), id); \
    } while (0)

static void initialize(void) {
#ifdef OLD
    CHECK(!getenv("KOKKOS_NUMA"));
    const char *library = getenv("KOKKOS_PROFILE_LIBRARY");
#else
    const char *older = getenv("KOKKOS_PROFILE_LIBRARY"), *library = getenv("KOKKOS_TOOLS_LIBS");
    if (older) puts("deprecated");
    CHECK(!older || !library);
    library = library ? library : older;
#endif
    if (library) CHECK((tool = dlopen(library, RTLD_NOW | RTLD_GLOBAL)));
    bool settings[256] = {tool != NULL};
    EVENT("request_tool_settings", (uint32_t, bool *), 1, settings);
    if (settings[0]) puts("fenced");
}

int main(void) {
    initialize();
    uint32_t section = 0;
    EVENT("create_profile_section", (const char *, uint32_t *), "setup", &section);
    EVENT("start_profile_section", (uint32_t), section);
    KERNEL("parallel_for", "fill");
    EVENT("stop_profile_section", (uint32_t), section);
    EVENT("destroy_profile_section", (uint32_t), section);

    EVENT("push_profile_region", (const char *), "solve");
    KERNEL("parallel_reduce", "norm");
    KERNEL("parallel_scan", "offsets");
    KERNEL("fence", "settle");
    Space host = {"Host"};
    EVENT("begin_deep_copy", (Space, const char *, void *, Space, const char *, void *, uint64_t),
          host, "to", NULL, host, "from", NULL, 5000000000);
    EVENT("end_deep_copy", (void));
    EVENT("pop_profile_region", (void));
    EVENT("profile_event", (const char *), "done");
}
