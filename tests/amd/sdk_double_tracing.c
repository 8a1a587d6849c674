// The double's tracing services. Work is over by the time that its launch returns.
#include "sdk_double.h"

#define EACH_STARTED(id) for (uint64_t id = 1; id < DOUBLE_CONTEXTS; id++) if (double_contexts[id].is_started)
#define KIND(name) ROCPROFILER_CALLBACK_TRACING_##name
#define BUFFERED(name) ROCPROFILER_BUFFER_TRACING_##name
#define ENTER ROCPROFILER_CALLBACK_PHASE_ENTER
#define EXIT ROCPROFILER_CALLBACK_PHASE_EXIT

// The ids are not the real ones, which a client must not rely on.
static const char *const FUNCTIONS[KIND(LAST)][32] = {
    [KIND(HSA_CORE_API)] = {"hsa_signal_store_screlease", "hsa_signal_wait_scacquire"},
    [KIND(HSA_AMD_EXT_API)] = {"hsa_amd_memory_async_copy", "hsa_amd_memory_pool_allocate", "hsa_amd_memory_pool_free"},
    [KIND(HIP_RUNTIME_API)] = {"hipSetDevice", "hipModuleLoad", "hipModuleGetFunction", "hipMalloc", "hipFree", "hipStreamCreate",
        "hipStreamCreateWithFlags", "hipStreamDestroy", "hipStreamSynchronize", "hipDeviceSynchronize", "hipModuleLaunchKernel",
        "hipMemcpy", "hipMemcpyAsync", "hipMemcpyDtoDAsync", "hipMemsetD32Async", "hipEventCreate", "hipEventRecord",
        "hipEventSynchronize", "hipStreamBeginCapture", "hipStreamEndCapture", "hipGraphInstantiate", "hipGraphLaunch"},
};

static _Atomic uint64_t correlations, dispatches, kernels;
static __thread int depth;
static __thread struct call {
    int kind, operation;
    uint64_t correlation;
    struct { uint64_t size, arguments[21], result[3]; } data;
} calls[8];

rocprofiler_status_t rocprofiler_iterate_callback_tracing_kind_operations(int kind, int (*callback)(int, int, void *), void *data) {
    REQUIRE(kind > 0 && kind < KIND(LAST), KIND_NOT_FOUND);
    for (int operation = 0; FUNCTIONS[kind][operation] && !callback(kind, operation, data);) operation++;
    return OK;
}

rocprofiler_status_t rocprofiler_query_callback_tracing_kind_operation_name(int kind, int operation, const char **name, uint64_t *length) {
    REQUIRE(FUNCTIONS[kind][operation], OPERATION_NOT_FOUND);
    return *length = strlen(*name = FUNCTIONS[kind][operation]), OK;
}

rocprofiler_status_t rocprofiler_configure_callback_tracing_service(rocprofiler_context_id_t id, int kind, const int *operations, size_t count, double_callback function, void *data) {
    struct double_context *context = double_context(id);
    REQUIRE(double_is_configuring(), CONFIGURATION_LOCKED);
    REQUIRE(context, CONTEXT_NOT_FOUND);
    REQUIRE(kind > 0 && kind < KIND(LAST), KIND_NOT_FOUND);
    REQUIRE(!context->callbacks[kind].function, SERVICE_ALREADY_CONFIGURED);
    uint64_t chosen = count ? 0 : -1;
    while (count--) chosen |= 1ul << operations[count];
    return context->callbacks[kind] = (__typeof__(*context->callbacks)){function, data, chosen}, OK;
}

rocprofiler_status_t rocprofiler_configure_buffer_tracing_service(rocprofiler_context_id_t id, rocprofiler_buffer_tracing_kind_t kind,
                                                                  const int *operations, size_t count, rocprofiler_buffer_id_t buffer) {
    REQUIRE(double_is_configuring(), CONFIGURATION_LOCKED);
    REQUIRE(double_context(id), CONTEXT_NOT_FOUND);
    REQUIRE(double_has_buffer(buffer), BUFFER_NOT_FOUND);
    REQUIRE(kind > 0 && kind < BUFFERED(LAST), KIND_NOT_FOUND);
    REQUIRE(!double_context(id)->buffers[kind].handle, SERVICE_ALREADY_CONFIGURED);
    return double_context(id)->buffers[kind] = buffer, OK;
}

