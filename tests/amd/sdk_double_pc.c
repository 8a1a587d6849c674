// The double's PC sampling. Each kernel gets four samples at the offset SDK_DOUBLE_PC, of which one has issued.
#include "sdk_double.h"

struct configuration { uint64_t size; uint32_t method, unit; size_t least, most; uint64_t flags; };
struct host_trap { uint64_t size, hardware, code, offset, lanes, time, dispatch, correlation[2]; uint32_t group[3], wave; };
struct stochastic {
    uint64_t size;
    uint8_t flags, wave, has_issued : 1, type : 5;
    uint64_t hardware, code, offset, lanes;
    uint32_t group[3], waves;
    uint64_t time, dispatch, correlation[2];
    uint32_t reason : 4, arbiter : 28, memory;
};
enum { HOST_TRAP = ROCPROFILER_PC_SAMPLING_METHOD_HOST_TRAP, STOCHASTIC = ROCPROFILER_PC_SAMPLING_METHOD_STOCHASTIC, WAITCNT = 3 };

static struct configuration offers[] = {
    {sizeof *offers, HOST_TRAP, ROCPROFILER_PC_SAMPLING_UNIT_TIME, 1, -1},
    {sizeof *offers, STOCHASTIC, ROCPROFILER_PC_SAMPLING_UNIT_CYCLES, 256, 1ul << 31, 1},
};
static struct { struct double_context *context; rocprofiler_buffer_id_t buffer; int method; } sessions[1 + DOUBLE_GPUS];

static size_t offer_count(void) { return double_fault("no-sampler") ? 0 : double_fault("host-trap") ? 1 : 2; }

rocprofiler_status_t rocprofiler_query_pc_sampling_agent_configurations(rocprofiler_agent_id_t agent, rocprofiler_status_t (*callback)(const void *, size_t, void *), void *data) {
    REQUIRE(double_setting("ROCPROFILER_PC_SAMPLING_BETA_ENABLED", 0), NOT_IMPLEMENTED);
    REQUIRE(double_agent(agent), AGENT_NOT_FOUND);
    REQUIRE(!double_fault("old-driver"), INCOMPATIBLE_KERNEL);
    return callback(offers, offer_count(), data);
}

rocprofiler_status_t rocprofiler_configure_pc_sampling_service(rocprofiler_context_id_t id, rocprofiler_agent_id_t agent, int method, int unit,
                                                               uint64_t interval, rocprofiler_buffer_id_t buffer, int flags) {
    struct double_context *context = double_context(id);
    REQUIRE(double_is_configuring(), CONFIGURATION_LOCKED);
    REQUIRE(context, CONTEXT_NOT_FOUND);
    REQUIRE(!context->counts, CONTEXT_CONFLICT);
    REQUIRE(double_agent(agent) && double_agent(agent)->runtime_visibility.hsa, AGENT_NOT_FOUND);
    REQUIRE(double_has_buffer(buffer), BUFFER_NOT_FOUND);
    // Another process has come between the question and this call.
    if (double_fault("overtaken")) offers[1].least = offers[1].most = 1 << 16;
    struct configuration *offer = &offers[method == STOCHASTIC];
    REQUIRE(offer < offers + offer_count() && unit == offer->unit && interval >= offer->least && interval <= offer->most, NOT_AVAILABLE);
    REQUIRE(!offer->flags || !(interval & (interval - 1)), INVALID_ARGUMENT);
    __auto_type session = &sessions[double_agent(agent)->node_id];
    REQUIRE(!session->context, SERVICE_ALREADY_CONFIGURED);
    context->samples_pcs = true;
    return *session = (__typeof__(*session)){context, buffer, method}, OK;
}

void double_sample_pcs(const rocprofiler_kernel_dispatch_info_t *info) {
    __auto_type session = &sessions[double_agent(info->agent_id)->node_id + double_fault("samples-astray")];
    uint64_t offset = double_setting("SDK_DOUBLE_PC", 0);
#define EMIT(kind, record) double_emit(session->buffer, ROCPROFILER_BUFFER_CATEGORY_PC_SAMPLING, ROCPROFILER_PC_SAMPLING_RECORD_##kind, &record, sizeof record)
    for (int i = 0; i < 4 && session->context && session->context->is_started; i++) {
        uint64_t invalid = sizeof invalid;
        struct host_trap trap = {sizeof trap, .code = info->kernel_id, offset, .dispatch = info->dispatch_id};
        struct stochastic sample = {sizeof sample, .has_issued = !i, .type = 1, .code = info->kernel_id, offset, .dispatch = info->dispatch_id, .reason = WAITCNT, .arbiter = 5};
        if (double_fault("invalid-samples")) EMIT(INVALID_SAMPLE, invalid);
        else if (session->method == HOST_TRAP) EMIT(HOST_TRAP_V0_SAMPLE, trap);
        else EMIT(STOCHASTIC_V0_SAMPLE, sample);
    }
}
