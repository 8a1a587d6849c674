// Stands in for the parts of libcupti that read a GPU's counters, and checks the documented order of calls.
// Names, units and passes come from the real library at STAND_IN_REAL_CUPTI, which needs no GPU for them.
// Tracing is left to stand_in_cupti.c, which this is linked to.
//
// A kernel of size N reads N bytes, writes N/2, runs N/32 instructions and takes N ns. It is a line in the file
// STAND_IN_WORK, so that a sampler in another process sees it. Any other counter is N, and a percentage is 50.
#define _GNU_SOURCE
#include <assert.h>
#include <cupti.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#include <dlfcn.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DEVICES = 4, IDS = 1024, MAGIC = 0x600d };
static const uint64_t DEVICE_CLOCK_AHEAD = 1ull << 60;

struct image {
    size_t magic, room, count;
    struct item { uint64_t start, end, work; } items[];
};

// One for each device, in either mode. A context is its device's ordinal plus one.
static struct profiler {
    int is_enabled, is_configured, is_started, has_samples;
    uint64_t period, decoded_until, stopped_at, launches, work;
    struct image *image;
} profilers[DEVICES];
static int is_initialized, enablings, is_tracing;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

// STAND_IN_FAILS is a function and its result. With -1 it crashes.
static int failure_of(const char *function) {
    char name[128];
    int result;
    if (sscanf(getenv("STAND_IN_FAILS") ?: "", "%s %d", name, &result) != 2 || strcmp(name, function)) return 0;
    if (result == -1) raise(SIGKILL);
    return result;
}

