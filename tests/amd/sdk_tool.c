// A user's own client of rocprofiler-sdk, which prints how many kernels it saw. With -DFORCE it starts the SDK as it loads.
#include "sdk_double.h"

rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *), rocprofiler_start_context(rocprofiler_context_id_t);

static rocprofiler_buffer_id_t buffer;
static size_t kernels;

static void on_records(rocprofiler_context_id_t context, rocprofiler_buffer_id_t id, rocprofiler_record_header_t **headers, size_t count, void *data, uint64_t dropped) {
    kernels += count;
}

static int initialize(rocprofiler_client_finalize_t finalize, void *data) {
    rocprofiler_context_id_t context = {0};
    FORBID(rocprofiler_create_context(&context) ||
           rocprofiler_create_buffer(context, 4096, 4096, ROCPROFILER_BUFFER_POLICY_LOSSLESS, on_records, NULL, &buffer) ||
           rocprofiler_configure_buffer_tracing_service(context, ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH, NULL, 0, buffer) ||
           rocprofiler_start_context(context));
    return 0;
}

static void finalize(void *data) { rocprofiler_flush_buffer(buffer), printf("the tool saw %zu\n", kernels); }

#ifdef FORCE
#define rocprofiler_configure configure
#endif
rocprofiler_tool_configure_result_t *rocprofiler_configure(uint32_t version, const char *text, uint32_t priority, rocprofiler_client_id_t *id) {
    static rocprofiler_tool_configure_result_t result = {sizeof result, initialize, finalize};
    return &result;
}

#ifdef FORCE
__attribute__((constructor)) static void on_load(void) { rocprofiler_force_configure(configure); }
#endif
