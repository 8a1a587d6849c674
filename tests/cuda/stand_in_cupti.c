// Stands in for libcupti: replays the calls and records in STAND_IN_RECORDING (see recorder.c) to its client.
// It changes only times and correlation ids, unless `stand_in_replay` is asked for a twist.
#include <assert.h>
#include <cupti.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST = 1024, IDS_PER_REPLAY = 1000 };

static struct call {
    unsigned thread, domain, id, site, correlation, result;
    uint64_t time, parameters[8];
    char name[128];
} calls[MOST];
static struct record {
    uint64_t words[64];
    size_t bytes;
    char name[128];
} records[MOST];
static size_t call_count, record_count, next_call, dropped;
static unsigned version, replays;
static const char *twist;

static CUpti_CallbackFunc subscriber;
static CUpti_TimestampCallbackFunc now;
static CUpti_BuffersCallbackRequestFunc borrow;
static CUpti_BuffersCallbackCompleteFunc give_back;
static char enabled_calls[CUPTI_CB_DOMAIN_SIZE][MOST], enabled_kinds[MOST];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *buffer;
static size_t capacity, filled, size_of_kind[MOST];
static int holds_unfinished_work;
static uint64_t busy_until;

static size_t from_hex(const char *hex, void *bytes) {
    size_t count = 0;
    while (sscanf(hex + 2 * count, "%2hhx", (uint8_t *)bytes + count) == 1) count++;
    return count;
}

__attribute__((constructor)) static void read_recording(void) {
    char line[2048], hex[1024];
    FILE *file = fopen(getenv("STAND_IN_RECORDING"), "r");
    while (fgets(line, sizeof line, file)) {
        struct call *call = &calls[call_count];
        struct record *record = &records[record_count];
        if (sscanf(line, "call %u %u %u %s %u %u %lu %u %s", &call->thread, &call->domain, &call->id, call->name,
                   &call->site, &call->correlation, &call->time, &call->result, hex) == 9)
            from_hex(hex, call->parameters), call_count++;
        else if (sscanf(line, "record %s %s", record->name, hex) == 2)
            record->bytes = from_hex(hex, record->words), record_count++;
        else
            assert(sscanf(line, "version %u", &version) == 1);
    }
    fclose(file);
    if (getenv("STAND_IN_VERSION")) version = atoi(getenv("STAND_IN_VERSION"));
}

static int is_twist(const char *name) { return !strcmp(twist, name); }

// One GPU cannot make a copy between two, so this record is made up from a local copy.
static void make_peer_copy(struct record *record) {
    CUpti_ActivityMemcpy6 local = *(CUpti_ActivityMemcpy6 *)record->words;
    CUpti_ActivityMemcpyPtoP4 peer = {
        .kind = CUPTI_ACTIVITY_KIND_MEMCPY2, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, .bytes = local.bytes,
        .start = local.start, .end = local.end, .streamId = local.streamId, .deviceId = 2, .srcDeviceId = 2,
        .dstDeviceId = 5, .correlationId = local.correlationId};
    memcpy(record->words, &peer, record->bytes = sizeof peer);
}

static void put_in_buffer(const struct record *record) {
    size_t max_records;
    pthread_mutex_lock(&lock);
    if (!buffer) borrow(&buffer, &capacity, &max_records);
    assert(filled + record->bytes <= capacity && (uintptr_t)buffer % 8 == 0);
    memcpy(buffer + filled, record->words, record->bytes);
    filled += size_of_kind[((CUpti_Activity *)record->words)->kind] = record->bytes;
    pthread_mutex_unlock(&lock);
}