#define REQUIRE(condition) if (!(condition)) return CUPTI_ERROR_INVALID_OPERATION
#define FUNCTION(name, Parameters, ...)                                                                \
    CUptiResult name(Parameters *p) {                                                                  \
        if (p->structSize != Parameters##_STRUCT_SIZE || p->pPriv) return CUPTI_ERROR_INVALID_PARAMETER; \
        if (failure_of(#name)) return failure_of(#name);                                               \
        __VA_ARGS__;                                                                                   \
        return CUPTI_SUCCESS;                                                                          \
    }
#define ON(field) struct profiler *it = (struct profiler *)p->field; REQUIRE(it && it->is_enabled)
#define SAMPLER ON(pPmSamplingObject)
#define RANGES ON(pRangeProfilerObject)

static void *real(const char *name) {
    return dlsym(dlopen(getenv("STAND_IN_REAL_CUPTI"), RTLD_LAZY | RTLD_DEEPBIND), name);
}

#define REAL(name) \
    CUptiResult cuptiProfilerHost##name(CUpti_Profiler_Host_##name##_Params *p) { \
        return ((CUptiResult(*)(void *))real("cuptiProfilerHost" #name))(p);      \
    }
REAL(Deinitialize) REAL(GetBaseMetrics) REAL(GetSubMetrics) REAL(GetMetricProperties) REAL(ConfigAddMetrics)
REAL(GetConfigImageSize) REAL(GetConfigImage) REAL(GetNumOfPasses)

FUNCTION(cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params,
         p->pCounterAvailabilityImage = NULL;  // Ours is made up.
         return ((CUptiResult(*)(void *))real("cuptiProfilerHostInitialize"))(p))

static const char *chip(void) { return getenv("STAND_IN_CHIP") ?: "GH100"; }

FUNCTION(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params, is_initialized = 1)
FUNCTION(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params, REQUIRE(is_initialized); p->pChipName = chip())

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *ordinal) {
    *ordinal = (uintptr_t)context - 1;
    return CUPTI_SUCCESS;
}

static double value_of(const char *metric, double work) {
    if (strstr(metric, "pct")) return work ? 50 : strstr(metric, "_elapsed") ? 0 : NAN;
    return strstr(metric, "write") ? work / 2 : strstr(metric, "inst_executed") ? work / 32 : work;
}

FUNCTION(cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues_Params,
         const struct image *image = (const void *)p->pCounterDataImage;
         REQUIRE(image->magic == MAGIC && p->rangeIndex < image->count);
         for (size_t i = 0; i < p->numMetrics; i++)
             p->pMetricValues[i] = value_of(p->ppMetricNames[i], image->items[p->rangeIndex].work))

static size_t image_bytes(size_t items) { return sizeof(struct image) + items * sizeof(struct item); }

static void clear(uint8_t *image, size_t bytes) {
    *(struct image *)image = (struct image){MAGIC, (bytes - sizeof(struct image)) / sizeof(struct item)};
}

static void *enable(size_t ordinal) {
    if (profilers[ordinal].is_enabled) return NULL;
    enablings++;
    profilers[ordinal] = (struct profiler){.is_enabled = 1};
    return &profilers[ordinal];
}

// PM sampling.

static size_t passes_of(const uint8_t *config, size_t bytes) {
    CUpti_Profiler_Host_GetNumOfPasses_Params asked = {CUpti_Profiler_Host_GetNumOfPasses_Params_STRUCT_SIZE,
                                                       .configImageSize = bytes, .pConfigImage = (uint8_t *)config};
    return cuptiProfilerHostGetNumOfPasses(&asked) ? 0 : asked.numOfPasses;
}

static void add_work(struct image *image, size_t first, unsigned ordinal) {
    FILE *file = fopen(getenv("STAND_IN_WORK"), "r");
    unsigned device;
    uint64_t time, work;
    while (file && fscanf(file, "%u %lu %lu", &device, &time, &work) == 3)
        for (struct item *item = image->items + first; item < image->items + image->count; item++)
            if (device == ordinal && time + DEVICE_CLOCK_AHEAD - item->start < item->end - item->start)
                item->work += work;
    if (file) fclose(file);
}

static CUpti_PmSampling_DecodeStopReason decode(struct profiler *it, struct image *image) {
    FILE *work = fopen(getenv("STAND_IN_WORK"), "a");
    assert(lockf(fileno(work), F_LOCK, 0) == 0);
    uint64_t until = it->is_started ? now() : it->stopped_at;
    fclose(work);
    size_t first = image->count;
    int is_full = 0;
    // As on an H100: the first sample reaches far back, and those that find no room are gone.
    for (; it->decoded_until + it->period <= until; it->decoded_until += it->period) {
        uint64_t end = it->decoded_until + it->period + DEVICE_CLOCK_AHEAD;
        if ((is_full = image->count == image->room)) continue;
        image->items[image->count++] = it->has_samples ? (struct item){end - it->period, end}
                                                       : (struct item){end - 500000000, end, 12345};
        it->has_samples = 1;
    }
    add_work(image, first, it - profilers);
    return is_full ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
                   : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
}

FUNCTION(cuptiPmSamplingGetCounterAvailability, CUpti_PmSampling_GetCounterAvailability_Params,
         REQUIRE(is_initialized && (!p->pCounterAvailabilityImage || p->counterAvailabilityImageSize == 8));
         p->counterAvailabilityImageSize = 8)
FUNCTION(cuptiPmSamplingEnable, CUpti_PmSampling_Enable_Params, REQUIRE(p->pPmSamplingObject = enable(p->deviceIndex)))
FUNCTION(cuptiPmSamplingDisable, CUpti_PmSampling_Disable_Params, SAMPLER; it->is_enabled = 0)
FUNCTION(cuptiPmSamplingSetConfig, CUpti_PmSampling_SetConfig_Params, SAMPLER;
         int lacks_timer = !strcmp(chip(), "GA100") || !strncmp(chip(), "TU", 2);
         if (passes_of(p->pConfig, p->configSize) != 1) return CUPTI_ERROR_NOT_SUPPORTED;
         if (lacks_timer && p->triggerMode == CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL)
             return CUPTI_ERROR_NOT_SUPPORTED;
         REQUIRE(p->hardwareBufferSize && (it->period = p->samplingInterval)); it->is_configured = 1)
// By default with room for any delay of a loaded machine.
FUNCTION(cuptiPmSamplingGetCounterDataSize, CUpti_PmSampling_GetCounterDataSize_Params, SAMPLER;
         REQUIRE(p->numMetrics && p->maxSamples);
         p->counterDataSize = image_bytes(atoi(getenv("STAND_IN_ROOM") ?: "50000")))
FUNCTION(cuptiPmSamplingCounterDataImageInitialize, CUpti_PmSampling_CounterDataImage_Initialize_Params, SAMPLER;
         clear(p->pCounterData, p->counterDataSize))
FUNCTION(cuptiPmSamplingStart, CUpti_PmSampling_Start_Params, SAMPLER; REQUIRE(it->is_configured && !it->is_started);
         it->is_started = 1; it->decoded_until = now())
FUNCTION(cuptiPmSamplingStop, CUpti_PmSampling_Stop_Params, SAMPLER; REQUIRE(it->is_started);
         it->is_started = 0; it->stopped_at = now())
FUNCTION(cuptiPmSamplingDecodeData, CUpti_PmSampling_DecodeData_Params, SAMPLER;
         struct image *image = (void *)p->pCounterDataImage; REQUIRE(image->magic == MAGIC);
         // As on an H100, an overflow lasts until sampling is enabled anew.
         if (getenv("STAND_IN_OVERFLOWS") && enablings == 1) return p->overflow = 1, CUPTI_ERROR_OUT_OF_MEMORY;
         p->decodeStopReason = decode(it, image))
FUNCTION(cuptiPmSamplingGetCounterDataInfo, CUpti_PmSampling_GetCounterDataInfo_Params,
         const struct image *image = (const void *)p->pCounterDataImage;
         p->numTotalSamples = image->room; p->numPopulatedSamples = p->numCompletedSamples = image->count)
FUNCTION(cuptiPmSamplingCounterDataGetSampleInfo, CUpti_PmSampling_CounterData_GetSampleInfo_Params, SAMPLER;
         const struct image *image = (const void *)p->pCounterDataImage; REQUIRE(p->sampleIndex < image->count);
         p->startTimestamp = image->items[p->sampleIndex].start; p->endTimestamp = image->items[p->sampleIndex].end)

// The range profiler, which cannot run beside tracing.

static CUptiResult switch_tracing(const char *function, CUpti_ActivityKind kind, int on) {
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) is_tracing = on;
    return ((CUptiResult(*)(CUpti_ActivityKind))dlsym(RTLD_NEXT, function))(kind);
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return switch_tracing(__func__, kind, 1); }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return switch_tracing(__func__, kind, 0); }

FUNCTION(cuptiRangeProfilerEnable, CUpti_RangeProfiler_Enable_Params,
         REQUIRE(is_initialized && (p->pRangeProfilerObject = enable((uintptr_t)p->ctx - 1))))
FUNCTION(cuptiRangeProfilerDisable, CUpti_RangeProfiler_Disable_Params, RANGES; it->is_enabled = it->is_started = 0)
FUNCTION(cuptiRangeProfilerGetCounterDataSize, CUpti_RangeProfiler_GetCounterDataSize_Params, RANGES;
         REQUIRE(p->numMetrics && p->maxNumRangeTreeNodes >= p->maxNumOfRanges);
         p->counterDataSize = image_bytes(p->maxNumOfRanges))
FUNCTION(cuptiRangeProfilerCounterDataImageInitialize, CUpti_RangeProfiler_CounterDataImage_Initialize_Params, RANGES;
         clear(p->pCounterData, p->counterDataSize))
FUNCTION(cuptiRangeProfilerSetConfig, CUpti_RangeProfiler_SetConfig_Params, RANGES;
         it->image = (void *)p->pCounterDataImage;
         REQUIRE(!it->is_started && it->image->magic == MAGIC && passes_of(p->pConfig, p->configSize));
         REQUIRE(p->range == CUPTI_AutoRange && p->replayMode == CUPTI_KernelReplay && p->numNestingLevels == 1);
         it->is_configured = 1)
FUNCTION(cuptiRangeProfilerStart, CUpti_RangeProfiler_Start_Params, RANGES;
         REQUIRE(it->is_configured && !it->is_started && !is_tracing);
         it->is_started = 1; it->launches = it->work = 0)
FUNCTION(cuptiRangeProfilerStop, CUpti_RangeProfiler_Stop_Params, RANGES; REQUIRE(it->is_started);
         it->is_started = 0; p->isAllPassSubmitted = 1)
FUNCTION(cuptiRangeProfilerDecodeData, CUpti_RangeProfiler_DecodeData_Params, RANGES; REQUIRE(!it->is_started);
         for (; it->launches; it->launches--)
             if (it->image->count < it->image->room) it->image->items[it->image->count++].work = it->work;
             else p->numOfRangeDropped++)
FUNCTION(cuptiRangeProfilerGetCounterDataInfo, CUpti_RangeProfiler_GetCounterDataInfo_Params,
         p->numTotalRanges = ((const struct image *)p->pCounterDataImage)->count)

// The driver's calls, which counted.c makes.

#define NAMED(function) [CUPTI_DRIVER_TRACE_CBID_##function] = #function
static const char *const names[IDS] = {NAMED(cuLaunchKernel), NAMED(cuGraphLaunch), NAMED(cuStreamBeginCapture_v2),
                                       NAMED(cuStreamEndCapture)};
static CUpti_CallbackFunc subscriber;
static char enabled[CUPTI_CB_DOMAIN_SIZE][IDS];
static int is_capturing;

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= IDS || !names[id]) return CUPTI_ERROR_INVALID_PARAMETER;
    return *name = names[id], CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *user_data) {
    if (subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    memset(enabled, 0, sizeof enabled);
    return subscriber = callback, CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) { return subscriber = NULL, CUPTI_SUCCESS; }

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
    return enabled[domain][id] = on, CUPTI_SUCCESS;
}

