// Writes down what a real CUPTI tells its client, for stand_in_cupti.c to replay. On a GPU:
//
//   nvcc -shared -Xcompiler -fPIC recorder.c -o recorder.so -lcupti
//   nvcc sample.cu -o sample -lcuda
//   RECORDING=cupti13.txt CUDA_INJECTION64_PATH=$PWD/recorder.so ./sample
//
// The lines of a recording:
//
//   version API_VERSION
//   call THREAD DOMAIN ID NAME SITE CORRELATION TIME_NS RESULT PARAMETERS_IN_HEX CONTEXT ANSWER
//   record KERNEL_NAME_OR_DASH BYTES_IN_HEX
//
// ANSWER is the address that an allocation gave, or CUPTI's id of the stream that the call names.
#include <cupti.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BUFFER_BYTES = 1 << 20, PARAMETER_BYTES = 40 };

static FILE *recording;

static uint64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static void write_hex(const uint8_t *bytes, size_t count) {
    while (count--) fprintf(recording, "%02x", *bytes++);
}

static int has_any(const char *name, const char **parts) {
    while (*parts && !strstr(name, *parts)) parts++;
    return *parts != NULL;
}
#define HAS(...) has_any(name, (const char *[]){__VA_ARGS__, NULL})

static uint64_t answer(const char *name, const CUpti_CallbackData *call) {
    void *const *words = call->functionParams;
    uint32_t id = 0;
    if (HAS("cuMemAlloc")) return *(uint64_t *)words[0];
    if (!HAS("cuStreamSynchronize", "cuEventRecord", "cuMemcpyDtoH_v2")) return 0;
    CUstream stream = HAS("Memcpy") ? NULL : words[HAS("Event")];
    if (cuptiGetStreamIdEx(call->context, stream, HAS("_pt"), &id)) abort();
    return id;
}

static void on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *details) {
    static int threads;
    static __thread int thread = -1;
    CUpti_CallbackData call = {.functionParams = ""};
    const char *name = "resource";
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        call.context = ((const CUpti_ResourceData *)details)->context;
        if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) cuptiGetContextId(call.context, &call.contextUid);
    } else if (call = *(const CUpti_CallbackData *)details, cuptiGetCallbackName(domain, id, &name)) {
        return;
    }
    int has_parameters = HAS("Memcpy", "Memset", "Malloc", "Alloc", "Free", "cuMemMap", "cuMemUnmap", "cuMemCreate",
                             "cuEventRecord", "cuEventSync", "cuCtxSynchronize_v2");
    // The rest are noise, but for some that only `--gpu-api all` records.
    if (!has_parameters && !HAS("Launch", "Synchronize", "resource", "GraphInstantiate", "cudaEventRecord",
                                "cuMemRelease", "GetLastError"))
        return;
    int has_returned = call.callbackSite == CUPTI_API_EXIT;
    int result = has_returned ? *(int *)call.functionReturnValue : 0;
    uint64_t found = has_returned && !result ? answer(name, &call) : 0;
    flockfile(recording);
    if (thread < 0) thread = threads++;
    fprintf(recording, "call %d %d %u %s %d %u %lu %d ", thread, domain, id, name, call.callbackSite,
            call.correlationId, monotonic_ns(), result);
    write_hex(has_parameters ? call.functionParams : "", has_parameters ? PARAMETER_BYTES : 1);
    fprintf(recording, " %u %lu\n", call.contextUid, found);
    funlockfile(recording);
}

static void lend_buffer(uint8_t **buffer, size_t *bytes, size_t *max_records) {
    *buffer = calloc(1, *bytes = BUFFER_BYTES);
    *max_records = 0;
}

static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes, size_t filled) {
    CUpti_Activity *next = NULL;
    int more = cuptiActivityGetNextRecord(buffer, filled, &next) == CUPTI_SUCCESS;
    flockfile(recording);
    while (more) {
        uint8_t *start = (uint8_t *)next;
        int is_kernel = next->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
        fprintf(recording, "record %s ", is_kernel ? ((CUpti_ActivityKernel9 *)next)->name : "-");
        more = cuptiActivityGetNextRecord(buffer, filled, &next) == CUPTI_SUCCESS;
        write_hex(start, (more ? (uint8_t *)next : buffer + filled) - start);
        fputc('\n', recording);
    }
    funlockfile(recording);
    free(buffer);
}

static void finish(void) { cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED); }

int InitializeInjection(void) {
    CUpti_SubscriberHandle subscriber;
    uint32_t version;
    if (!(recording = fopen(getenv("RECORDING"), "w")) || cuptiGetVersion(&version) ||
        cuptiSubscribe(&subscriber, on_call, NULL) || cuptiActivityRegisterTimestampCallback(monotonic_ns) ||
        cuptiActivityRegisterCallbacks(lend_buffer, take_buffer) ||
        cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API) ||
        cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API) ||
        cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) ||
        cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY) || cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY2) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET))
        abort();
    fprintf(recording, "version %u\n", version);
    atexit(finish);
    return 1;
}
