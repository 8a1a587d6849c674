// The double's core: clients, agents, contexts and buffers.
#include "sdk_double.h"
#include <dlfcn.h>
#include <pthread.h>
#include <time.h>

struct double_context double_contexts[DOUBLE_CONTEXTS];
rocprofiler_agent_v0_t double_agents[1 + DOUBLE_GPUS];
bool double_has_hsa;

static struct buffer {
    rocprofiler_context_id_t context;
    rocprofiler_buffer_tracing_cb_t callback;
    void *data;
    rocprofiler_record_header_t **headers;
    size_t count;
    _Atomic bool is_flushing;
} buffers[DOUBLE_BUFFERS];
static pthread_mutex_t buffer_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t context_count, buffer_count, agent_count;
static rocprofiler_tool_configure_result_t *clients[4];
static int client_count, configuring = -1;
static _Atomic bool is_initialized, is_finalized;

bool double_fault(const char *name) { return getenv("SDK_DOUBLE_FAULTS") && strstr(getenv("SDK_DOUBLE_FAULTS"), name); }
bool double_is_configuring(void) { return configuring >= 0; }
bool double_has_buffer(rocprofiler_buffer_id_t id) { return id.handle && id.handle <= buffer_count; }

struct double_context *double_context(rocprofiler_context_id_t id) {
    return id.handle && id.handle <= context_count ? &double_contexts[id.handle] : NULL;
}

const rocprofiler_agent_v0_t *double_agent(rocprofiler_agent_id_t id) {
    for (size_t i = 0; i < agent_count; i++)
        if (double_agents[i].id.handle == id.handle) return &double_agents[i];
    return NULL;
}

uint64_t double_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * 1000000000ul + now.tv_nsec;
}

__attribute__((constructor)) static void find_agents(void) {
    agent_count = 1 + double_setting("STAND_IN_GPUS", 1);
    for (int node = 0; node < agent_count; node++)
        double_agents[node] = (rocprofiler_agent_v0_t){
            .size = sizeof *double_agents, .id = {7700 + node}, .node_id = node, .logical_node_id = node,
            .type = node ? ROCPROFILER_AGENT_TYPE_GPU : ROCPROFILER_AGENT_TYPE_CPU, .name = node ? "gfx90a" : "cpu",
            .logical_node_type_id = node ? node - 1 : 0, .cu_count = 8, .max_engine_clk_fcompute = 2048,
            .runtime_visibility.hsa = !node || node > double_setting("SDK_DOUBLE_HIDDEN", 0)};
    setenv("GLOG_minloglevel", "2", 0);
}

rocprofiler_status_t rocprofiler_get_version(uint32_t *major, uint32_t *minor, uint32_t *patch) {
    return *major = double_setting("SDK_DOUBLE_VERSION", 1), *minor = 2, *patch = 0, OK;
}

const char *rocprofiler_get_status_string(rocprofiler_status_t status) {
    switch (status) {
#define CASE(name) case STATUS(name): return #name;
        CASE(CONFIGURATION_LOCKED) CASE(CONTEXT_NOT_FOUND) CASE(CONTEXT_CONFLICT) CASE(BUFFER_NOT_FOUND) CASE(AGENT_NOT_FOUND)
        CASE(INVALID_ARGUMENT) CASE(NOT_AVAILABLE) CASE(NOT_IMPLEMENTED) CASE(INCOMPATIBLE_KERNEL) CASE(PERMISSION_DENIED)
        CASE(EXCEEDS_HW_LIMIT) CASE(OUT_OF_RESOURCES) CASE(HSA_NOT_LOADED)
        default: return NULL;
    }
}

static void finalize(void) {
    for (int client = 0; client < client_count; client++) {
        for (int i = 1; i <= context_count; i++) double_contexts[i].is_started &= double_contexts[i].client != client;
        if (clients[client] && clients[client]->finalize) clients[client]->finalize(clients[client]->tool_data);
    }
    is_finalized = true;
}

static void initialize(rocprofiler_configure_func_t forced) {
    FORBID(double_setting("SDK_DOUBLE_VERSION", 1) != 1 && forced);
    is_initialized = true;
    Dl_info self;
    dladdr(initialize, &self);
    setenv("ROCPROFILER_REGISTER_LIBRARY", self.dli_fname, 0);
    atexit(finalize);
    const char *named = getenv("ROCP_TOOL_LIBRARIES");
    rocprofiler_configure_func_t found[] = {forced, dlsym(named ? dlopen(named, RTLD_LAZY) : RTLD_DEFAULT, "rocprofiler_configure")};
    for (size_t i = 0; i < COUNT(found); i++)
        if (found[i]) clients[client_count++] = found[i](10200, "1.2.0", i, &(rocprofiler_client_id_t){sizeof(rocprofiler_client_id_t)});
    for (configuring = 0; configuring < client_count; configuring++)
        if (clients[configuring]) clients[configuring]->initialize(NULL, clients[configuring]->tool_data);
    configuring = -1;
}