rocprofiler_status_t rocprofiler_configure_external_correlation_id_request_service(rocprofiler_context_id_t id,
        const rocprofiler_external_correlation_id_request_kind_t *kinds, size_t count, rocprofiler_external_correlation_id_request_cb_t answer, void *data) {
    struct double_context *context = double_context(id);
    REQUIRE(double_is_configuring(), CONFIGURATION_LOCKED);
    REQUIRE(context, CONTEXT_NOT_FOUND);
    REQUIRE(!context->answer, SERVICE_ALREADY_CONFIGURED);
    while (count--) context->answered_kinds |= 1ul << kinds[count];
    return context->answer = answer, OK;
}

// Work has the id of the innermost call.
static uint64_t innermost(void) { return depth ? calls[depth - 1].correlation : ++correlations; }

rocprofiler_async_correlation_id_t double_correlation(uint64_t id, int kind) {
    rocprofiler_async_correlation_id_t correlation = {innermost()};
    if (double_contexts[id].answered_kinds >> kind & 1)
        double_contexts[id].answer(gettid(), (rocprofiler_context_id_t){id}, kind, 0, correlation.internal, &correlation.external, NULL);
    return correlation;
}

static void tell(int kind, int operation, int phase, void *payload) {
    EACH_STARTED(id) {
        __auto_type service = &double_contexts[id].callbacks[kind];
        rocprofiler_callback_tracing_record_t record = {{id}, gettid(), {innermost()}, kind, operation, phase, payload};
        if (service->operations >> operation & 1) service->function(record, &(rocprofiler_user_data_t){0}, service->data);
    }
}

static void emit(uint64_t context, int kind, const void *record, size_t size) {
    rocprofiler_buffer_id_t buffer = double_contexts[context].buffers[kind];
    if (buffer.handle) double_emit(buffer, ROCPROFILER_BUFFER_CATEGORY_TRACING, kind, record, size);
}

static void enter(const char *function, const void *arguments, size_t size) {
    struct call *call = &calls[depth++];
    *call = (struct call){.correlation = ++correlations, .data.size = sizeof call->data};
    memcpy(call->data.arguments, arguments, size);
    for (int kind = 0; kind < KIND(LAST); kind++)
        for (int operation = 0; FUNCTIONS[kind][operation]; operation++)
            if (!strcmp(FUNCTIONS[kind][operation], function)) call->kind = kind, call->operation = operation;
    tell(call->kind, call->operation, ENTER, &call->data);
}

static int leave(int result) {
    struct call *call = &calls[depth - 1];
    call->data.result[0] = result;
    tell(call->kind, call->operation, EXIT, &call->data);
    return depth--, result;
}

static rocprofiler_agent_id_t agent_of(int gpu) {
    return double_agents[gpu < 0 ? 0 : 1 + gpu + double_setting("SDK_DOUBLE_HIDDEN", 0)].id;
}

static rocprofiler_agent_id_t reported_agent_of(int gpu) {
    return double_fault("no-agent") ? (rocprofiler_agent_id_t){0} : agent_of(double_fault("cpu-agent") ? -1 : gpu);
}

// A code object has one kernel, and the same id.
static uint64_t load(const void *code, size_t size, const char *kernel) {
    uint64_t id = ++kernels, base = 0x7e0000000000;
    char name[256];
    snprintf(name, sizeof name, "%s.kd", kernel);
    uint64_t object[] = {88, id, agent_of(0).handle, 1, (uint64_t) "memory://", base, size, base, 2, (uint64_t)code, size};
    uint64_t symbol[11] = {88, id, id, (uint64_t)name};
    tell(KIND(CODE_OBJECT), ROCPROFILER_CODE_OBJECT_LOAD, ENTER, object);
    if (!double_fault("no-names")) tell(KIND(CODE_OBJECT), ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER, ENTER, symbol);
    return id;
}

