// Acts as rocprofiler-register: where it sees a tool, it hands each table to the SDK, and aborts if there is none.
#include "sdk_double.h"
#include <dlfcn.h>

int rocprofiler_register_library_api_table(const char *name, void *import, uint32_t version, void **tables, uint64_t count, uint64_t *id) {
    const char *named = getenv("ROCPROFILER_REGISTER_LIBRARY");
    bool is_forced = double_setting("ROCPROFILER_REGISTER_FORCE_LOAD", named || getenv("ROCP_TOOL_LIBRARIES"));
    if (!is_forced && !dlsym(RTLD_DEFAULT, "rocprofiler_configure")) return 1;
    void *sdk = dlopen(named ? named : "librocprofiler-sdk.so.1", RTLD_LAZY | RTLD_NOLOAD);
    sdk = sdk ? sdk : dlopen(named ? named : "librocprofiler-sdk.so.1", RTLD_LAZY | RTLD_GLOBAL);
    FORBID(!sdk);
    return ((int (*)(const char *, uint64_t, uint64_t, void **, uint64_t))dlsym(sdk, "rocprofiler_set_api_table"))(name, version, 0, tables, count);
}