rocprofiler_status_t rocprofiler_force_configure(rocprofiler_configure_func_t configure) {
    REQUIRE(!is_initialized, CONFIGURATION_LOCKED);
    setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", 1);
    return initialize(configure), OK;
}

int rocprofiler_set_api_table(const char *name, uint64_t version, uint64_t instance, void **tables, uint64_t count) {
    FORBID(double_is_configuring());
    if (!is_initialized) initialize(NULL);
    if (!strcmp(name, "hsa")) double_has_hsa = true, setenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "0", 0);
    return double_fill_table(tables[0]), 0;
}

rocprofiler_status_t rocprofiler_query_available_agents(rocprofiler_agent_version_t version, rocprofiler_query_available_agents_cb_t callback, size_t size, void *data) {
    REQUIRE(version == ROCPROFILER_AGENT_INFO_VERSION_0, INVALID_ARGUMENT);
    REQUIRE(size <= sizeof *double_agents, INCOMPATIBLE_ABI);
    const void *agents[COUNT(double_agents)];
    for (size_t i = 0; i < agent_count; i++) agents[i] = &double_agents[i];
    return callback(version, agents, agent_count, data);
}

rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *id) {
    REQUIRE(!id->handle, CONTEXT_ID_NOT_ZERO);
    REQUIRE(double_is_configuring(), CONFIGURATION_LOCKED);
    double_contexts[id->handle = ++context_count].client = configuring;
    return OK;
}

static rocprofiler_status_t switch_context(rocprofiler_context_id_t id, bool on) {
    REQUIRE(double_context(id), CONTEXT_NOT_FOUND);
    return double_context(id)->is_started = on, OK;
}

rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t id) { return switch_context(id, true); }
rocprofiler_status_t rocprofiler_stop_context(rocprofiler_context_id_t id) { return switch_context(id, false); }

rocprofiler_status_t rocprofiler_create_buffer(rocprofiler_context_id_t context, size_t size, size_t watermark, rocprofiler_buffer_policy_t policy,
                                               rocprofiler_buffer_tracing_cb_t callback, void *data, rocprofiler_buffer_id_t *id) {
    REQUIRE(double_is_configuring(), CONFIGURATION_LOCKED);
    REQUIRE(double_context(context), CONTEXT_NOT_FOUND);
    REQUIRE(!id->handle, SERVICE_ALREADY_CONFIGURED);
    REQUIRE(watermark <= size && policy == ROCPROFILER_BUFFER_POLICY_LOSSLESS, INVALID_ARGUMENT);
    REQUIRE(!double_fault("no-buffer"), OUT_OF_RESOURCES);
    buffers[id->handle = ++buffer_count] = (struct buffer){context, callback, data};
    return OK;
}

void double_emit(rocprofiler_buffer_id_t id, uint32_t category, uint32_t kind, const void *record, size_t size) {
    rocprofiler_record_header_t *header = malloc(sizeof *header + size);
    *header = (rocprofiler_record_header_t){.category = category, .kind = kind, .payload = memcpy(header + 1, record, size)};
    struct buffer *buffer = &buffers[id.handle];
    pthread_mutex_lock(&buffer_lock);
    buffer->headers = reallocarray(buffer->headers, buffer->count + 1, sizeof header);
    buffer->headers[buffer->count++] = header;
    pthread_mutex_unlock(&buffer_lock);
}

static void *deliver(void *place) {
    struct buffer *buffer = place;
    pthread_mutex_lock(&buffer_lock);
    rocprofiler_record_header_t **headers = buffer->headers;
    size_t count = buffer->count;
    buffer->headers = NULL, buffer->count = 0;
    pthread_mutex_unlock(&buffer_lock);
    size_t dropped = double_fault("drops") ? count : 0;
    if (count) buffer->callback(buffer->context, (rocprofiler_buffer_id_t){buffer - buffers}, headers, count - dropped, buffer->data, dropped);
    while (count) free(headers[--count]);
    return free(headers), NULL;
}

// Nothing comes out of a buffer unless it is flushed, not even at exit.
rocprofiler_status_t rocprofiler_flush_buffer(rocprofiler_buffer_id_t id) {
    FORBID(is_finalized);
    REQUIRE(double_has_buffer(id), BUFFER_NOT_FOUND);
    struct buffer *buffer = &buffers[id.handle];
    REQUIRE(!__atomic_exchange_n(&buffer->is_flushing, true, __ATOMIC_SEQ_CST), BUFFER_BUSY);
    pthread_t thread;
    pthread_create(&thread, NULL, deliver, buffer);
    pthread_join(thread, NULL);
    return buffer->is_flushing = false, OK;
}