static uint64_t work_for_a_while(void) {
    uint64_t start = double_now();
    usleep(200);
    return double_fault("no-times") ? 0 : start;
}

static void scratch(rocprofiler_scratch_memory_operation_t operation, const rocprofiler_kernel_dispatch_info_t *info, uint64_t bytes) {
    struct { uint64_t size; uint32_t kind, operation; rocprofiler_correlation_id_t correlation; uint64_t agent, queue, thread, start, end; uint32_t flags; uint64_t bytes; }
        record = {sizeof record, BUFFERED(SCRATCH_MEMORY), operation, {innermost()}, info->agent_id.handle, info->queue_id.handle, gettid(), .flags = 1, bytes};
    if (info->private_segment_size) EACH_STARTED(id) emit(id, record.kind, &record, sizeof record);
}

static void dispatch(int gpu, uint64_t queue, uint64_t kernel, rocprofiler_dim3_t grid, rocprofiler_dim3_t block, uint32_t shared) {
    rocprofiler_kernel_dispatch_info_t info = {72, agent_of(gpu), {queue}, kernel, ++dispatches, double_setting("SDK_DOUBLE_SCRATCH", 0), shared, block, grid};
    struct { uint64_t size, start, end; rocprofiler_kernel_dispatch_info_t info; } data = {sizeof data, .info = info};
    tell(KIND(KERNEL_DISPATCH), ROCPROFILER_KERNEL_DISPATCH_ENQUEUE, ENTER, &data);
    tell(KIND(KERNEL_DISPATCH), ROCPROFILER_KERNEL_DISPATCH_ENQUEUE, EXIT, &data);
    scratch(ROCPROFILER_SCRATCH_MEMORY_ALLOC, &info, info.private_segment_size * 1024);
    if (double_count_dispatch) double_count_dispatch(&info);
    double_sample_pcs(&info);
    uint64_t start = work_for_a_while();
    scratch(ROCPROFILER_SCRATCH_MEMORY_FREE, &info, 0);
    info.agent_id = reported_agent_of(gpu);
    EACH_STARTED(id) {
        rocprofiler_buffer_tracing_kernel_dispatch_record_t record = {double_fault("short-records") ? 48 : sizeof record, BUFFERED(KERNEL_DISPATCH),
            ROCPROFILER_KERNEL_DISPATCH_COMPLETE, double_correlation(id, ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH), gettid(), start, double_now(), info};
        emit(id, record.kind, &record, sizeof record);
    }
}

static void copy(int gpu, rocprofiler_memory_copy_operation_t direction, size_t bytes) {
    uint64_t start = work_for_a_while();
    EACH_STARTED(id) {
        struct { uint64_t size; uint32_t kind, operation; rocprofiler_async_correlation_id_t correlation; uint64_t thread, start, end; rocprofiler_agent_id_t to, from; uint64_t bytes, addresses[2]; }
            record = {sizeof record, BUFFERED(MEMORY_COPY), direction, double_correlation(id, ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY), gettid(), start, double_now(),
                      reported_agent_of(direction == ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST ? -1 : gpu),
                      reported_agent_of(direction == ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE ? -1 : gpu), bytes};
        emit(id, record.kind, &record, sizeof record);
    }
}

static void memory(int gpu, void *address, size_t bytes) {
    int operation = bytes ? ROCPROFILER_MEMORY_ALLOCATION_ALLOCATE : ROCPROFILER_MEMORY_ALLOCATION_FREE;
    uint64_t data[] = {48, 0, 0, bytes ? agent_of(gpu).handle : 0, bytes ? 0 : (uint64_t)address, bytes};
    tell(KIND(MEMORY_ALLOCATION), operation, ENTER, data);
    data[4] = (uint64_t)address;
    tell(KIND(MEMORY_ALLOCATION), operation, EXIT, data);
}

void double_fill_table(struct double_table *table) { *table = (struct double_table){enter, leave, load, dispatch, copy, memory}; }
