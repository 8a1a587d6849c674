// As much of HIP as hip_player.c needs, on sdk_double_hsa.c. Like the real one, it fills and copies within a device by kernels.
#include "sdk_double.h"
#include <pthread.h>

typedef rocprofiler_dim3_t dim3;
extern struct double_table hsa_table;
int hsa_init(void), hsa_signal_wait_scacquire(void), hsa_amd_memory_async_copy(int, int, size_t);
int hsa_amd_memory_pool_allocate(int, size_t, void **), hsa_amd_memory_pool_free(void *);
int hsa_signal_store_screlease(int, uint64_t, uint64_t, dim3, dim3, uint32_t);

static struct double_table table;
static uint64_t copier, filler, captured_kernel;
static _Atomic uint64_t handles = 16;
static __thread int gpu, is_capturing, captured;
static struct { char bytes[1 << 20]; size_t size; } code;

static uint64_t load(const void *bytes, size_t size, const char *name) { return hsa_table.load ? hsa_table.load(bytes, size, name) : 0; }

__attribute__((constructor)) static void on_load(void) {
    static struct double_table compiler;
    rocprofiler_register_library_api_table("hip_compiler", NULL, 0, (void *[]){&compiler}, 1, NULL);
}

static void start(void) {
    rocprofiler_register_library_api_table("hip", NULL, 0, (void *[]){&table}, 1, NULL);
    hsa_init();
    hsa_amd_memory_pool_allocate(-1, 4096, &(void *){0});
    copier = load(NULL, 0, "__amd_rocclr_copyBuffer"), filler = load(NULL, 0, "__amd_rocclr_fillBufferAligned");
}

static int run(uint64_t kernel, uint64_t stream, dim3 grid, dim3 block, uint32_t shared) {
    if (is_capturing) return captured_kernel = kernel, captured++, 0;
    return hsa_signal_store_screlease(gpu, stream + 1, kernel, (dim3){grid.x * block.x, grid.y * block.y, grid.z * block.z}, block, shared);
}

static int run_small(uint64_t kernel, uint64_t stream) { return run(kernel, stream, (dim3){1, 1, 1}, (dim3){64, 1, 1}, 0); }

static int read_code(const char *path) {
    FILE *file = fopen(path, "r");
    code.size = fread(code.bytes, 1, sizeof code.bytes, file);
    // HIP waits for HSA in calls that make no row, too.
    return hsa_signal_wait_scacquire(), fclose(file);
}

static int replay(uint64_t stream) {
    for (int i = 0; i < captured; i++) run_small(captured_kernel, stream);
    return 0;
}

static void enter(const char *name, const void *arguments, size_t size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    if (table.enter) table.enter(name, arguments, size);
}

static int leave(int result) { return table.leave ? table.leave(result) : result; }

// The parameters are a, b, c and so on. Those that a body does not need are left out at the end.
#define API(name, parameters, fields, values, ...) \
    int name parameters { struct { fields; } arguments = {UNWRAP values}; return enter(#name, &arguments, sizeof arguments), leave((__VA_ARGS__)); }
#define UNWRAP(...) __VA_ARGS__
#define API1(name, A, ...) API(name, (A a), A a, (a), __VA_ARGS__)
#define API2(name, A, B, ...) API(name, (A a, B b), A a; B b, (a, b), __VA_ARGS__)
#define API4(name, A, B, C, D, ...) API(name, (A a, B b, C c, D d), A a; B b; C c; D d, (a, b, c, d), __VA_ARGS__)

API1(hipSetDevice, int, gpu = a, 0)
API2(hipModuleLoad, void *, const char *, read_code(b))
API(hipModuleGetFunction, (uint64_t *a, void *b, const char *c), void *a, (a), *a = load(code.bytes, code.size, c), 0)
API2(hipMalloc, void **, size_t, b >> 40 ? 2 : hsa_amd_memory_pool_allocate(gpu, b, a))
API1(hipFree, void *, hsa_amd_memory_pool_free(a))
API1(hipStreamCreate, uint64_t *, *a = ++handles, 0)
API1(hipStreamCreateWithFlags, uint64_t *, *a = ++handles, 0)
API1(hipStreamDestroy, uint64_t, 0)
API1(hipStreamSynchronize, uint64_t, hsa_signal_wait_scacquire())
API(hipDeviceSynchronize, (void), char none, (0), hsa_signal_wait_scacquire())
API1(hipEventCreate, uint64_t *, *a = ++handles, 0)
API2(hipEventRecord, uint64_t, uint64_t, 0)
API1(hipEventSynchronize, uint64_t, hsa_signal_wait_scacquire())
API1(hipStreamBeginCapture, uint64_t, is_capturing = 1, captured = 0)
API1(hipStreamEndCapture, uint64_t, is_capturing = 0)
API1(hipGraphInstantiate, void *, 0)
API2(hipGraphLaunch, void *, uint64_t, replay(b))
API4(hipMemcpy, void *, void *, size_t, int, run_small(copier, 0))
API4(hipMemcpyDtoDAsync, void *, void *, size_t, uint64_t, run_small(copier, d))
API4(hipMemsetD32Async, void *, int, size_t, uint64_t, run_small(filler, d))
API(hipMemcpyAsync, (void *a, void *b, size_t c, int d, uint64_t e), void *a; void *b; size_t c; int d; uint64_t e, (a, b, c, d, e),
    hsa_amd_memory_async_copy(gpu, d + 1, c))
API(hipModuleLaunchKernel, (uint64_t a, int x, int y, int z, int i, int j, int k, int shared, uint64_t stream),
    uint64_t a; dim3 grid; dim3 block; int shared; uint64_t stream, (a, {x, y, z}, {i, j, k}, shared, stream),
    run(a, stream, arguments.grid, arguments.block, shared))

// The player compiles nothing where its cache exists.
#define ABSENT(name) void name(void) { abort(); }
ABSENT(hiprtcCreateProgram) ABSENT(hiprtcCompileProgram) ABSENT(hiprtcGetCodeSize) ABSENT(hiprtcGetCode)
