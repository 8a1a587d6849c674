// Adds PC sampling to the stand-in for libcupti, which it links as libcupti_tracing.so. Like an H100's CUPTI, it
// gives samples late, some only when sampling ends, and its CRC and its cache confuse cubins of one length.
//
// A cubin is text: "FUNCTION FILE FIRST_LINE", and then " .debug_line" if it has lines. Each 16 bytes of code
// are a line. A launch gives 1000 samples to each of its instructions, and 9000 more to the third.
#include <assert.h>
#include <cupti.h>
#include <cupti_pcsampling.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CUBIN_BYTES = 64, MOST_PCS = 1 << 15, REASONS = 6, WAIT = 36, SCOREBOARD = 14 };

static const struct { uint32_t index; const char *name; } reasons[REASONS] = {
    {WAIT, "smsp__pcsamp_warps_issue_stalled_wait"},
    {WAIT + 1, "smsp__pcsamp_warps_issue_stalled_wait_not_issued"},
    {0, "smsp__pcsamp_sample_count"},
    {1, "smsp__pcsamp_samples_data_dropped"},
    {SCOREBOARD, "smsp__pcsamp_warps_issue_stalled_long_scoreboard"},
    {SCOREBOARD + 1, "smsp__pcsamp_warps_issue_stalled_long_scoreboard_not_issued"}};

// Context N is on device N / 10.
static struct context {
    int is_live, is_enabled, has_failed, is_full, holds_back;
    uint64_t wanted_reasons, dropped;
    uint32_t period;
    CUpti_PCSamplingData *standing;
    size_t first, end;
    struct pc { char *function; uint64_t offset; } *pcs;
} contexts[20], *current;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_CallbackFunc subscriber;
static char enabled_resources[CUPTI_CBID_RESOURCE_SIZE];

#define TRACING(name) ((__typeof__(&name))dlsym(dlopen("libcupti_tracing.so", RTLD_LAZY), #name))
#define SIZED(type) if (p->size != type##Size) return CUPTI_ERROR_INVALID_PARAMETER
#define ENABLED(type) \
    SIZED(type); \
    struct context *c = (struct context *)p->ctx; \
    assert(c->is_live); \
    if (!c->is_enabled) return CUPTI_ERROR_INVALID_OPERATION

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data) {
    if (subscriber) {
        for (int i = 0; i < 20; i++) assert(!contexts[i].is_enabled);
        memset(enabled_resources, 0, sizeof enabled_resources);
    }
    subscriber = callback;
    return TRACING(cuptiSubscribe)(handle, callback, data);
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) enabled_resources[id] = on;
    return TRACING(cuptiEnableCallback)(on, handle, domain, id);
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device) {
    *device = ((struct context *)context - contexts) / 10;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams *p) {
    SIZED(CUpti_PCSamplingEnableParams);
    if (getenv("STAND_IN_PC_REFUSAL")) return atoi(getenv("STAND_IN_PC_REFUSAL"));
    struct context *c = (struct context *)p->ctx, *neighbours = contexts + (c - contexts) / 10 * 10;
    for (int i = 0; i < 10; i++) assert(!neighbours[i].is_enabled);
    *c = (struct context){.is_live = 1, .is_enabled = 1, .wanted_reasons = -1, .period = 11};
    c->pcs = calloc(MOST_PCS, sizeof *c->pcs);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams *p) {
    ENABLED(CUpti_PCSamplingGetNumStallReasonsParams);
    *p->numStallReasons = getenv("STAND_IN_NO_REASONS") ? 0 : REASONS;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams *p) {
    ENABLED(CUpti_PCSamplingGetStallReasonsParams);
    assert(p->numStallReasons == REASONS);
    for (int i = 0; i < REASONS; i++) {
        p->stallReasonIndex[i] = reasons[i].index;
        strncpy(p->stallReasons[i], reasons[i].name, CUPTI_STALL_REASON_STRING_SIZE);
    }
    return CUPTI_SUCCESS;
}

#define ATTRIBUTE(name) CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_##name

CUptiResult cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams *p) {
    ENABLED(CUpti_PCSamplingConfigurationInfoParams);
    for (size_t i = 0; i < p->numAttributes; i++) {
        int type = p->pPCSamplingConfigurationInfo[i].attributeType;
        __auto_type data = p->pPCSamplingConfigurationInfo[i].attributeData;
        if (type == ATTRIBUTE(SAMPLING_PERIOD)) c->period = data.samplingPeriodData.samplingPeriod;
        if (type == ATTRIBUTE(SAMPLING_DATA_BUFFER)) c->standing = data.samplingDataBufferData.samplingDataBuffer;
        if (type == ATTRIBUTE(COLLECTION_MODE))
            assert(data.collectionModeData.collectionMode == CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS);
        if (type != ATTRIBUTE(STALL_REASON)) continue;
        c->wanted_reasons = 0;
        for (size_t j = 0; j < data.stallReasonData.stallReasonCount; j++)
            c->wanted_reasons |= 1ull << data.stallReasonData.pStallReasonIndex[j];
    }
    assert(c->period == 16 && c->standing);
    return CUPTI_SUCCESS;
}

