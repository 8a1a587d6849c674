// The double's counters, of dispatches and of whole devices.
//
// Each kernel adds `weight * (instance + 1)` to an instance. Processes share their kernels through a file for each
// GPU, SDK_DOUBLE_WORK and the GPU's number, in which each is a byte.
#include "sdk_double.h"
#include "sdk_double_counters.h"
#include <fcntl.h>
#include <sys/stat.h>

typedef rocprofiler_status_t status;
typedef rocprofiler_counter_record_t record;
typedef rocprofiler_counter_config_id_t config_id;
typedef rocprofiler_dispatch_counting_service_data_t dispatch_data;
typedef void on_start(rocprofiler_context_id_t, rocprofiler_agent_id_t, status (*)(rocprofiler_context_id_t, config_id), void *);
typedef void on_dispatch(dispatch_data, config_id *, rocprofiler_user_data_t *, void *);
typedef void on_records(dispatch_data, record *, size_t, rocprofiler_user_data_t, void *);

enum { XCC = 1, INSTANCE = 7, TCC_REGISTERS = 2, MOST_RECORDS = 4096 };

// A ratio has its weight as its value once any kernel has run, and a constant always has.
static struct counter {
    const char *name, *block, *expression;
    int xccs, instances;
    double weight;
    enum { SUM, RATIO, CONSTANT } kind;
} counters[32] = {
    {"SQ_WAVES", "SQ", "", 2, 3, 1},
    {"SQ_INSTS", "SQ", "", 2, 3, 100},
    {"SQ_LEVEL_WAVES", "SQ", "", 2, 3, 0},
    {"GRBM_COUNT", "GRBM", "", 2, 1, 1000},
    {"TCC_HIT", "TCC", "", 8, 128, 3},
    {"TCC_MISS", "TCC", "", 8, 128, 1},
    {"TCC_REQ", "TCC", "", 8, 128, 4},
    {"simd_count", "", "", 1, 1, 32, CONSTANT},
    {"CU_NUM", "", "simd_count/4", 1, 1, 8, CONSTANT},
    {"SQ_WAVES_sum", "", "reduce(SQ_WAVES,sum)", 1, 1, 21},
    {"FETCH_SIZE", "", "(reduce(TCC_MISS,sum)*64)/1024", 1, 1, 2},
    {"GPU_UTIL", "", "100*reduce(SQ_WAVES,max)/reduce(GRBM_COUNT,max)", 1, 1, 75, RATIO},
};
static size_t counter_count = 12;

static struct config { int gpu, is_alive; size_t count, ids[COUNT(counters)]; } configs[256];
static _Atomic size_t config_count;

static struct service {
    on_start *start;
    on_dispatch *dispatch;
    on_records *records;
    void *data, *records_data;
    rocprofiler_agent_id_t agent;
    struct config *config;
    bool is_starting;
    long kernels_at_start, kernels_seen;
} services[DOUBLE_CONTEXTS];

static int gpu_of(rocprofiler_agent_id_t id) {
    const rocprofiler_agent_v0_t *agent = double_agent(id);
    return agent && agent->type == ROCPROFILER_AGENT_TYPE_GPU ? agent->logical_node_type_id : -1;
}

// As in some releases, a listed id has its agent in the upper half, and one from a record need not.
static struct counter *counter_of(rocprofiler_counter_id_t id) { return (uint32_t)id.handle < counter_count ? &counters[(uint32_t)id.handle] : NULL; }
static struct config *config_of(config_id id) { return id.handle < COUNT(configs) && configs[id.handle].is_alive ? &configs[id.handle] : NULL; }

static long kernels_run(int gpu, int more) {
    char path[4096];
    struct stat about;
    if (!getenv("SDK_DOUBLE_WORK")) return 0;
    snprintf(path, sizeof path, "%s%d", getenv("SDK_DOUBLE_WORK"), gpu);
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    FORBID(write(file, "k", more) != more || fstat(file, &about));
    return close(file), about.st_size;
}

status rocprofiler_iterate_agent_supported_counters(rocprofiler_agent_id_t agent, status (*callback)(rocprofiler_agent_id_t, rocprofiler_counter_id_t *, size_t, void *), void *data) {
    REQUIRE(gpu_of(agent) >= 0, AGENT_NOT_FOUND);
    REQUIRE(!double_fault("unknown-gpu"), AGENT_ARCH_NOT_SUPPORTED);
    rocprofiler_counter_id_t ids[COUNT(counters)];
    for (size_t i = 0; i < counter_count; i++) ids[i].handle = i | (gpu_of(agent) + 1ul) << 32;
    return callback(agent, ids, counter_count, data);
}