static void tell(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *details) {
    if (subscriber && enabled[domain][id]) subscriber(NULL, domain, id, details);
}

static void run(unsigned ordinal, uint64_t work) {
    FILE *file = fopen(getenv("STAND_IN_WORK"), "a");
    assert(lockf(fileno(file), F_LOCK, 0) == 0);
    fprintf(file, "%u %lu %lu\n", ordinal, now(), work);
    fclose(file);
    usleep(200);  // Time for another thread to come in between.
    if (profilers[ordinal].is_started) profilers[ordinal].launches++, profilers[ordinal].work = work;
}

// A launch of size zero fails.
void stand_in_call(const char *function, unsigned ordinal, const char *symbol, uint64_t work) {
    static uint32_t correlations;
    unsigned id = 0, result = 0;
    while (!names[id] || strcmp(names[id], function)) id++;
    uint64_t parameters[16] = {0}, scratch = 0;
    CUpti_CallbackData details = {
        .callbackSite = CUPTI_API_ENTER, .functionName = function, .functionParams = parameters,
        .functionReturnValue = &result, .symbolName = symbol, .context = (CUcontext)(ordinal + 1ul),
        .correlationData = &scratch, .correlationId = __sync_add_and_fetch(&correlations, 1)};
    tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &details);
    // As when a queue is full until the next launch.
    static volatile int is_released;
    if (symbol && !strcmp(symbol, "releasing")) is_released = 1;
    while (symbol && !strcmp(symbol, "blocking") && !is_released) usleep(1000);
    int must_run_freely = is_capturing || !symbol || strstr(symbol, "nccl");
    assert(!subscriber || !enabled[CUPTI_CB_DOMAIN_DRIVER_API][id] || is_tracing != profilers[ordinal].is_started);
    assert(!(must_run_freely && profilers[ordinal].is_started));
    if (strstr(function, "Capture")) is_capturing = !!strstr(function, "Begin");
    else if (!work) result = CUDA_ERROR_INVALID_VALUE;
    else if (!is_capturing) run(ordinal, work);
    details.callbackSite = CUPTI_API_EXIT;
    tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &details);
}

void stand_in_destroy_context(unsigned ordinal) {
    CUpti_ResourceData details = {.context = (CUcontext)(ordinal + 1ul)};
    tell(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, &details);
}

int stand_in_has_counters(unsigned ordinal) { return profilers[ordinal].is_enabled; }
