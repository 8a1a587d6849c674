// conda-forge builds HIP and HSA without rocprofiler-register. Linked before them, this adds what AMD's builds do as they start.
#include "sdk_double.h"
#include <dlfcn.h>

int hsa_init(void) {
    static struct double_table table;
    rocprofiler_register_library_api_table("hip", NULL, 0, (void *[]){&table}, 1, NULL);
    bool is_taken = !rocprofiler_register_library_api_table("hsa", NULL, 0, (void *[]){&table}, 1, NULL);
    if (is_taken && !double_setting("HSA_TOOLS_ROCPROFILER_V1_TOOLS", 0)) unsetenv("HSA_TOOLS_LIB");
    return ((int (*)(void))dlsym(dlopen("libhsa-runtime64.so.1", RTLD_LAZY), "hsa_init"))();
}