status rocprofiler_query_counter_info(rocprofiler_counter_id_t id, rocprofiler_counter_info_version_id_t version, void *info) {
    struct counter *counter = counter_of(id);
    REQUIRE(counter, COUNTER_NOT_FOUND);
    REQUIRE(version == ROCPROFILER_COUNTER_INFO_VERSION_0, INCOMPATIBLE_ABI);
    *(rocprofiler_counter_info_v0_t *)info = (rocprofiler_counter_info_v0_t){
        id, counter->name, "Of the double", counter->block, counter->expression,
        .is_constant = counter->kind == CONSTANT && !*counter->expression, .is_derived = !!*counter->expression};
    return OK;
}

status rocprofiler_iterate_counter_dimensions(rocprofiler_counter_id_t id, status (*callback)(rocprofiler_counter_id_t, const rocprofiler_counter_record_dimension_info_t *, size_t, void *), void *data) {
    struct counter *counter = counter_of(id);
    REQUIRE(double_has_hsa, HSA_NOT_LOADED);
    REQUIRE(counter, COUNTER_NOT_FOUND);
    REQUIRE(id.handle >> 32, AGENT_NOT_FOUND);
    rocprofiler_counter_record_dimension_info_t both[] = {{"DIMENSION_INSTANCE", counter->instances, INSTANCE}, {"DIMENSION_XCC", counter->xccs, XCC}};
    return callback(id, both, counter->xccs > 1 ? 2 : 1, data);
}

status rocprofiler_query_record_counter_id(uint64_t instance, rocprofiler_counter_id_t *id) { return id->handle = instance >> 48, OK; }

status rocprofiler_query_record_dimension_position(uint64_t instance, uint64_t dimension, size_t *position) {
    return *position = dimension == XCC ? instance >> 8 & 255 : dimension == INSTANCE ? instance & 255 : 0, OK;
}

status rocprofiler_create_counter(const char *name, size_t name_length, const char *expression, size_t length, const char *description, size_t description_length,
                                  rocprofiler_agent_id_t agent, rocprofiler_counter_id_t *id) {
    REQUIRE(gpu_of(agent) >= 0, AGENT_NOT_FOUND);
    REQUIRE(length == strlen(expression) && !strcmp(expression, "accumulate(SQ_LEVEL_WAVES,HIGH_RES)"), AST_GENERATION_FAILED);
    counters[id->handle = counter_count++] = (struct counter){strndup(name, name_length), "", strdup(expression), 2, 3, 50};
    return OK;
}

status rocprofiler_create_counter_config(rocprofiler_agent_id_t agent, rocprofiler_counter_id_t *ids, size_t count, config_id *id) {
    REQUIRE(gpu_of(agent) >= 0, AGENT_NOT_FOUND);
    REQUIRE(double_has_hsa, HSA_NOT_LOADED);
    FORBID(id->handle);  // It would add that set's counters.
    struct config config = {gpu_of(agent), true, count};
    for (size_t i = 0, registers = 0; i < count; i++) {
        REQUIRE(counter_of(ids[i]), COUNTER_NOT_FOUND);
        REQUIRE((registers += !strcmp(counter_of(ids[i])->block, "TCC")) <= TCC_REGISTERS, EXCEEDS_HW_LIMIT);
        config.ids[i] = (uint32_t)ids[i].handle;
    }
    return configs[id->handle = ++config_count] = config, OK;
}

status rocprofiler_destroy_counter_config(config_id id) {
    FORBID(!config_of(id));
    return config_of(id)->is_alive = false, OK;
}

// With the faults of real releases. Gives the number of records that it claims.
static size_t fill(record *records, const struct config *config, long kernels, uint64_t dispatch) {
    size_t count = 0;
    bool is_late = double_fault("late-fault") && kernels > 2;
    for (size_t i = 0; i < config->count; i++) {
        const struct counter *counter = &counters[config->ids[i]];
        uint64_t id = config->ids[i] + double_fault("other-counter");
        for (int at = 0; at < counter->xccs * counter->instances; at++, count++) {
            double times = counter->kind == SUM ? kernels * (at + 1) : counter->kind == CONSTANT || kernels;
            if (double_fault("writes-nothing") || is_late || (i && double_fault("one-counter"))) continue;
            records[count] = (record){
                .id = id << 48 | at / counter->instances << 8 | at % counter->instances, .dispatch_id = dispatch,
                .counter_value = double_fault("only-warns") ? 0 : counter->weight * times,
                .agent_id = double_fault("counts-of-cpu") ? double_agents[0].id : double_agents[1 + config->gpu].id};
        }
    }
    return count;
}

