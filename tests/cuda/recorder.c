// Writes down what a real CUPTI tells its client, for stand_in_cupti.c to replay. On a GPU:
//
//   nvcc -shared -Xcompiler -fPIC recorder.c -o recorder.so -lcupti
//   nvcc sample.cu -o sample -lcuda
//   RECORDING=cupti13.txt CUDA_INJECTION64_PATH=$PWD/recorder.so ./sample
//
// The lines of a recording:
//
//   version API_VERSION
//   call THREAD DOMAIN ID NAME SITE CORRELATION TIME_NS RESULT PARAMETERS_IN_HEX
//   record KERNEL_NAME_OR_DASH BYTES_IN_HEX
#include <cupti.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BUFFER_BYTES = 1 << 20, PARAMETER_BYTES = 40 };

static FILE *recording;

static uint64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static void end_line_with(const uint8_t *bytes, size_t count) {
    while (count--) fprintf(recording, "%02x", *bytes++);
    fputc('\n', recording);
}

static void on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *details) {
    static int threads;
    static __thread int thread = -1;
    const CUpti_CallbackData *call = details;
    const char *name;
    if (cuptiGetCallbackName(domain, id, &name)) return;
    int has_size = strstr(name, "Memcpy") || strstr(name, "Memset");
    // The rest are noise, but for two that Wakeline must be seen to leave out.
    if (!has_size && !strstr(name, "Launch") && !strstr(name, "Synchronize") && !strstr(name, "cudaMalloc") &&
        !strstr(name, "cudaGraphInstantiate"))
        return;
    int result = call->callbackSite == CUPTI_API_EXIT ? *(int *)call->functionReturnValue : 0;
    flockfile(recording);
    if (thread < 0) thread = threads++;
    fprintf(recording, "call %d %d %u %s %d %u %lu %d ", thread, domain, id, name, call->callbackSite,
            call->correlationId, monotonic_ns(), result);
    end_line_with(has_size ? call->functionParams : "", has_size ? PARAMETER_BYTES : 1);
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
        end_line_with(start, (more ? (uint8_t *)next : buffer + filled) - start);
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
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY) || cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY2) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET))
        abort();
    fprintf(recording, "version %u\n", version);
    atexit(finish);
    return 1;
}
