// The floor on an NVIDIA GPU: asks CUPTI for work and for the calls that launch and await it, and keeps nothing.
// Load it through CUDA_INJECTION64_PATH. At exit it prints how many records it was given.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cupti.h>
#include <initializer_list>

static std::atomic<long> records;

static void lend(uint8_t **buffer, size_t *size, size_t *most_records) {
    *size = 4 << 20, *most_records = 0, *buffer = (uint8_t *)malloc(*size);
}

static void take_back(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t used) {
    for (CUpti_Activity *record = nullptr; cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) records++;
    free(buffer);
}

static bool is_wanted(CUpti_CallbackDomain domain, uint32_t id) {
    const char *name = "";
    cuptiGetCallbackName(domain, id, &name);
    return name && (strstr(name, "Launch") || strstr(name, "Memcpy") || strstr(name, "Memset") || strstr(name, "Synchronize"));
}

extern "C" int InitializeInjection() {
    cuptiActivityRegisterCallbacks(lend, take_back);
    for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET})
        cuptiActivityEnable(kind);
    for (uint32_t id = 1; id < CUPTI_RUNTIME_TRACE_CBID_SIZE; id++)
        if (is_wanted(CUPTI_CB_DOMAIN_RUNTIME_API, id)) cuptiActivityEnableRuntimeApi(id, 1);
    atexit([] {
        cuptiActivityFlushAll(1);
        printf("{\"records\": %ld}\n", records.load());
    });
    return 1;
}