static status add_service(rocprofiler_context_id_t id, struct service service) {
    REQUIRE(double_is_configuring(), CONFIGURATION_LOCKED);
    REQUIRE(double_context(id), CONTEXT_INVALID);
    REQUIRE(!double_context(id)->samples_pcs, CONTEXT_CONFLICT);
    REQUIRE(!double_context(id)->counts, AGENT_DISPATCH_CONFLICT);
    REQUIRE(!double_fault("counting-denied"), PERMISSION_DENIED);
    return double_context(id)->counts = true, services[id.handle] = service, OK;
}

status rocprofiler_configure_device_counting_service(rocprofiler_context_id_t id, rocprofiler_buffer_id_t buffer, rocprofiler_agent_id_t agent, on_start *callback, void *data) {
    FORBID(getenv("HSA_TOOLS_LIB"));
    REQUIRE(!buffer.handle || double_has_buffer(buffer), BUFFER_NOT_FOUND);
    REQUIRE(gpu_of(agent) >= 0, AGENT_NOT_FOUND);
    if (double_fault("only-warns") && !strcmp(getenv("ROCPROFILER_LOG_LEVEL") ?: "warning", "warning"))
        fprintf(stderr, "W No lock, for lack of permissions. PMC Counters may be inaccurate.\n");
    return add_service(id, (struct service){.start = callback, .data = data, .agent = agent});
}

static status set_config(rocprofiler_context_id_t id, config_id config) {
    REQUIRE(double_context(id), CONTEXT_INVALID);
    REQUIRE(config_of(config), PROFILE_NOT_FOUND);
    REQUIRE(services[id.handle].is_starting, CONFIGURATION_LOCKED);
    REQUIRE(config_of(config)->gpu == gpu_of(services[id.handle].agent), AGENT_MISMATCH);
    return services[id.handle].config = config_of(config), OK;
}

status double_start_counting(rocprofiler_context_id_t id) {
    struct service *service = &services[id.handle];
    if (!service->start) return OK;
    REQUIRE(double_has_hsa, HSA_NOT_LOADED);
    REQUIRE(!double_context(id)->is_started, SERVICE_ALREADY_CONFIGURED);
    // The real one misses what runs between a reading and a restart. That would make a test's sums a matter of luck.
    service->kernels_at_start = service->config ? service->kernels_seen : kernels_run(gpu_of(service->agent), 0);
    service->is_starting = true;
    service->start(id, service->agent, set_config, service->data);
    return service->is_starting = false, OK;
}

status rocprofiler_sample_device_counting_service(rocprofiler_context_id_t id, rocprofiler_user_data_t user, rocprofiler_counter_flag_t flags, record *records, size_t *count) {
    REQUIRE(double_context(id) && services[id.handle].start, CONTEXT_INVALID);
    REQUIRE(double_context(id)->is_started, CONTEXT_ERROR);
    REQUIRE(flags == ROCPROFILER_COUNTER_FLAG_NONE, INVALID_ARGUMENT);
    struct service *service = &services[id.handle];
    static record spare[MOST_RECORDS];
    size_t room = *count;
    REQUIRE((*count = fill(spare, service->config, 0, 0)) <= room, OUT_OF_RESOURCES);
    long kernels = (service->kernels_seen = kernels_run(service->config->gpu, 0)) - service->kernels_at_start;
    return fill(records, service->config, double_fault("goes-back") ? 9 - kernels : kernels, 0), OK;
}

status rocprofiler_configure_callback_dispatch_counting_service(rocprofiler_context_id_t id, on_dispatch *dispatch, void *data, on_records *records, void *records_data) {
    return add_service(id, (struct service){.dispatch = dispatch, .records = records, .data = data, .records_data = records_data});
}

void double_count_dispatch(const rocprofiler_kernel_dispatch_info_t *dispatch) {
    kernels_run(gpu_of(dispatch->agent_id), 1);
    for (uint64_t context = 1; context < DOUBLE_CONTEXTS; context++) {
        struct service *service = &services[context];
        if (!service->dispatch || !double_contexts[context].is_started) continue;
        dispatch_data data = {sizeof data, double_correlation(context, ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH), .dispatch_info = *dispatch};
        config_id config = {0};
        rocprofiler_user_data_t user = {0};
        service->dispatch(data, &config, &user, service->data);
        if (!config.handle || double_fault("never-reports")) continue;
        FORBID(!config_of(config) || config_of(config)->gpu != gpu_of(dispatch->agent_id));
        record *records = calloc(MOST_RECORDS, sizeof *records);
        size_t count = fill(records, config_of(config), 1, dispatch->dispatch_id), written = 0;
        while (written < count && records[written].agent_id.handle) written++;
        data.end_timestamp = double_now(), data.start_timestamp = data.end_timestamp - 1000;
        service->records(data, records, written, user, service->records_data);
        free(records);
    }
}