static void fill(struct context *c, CUpti_PCSamplingData *data, size_t end) {
    assert(data->size == sizeof *data);
    for (data->totalNumPcs = 0; c->first < end && data->totalNumPcs < data->collectNumPcs; c->first++) {
        struct pc *from = &c->pcs[c->first];
        CUpti_PCSamplingPCData *pc = &data->pPcData[data->totalNumPcs++];
        assert(pc->size == sizeof *pc);
        pc->cubinCrc = CUBIN_BYTES, pc->pcOffset = from->offset, pc->functionName = from->function;
        uint32_t hot = from->offset == 32 ? 9000 : 0, counts[REASONS] = {1000, 400, 1000 + hot, 0, hot, hot / 2};
        pc->stallReasonCount = 0;
        for (int i = 0; i < REASONS; i++)
            if (counts[i] && c->wanted_reasons >> reasons[i].index & 1)
                pc->stallReason[pc->stallReasonCount++] = (CUpti_PCSamplingStallReason){reasons[i].index, counts[i]};
    }
    data->remainingNumPcs = end > c->first ? end - c->first : 0;
    data->droppedSamples = c->dropped, c->dropped = 0;
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams *p) {
    ENABLED(CUpti_PCSamplingGetDataParams);
    assert(p->pcSamplingData != c->standing);
    pthread_mutex_lock(&lock);
    CUptiResult result = c->has_failed ? CUPTI_ERROR_UNKNOWN : c->is_full ? CUPTI_ERROR_OUT_OF_MEMORY : 0;
    c->is_full = 0;
    // The last instruction waits for more to come after it.
    if (!result) fill(c, p->pcSamplingData, c->holds_back || !c->end ? 0 : c->end - 1);
    pthread_mutex_unlock(&lock);
    return result;
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams *p) {
    ENABLED(CUpti_PCSamplingDisableParams);
    c->is_enabled = 0;
    if (c->standing && !c->has_failed) fill(c, c->standing, c->end);
    return c->has_failed ? CUPTI_ERROR_UNKNOWN : CUPTI_SUCCESS;
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams *p) {
    SIZED(CUpti_GetCubinCrcParams);
    p->cubinCrc = p->cubinSize;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetSassToSourceCorrelation(CUpti_GetSassToSourceCorrelationParams *p) {
    SIZED(CUpti_GetSassToSourceCorrelationParams);
    static char *cache[4096];
    char function[CUBIN_BYTES], file[CUBIN_BYTES], **cubin = &cache[p->cubinSize];
    if (!*cubin) *cubin = strdup(p->cubin);
    assert(sscanf(*cubin, "%s %s %u", function, file, &p->lineNumber) == 3);
    if (strcmp(function, p->functionName)) return CUPTI_ERROR_INVALID_PARAMETER;
    p->lineNumber += p->pcOffset / 16, p->fileName = strdup(file), p->dirName = strdup("/src");
    return CUPTI_SUCCESS;
}

static void tell(CUpti_CallbackId id, void *descriptor) {
    CUpti_ResourceData resource = {.context = (CUcontext)current, .resourceDescriptor = descriptor};
    if (enabled_resources[id]) subscriber(NULL, CUPTI_CB_DOMAIN_RESOURCE, id, &resource);
}

static void tell_of_module(CUpti_CallbackId id, const char *text) {
    char cubin[CUBIN_BYTES] = "";
    for (int i = 0; text[i]; i++) cubin[i] = text[i] == ',' ? ' ' : text[i];
    tell(id, &(CUpti_ModuleResourceData){.cubinSize = sizeof cubin, .pCubin = cubin});
    explicit_bzero(cubin, sizeof cubin);
}

// The call says that it failed, so that no activity record is expected.
static void launch(const char *call, CUpti_CallbackId id, const char *kernel, int instructions) {
    static uint32_t correlation;
    CUpti_CallbackData details = {
        .functionName = call, .context = (CUcontext)current, .functionParams = (uint64_t[16]){0},
        .functionReturnValue = &(CUresult){CUDA_ERROR_UNKNOWN}, .correlationId = ++correlation,
        .symbolName = strstr(call, "Graph") ? (char *)1 : kernel, .correlationData = &(uint64_t){0}};
    for (; details.callbackSite <= CUPTI_API_EXIT; details.callbackSite++)
        subscriber(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &details);
    pthread_mutex_lock(&lock);
    for (int i = 0; current->is_enabled && i < instructions; i++)
        current->pcs[current->end++] = (struct pc){strdup(kernel), 16 * i};
    pthread_mutex_unlock(&lock);
}

// One step of pc_player.c, which is VERB or VERB:ARGUMENT.
void stand_in_step(const char *verb, const char *argument) {
#define IS(name) !strcmp(verb, name)
    if (IS("create") || IS("use")) current = &contexts[atoi(argument)], current->is_live = 1;
    if (IS("create")) tell(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, NULL);
    else if (IS("destroy")) tell(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, NULL), current->is_live = 0;
    else if (IS("load")) tell_of_module(CUPTI_CBID_RESOURCE_MODULE_LOADED, argument);
    else if (IS("unload")) tell_of_module(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, argument);
    else if (IS("launch")) launch("cuLaunchKernel", CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, argument, 4);
    else if (IS("huge")) launch("cuLaunchKernel", CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, argument, 20000);
    else if (IS("graph")) launch("cuGraphLaunch", CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, argument, 4);
    else if (IS("drop")) __sync_fetch_and_add(&current->dropped, atoi(argument));
    else if (IS("fill")) current->is_full = 1;
    else if (IS("fail")) current->has_failed = 1;
    else if (IS("hold")) current->holds_back = 1;
    else assert(IS("use"));
}
