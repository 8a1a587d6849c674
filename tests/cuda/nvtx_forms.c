// Every form of every NVTX call that Wakeline records, with the values that they must return.
#include <assert.h>
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include NVTX_HEADER

#define EVENT(...) (&(nvtxEventAttributes_t){NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, __VA_ARGS__})
#define ASCII(text) .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = text
#define WIDE(text) .messageType = NVTX_MESSAGE_TYPE_UNICODE, .message.unicode = text
#define REGISTERED(handle) .messageType = NVTX_MESSAGE_TYPE_REGISTERED, .message.registered = handle
#define PAYLOAD(type, field, value) .payloadType = NVTX_PAYLOAD_TYPE_##type, .payload.field = value

static void nest(void) {
    assert(nvtxRangePop() < 0);
    assert(nvtxRangePushA("push A") == 0);
    assert(nvtxRangePushW(L"push W \u00e9\U0001F30A") == 1);
    assert(nvtxRangePushEx(EVENT(ASCII("push Ex"))) == 2);
    usleep(20000);
    for (int depth = 2; depth >= 0; depth--) assert(nvtxRangePop() == depth);
    assert(nvtxRangePop() < 0);
}

static void *end_on_another_thread(void *range) {
    nvtxNameOsThreadW(syscall(SYS_gettid), L"ender");
    assert(nvtxRangePushA("on thread") == 0 && nvtxRangePop() == 0);
    nvtxRangeEnd(*(nvtxRangeId_t *)range);
    return NULL;
}

static void start_and_end(void) {
    nvtxRangeId_t a = nvtxRangeStartA("start A"), w = nvtxRangeStartW(L"start W");
    nvtxRangeId_t ex = nvtxRangeStartEx(EVENT(WIDE(L"start Ex")));
    assert(a && w && ex && a != w && w != ex);
    nvtxRangeEnd(a);
    nvtxRangeEnd(0);
    pthread_t thread;
    pthread_create(&thread, NULL, end_on_another_thread, &w);
    pthread_join(thread, NULL);
    nvtxRangeEnd(ex);
}

static void mark(void) {
    nvtxMarkA("mark A");
    nvtxMarkW(L"mark W");
    nvtxNameCategoryA(1, "replaced");
    nvtxNameCategoryW(1, L"first");
    nvtxMarkEx(EVENT(ASCII("u64"), PAYLOAD(UNSIGNED_INT64, ullValue, UINT64_MAX), .category = 1));
    nvtxMarkEx(EVENT(ASCII("i64"), PAYLOAD(INT64, llValue, -5000000000), .category = 2));
    nvtxMarkEx(EVENT(ASCII("f64"), PAYLOAD(DOUBLE, dValue, 1e300)));
    nvtxMarkEx(EVENT(ASCII("u32"), PAYLOAD(UNSIGNED_INT32, uiValue, UINT32_MAX)));
    nvtxMarkEx(EVENT(ASCII("i32"), PAYLOAD(INT32, iValue, -7)));
    nvtxMarkEx(EVENT(ASCII("f32"), PAYLOAD(FLOAT, fValue, 0.1f)));
    nvtxMarkEx(EVENT(ASCII("nan"), PAYLOAD(DOUBLE, dValue, NAN)));
}

static void use_domains(void) {
    nvtxDomainHandle_t a = nvtxDomainCreateA("say \"a\"\n"), w = nvtxDomainCreateW(L"w");
    nvtxDomainNameCategoryA(a, 1, "of a");
    nvtxDomainNameCategoryW(w, 1, L"of w");
    nvtxStringHandle_t in_a = nvtxDomainRegisterStringA(a, "in a"), in_w = nvtxDomainRegisterStringW(w, L"in w");
    assert(nvtxDomainRangePushEx(a, EVENT(REGISTERED(in_a), .category = 1)) == 0);
    assert(nvtxDomainRangePushEx(w, EVENT(REGISTERED(in_w), .category = 1)) == 0);
    assert(nvtxDomainRangePushEx(NULL, EVENT(ASCII("in default"))) == 0);
    assert(nvtxDomainRangePop(a) == 0 && nvtxDomainRangePop(a) < 0);
    usleep(20000);
    assert(nvtxDomainRangePop(w) == 0 && nvtxRangePop() == 0);
    nvtxDomainRangeEnd(w, nvtxDomainRangeStartEx(w, EVENT(ASCII("start in w"))));

    static char long_name[100000];
    nvtxDomainMarkEx(w, EVENT(ASCII(memset(long_name, 'x', sizeof long_name - 1))));
    nvtxDomainDestroy(w);
}

static void pop_at_exit(void) { assert(nvtxRangePop() == 0); }

int main(void) {
    nvtxNameOsThreadA((uint32_t)pthread_self(), "starter");
    errno = EDOM;
    nest();
    mark();
    use_domains();
    nvtxMarkA(NULL);
    nvtxMarkEx(NULL);
    assert(errno == EDOM);
    nvtxRangePushA("until exit");
    atexit(pop_at_exit);
    start_and_end();
}