// Gives the work that `call` launched, as long after the present as it really came after the call.
static void run_work(const struct call *call) {
    uint64_t shift = now() - call->time;
    for (size_t i = 0; i < record_count; i++) {
        struct record record = records[i];
        CUpti_ActivityKernel9 *kernel = (void *)record.words;
        CUpti_ActivityMemcpy6 *copy = (void *)record.words;  // A fill has these fields in the same places.
        int is_kernel = kernel->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
        uint32_t *correlation = is_kernel ? &kernel->correlationId : &copy->correlationId;
        if (*correlation != call->correlation) continue;
        *correlation += replays * IDS_PER_REPLAY;
        if (is_kernel) kernel->start += shift, kernel->end += shift, kernel->name = records[i].name;
        else copy->start += shift, copy->end += shift;
        uint64_t end = is_kernel ? kernel->end : copy->end;
        if (end > busy_until) busy_until = end;

        if (is_twist("peer") && strstr(call->name, "Peer")) make_peer_copy(&record);
        int64_t skew = atoll(getenv("STAND_IN_SKEW_NS") ?: "0");
        kernel->start += skew, kernel->end += skew;  // Every kind has them in the same place.
        if (is_twist("unfinished") && strstr(call->name, "GraphLaunch"))
            kernel->start = kernel->end = CUPTI_TIMESTAMP_UNKNOWN, holds_unfinished_work = 1;
        if (is_twist("drop") && is_kernel) __sync_fetch_and_add(&dropped, 1);
        else if (enabled_kinds[kernel->kind] && !is_twist("steal")) put_in_buffer(&record);
    }
}

static void wait_for_work(void) {
    while (now && now() <= busy_until) sched_yield();
}

// Plays calls until it is the turn of the thread that started this one.
static void *play(void *unused) {
    unsigned thread = calls[next_call].thread, last_correlation = 0;
    while (next_call < call_count && calls[next_call].thread >= thread) {
        if (calls[next_call].thread != thread) {
            pthread_t other;
            pthread_create(&other, NULL, play, NULL);
            pthread_join(other, NULL);
            continue;
        }
        struct call *call = &calls[next_call++];
        CUpti_CallbackData details = {
            .callbackSite = call->site, .functionName = call->name, .functionParams = call->parameters,
            .functionReturnValue = &call->result, .correlationId = call->correlation + replays * IDS_PER_REPLAY};
        errno = EDOM;
        if (subscriber && enabled_calls[call->domain][call->id]) subscriber(NULL, call->domain, call->id, &details);
        assert(errno == EDOM);
        if (is_twist("kill") && strstr(call->name, "DeviceSynchronize")) raise(SIGKILL);
        if (now && call->correlation != last_correlation) run_work(call);
        last_correlation = call->correlation;
    }
    return NULL;
}

void stand_in_replay(const char *with_twist) {
    twist = with_twist;
    next_call = 0;
    play(NULL);
    replays++;
    if (is_twist("fatal") && enabled_calls[CUPTI_CB_DOMAIN_STATE][CUPTI_CBID_STATE_FATAL_ERROR])
        subscriber(NULL, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &(CUpti_StateData){0});
    if (is_twist("deadlock")) pthread_mutex_lock(&lock);
}

int stand_in_is_unused(void) {
    return !subscriber && !buffer && !memchr(enabled_kinds, 1, sizeof enabled_kinds);
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    pthread_mutex_lock(&lock);
    wait_for_work();
    if (buffer && (!holds_unfinished_work || flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)) {
        give_back(NULL, 0, buffer, capacity, filled);
        buffer = NULL, filled = 0;
    }
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *start, size_t bytes, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + size_of_kind[(*record)->kind] : start;
    if (next >= start + bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    for (size_t i = 0; i < call_count; i++)
        if (calls[i].domain == domain && calls[i].id == id) return *name = calls[i].name, CUPTI_SUCCESS;
    return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *user_data) {
    if (subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = callback;
    memset(enabled_calls, 0, sizeof enabled_calls);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    if (getenv("STAND_IN_REFUSES")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    enabled_kinds[kind] = 1;
    return CUPTI_SUCCESS;
}

#define SUCCEEDS(statement) { statement; return CUPTI_SUCCESS; }

CUptiResult cuptiGetVersion(uint32_t *answer) SUCCEEDS(*answer = version)
CUptiResult cuptiGetResultString(CUptiResult result, const char **text) SUCCEEDS(*text = "STAND_IN_ERROR")
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) SUCCEEDS(subscriber = NULL)
CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) SUCCEEDS(enabled_calls[domain][id] = on)
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) SUCCEEDS(enabled_kinds[kind] = 0)
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute which, size_t *bytes, void *value) SUCCEEDS()
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) SUCCEEDS(now = clock)
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete)
    SUCCEEDS((borrow = request, give_back = complete))
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count)
    SUCCEEDS(*count = __sync_lock_test_and_set(&dropped, 0))
