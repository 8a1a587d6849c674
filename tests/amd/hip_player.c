// hip_player STEP...: a HIP program that needs no hipcc. Its kernel is compiled once, and kept in the file KERNEL_CACHE.
// build: -lamdhip64 -lhiprtc -pthread -ldl
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wakeline.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
// The double of rocprofiler-sdk has a HIP without these.
#pragma weak hipHostMalloc
#pragma weak hipMemset3DAsync
#pragma weak hipDeviceReset
#define CHECK(call) do { int status = (call); if (status) fprintf(stderr, "%s: %d\n", #call, status), exit(1); } while (0)

int hiprtcCreateProgram(void **program, const char *source, const char *name, int, const char **, const char **);
int hiprtcCompileProgram(void *program, int option_count, const char **options);
int hiprtcGetCodeSize(void *program, size_t *size);
int hiprtcGetCode(void *program, char *code);

enum { CELLS = 1 << 18 };
static int on_host[CELLS], *on_device;
static hipFunction_t kernel;
static hipStream_t stream;
static int their_calls;

static void compile(const char *path) {
    void *program;
    size_t size;
    const char *source = "__global__ void add(int *cells) { atomicAdd(&cells[threadIdx.x], 1); }";
    CHECK(hiprtcCreateProgram(&program, source, "add.hip", 0, NULL, NULL));
    CHECK(hiprtcCompileProgram(program, 0, NULL));
    CHECK(hiprtcGetCodeSize(program, &size));
    char *code = malloc(size);
    CHECK(hiprtcGetCode(program, code));
    FILE *file = fopen(path, "w");
    assert(fwrite(code, size, 1, file) == 1 && fclose(file) == 0);
}

static void prepare(int device) {
    hipModule_t module;
    const char *cache = getenv("KERNEL_CACHE");
    CHECK(hipSetDevice(device));
    if (access(cache, R_OK)) compile(cache);
    CHECK(hipModuleLoad(&module, cache));
    CHECK(hipModuleGetFunction(&kernel, module, "_Z3addPi"));
    CHECK(hipMalloc((void **)&on_device, sizeof on_host));
    CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
}

static void launch(hipStream_t stream, int times) {
    while (times--) CHECK(hipModuleLaunchKernel(kernel, 4, 3, 2, 32, 2, 1, 256, stream, (void *[]){&on_device}, NULL));
}

static void *on_thread(void *unused) {
    hipStream_t own;
    CHECK(hipStreamCreateWithFlags(&own, hipStreamNonBlocking));
    launch(own, 50);
    CHECK(hipStreamSynchronize(own));
    CHECK(hipStreamDestroy(own));
    return NULL;
}

static void run_threads(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, on_thread, NULL);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

static void run_graph(void) {
    hipGraph_t graph;
    hipGraphExec_t executable;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    launch(stream, 3);
    usleep(250000);  // A tracer that asked after the stream now would end the capture.
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&executable, graph, NULL, NULL, 0));
    CHECK(hipGraphLaunch(executable, stream));
}

static void wait_for_event(void) {
    hipEvent_t event;
    CHECK(hipEventCreate(&event));
    CHECK(hipEventRecord(event, stream));
    CHECK(hipEventSynchronize(event));
}

// As roctracer is called, but it traces nothing.
static int their_tracer(unsigned domain, unsigned id, void *data) { return their_calls += domain == 3, -1; }

static void set_tracer(void *tracer) {
    ((void (*)(void *))dlsym(dlopen("libamdhip64.so.6", RTLD_LAZY), "hipRegisterTracerCallback"))(tracer);
}

static void launch_late(void) { launch(stream, 5); }

static void copy_pinned(void) {
    void *pinned;
    CHECK(hipHostMalloc(&pinned, sizeof on_host, 0));
    CHECK(hipMemcpyAsync(on_device, pinned, sizeof on_host, hipMemcpyHostToDevice, stream));
}

// The null stream has work that it owes, beside a stream that would then wait for another's long kernel.
static void launch_beside_null(void) {
    hipStream_t quick;
    CHECK(hipStreamCreate(&quick));
    launch(NULL, 1);
    launch(hipStreamPerThread, 10);
    usleep(250000);
    launch(quick, 1);
    CHECK(hipStreamSynchronize(quick));
    CHECK(hipStreamSynchronize(hipStreamPerThread));
}

int main(int count, char **steps) {
    for (char *argument; (argument = *++steps);) {
        char *verb = strsep(&argument, ":");
        int number = argument ? atoi(argument) : 0;
#define IS(name) !strcmp(verb, name)
        if (IS("prepare")) prepare(number);
        else if (IS("launch")) launch(stream, number);
        else if (IS("launch-null")) launch(NULL, number);
        else if (IS("upload")) CHECK(hipMemcpyAsync(on_device, on_host, sizeof on_host, hipMemcpyHostToDevice, stream));
        else if (IS("download")) CHECK(hipMemcpy(on_host, on_device, 4096, hipMemcpyDeviceToHost));
        else if (IS("copy")) CHECK(hipMemcpyDtoDAsync(on_device, on_device + 1024, 2048, stream));
        else if (IS("fill")) CHECK(hipMemsetD32Async(on_device, 7, 128, stream));
        else if (IS("sync")) CHECK(hipStreamSynchronize(stream));
        else if (IS("sync-device")) CHECK(hipDeviceSynchronize());
        else if (IS("sync-event")) wait_for_event();
        else if (IS("free")) CHECK(hipFree(on_device));
        else if (IS("too-much")) assert(hipMalloc(&(void *){0}, 1ul << 50) != hipSuccess);
        else if (IS("threads")) run_threads();
        else if (IS("graph")) run_graph();
        else if (IS("capture")) CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
        else if (IS("end-capture")) CHECK(hipStreamEndCapture(stream, &(hipGraph_t){0}));
        else if (IS("late")) atexit(launch_late);
        else if (IS("pinned")) copy_pinned();
        else if (IS("beside-null")) launch_beside_null();
        else if (IS("fill-3d"))
            CHECK(hipMemset3DAsync((hipPitchedPtr){on_device, 64, 64, 2}, 0, (hipExtent){64, 2, 2}, stream));
        else if (IS("set")) hipSetDevice(number);
        else if (IS("malloc")) CHECK(hipMalloc(&(void *){0}, number));
        else if (IS("reset")) CHECK(hipDeviceReset());
        else if (IS("start")) wakeline_start();
        else if (IS("stop")) wakeline_stop();
        else if (IS("profile")) set_tracer(their_tracer);
        else if (IS("unprofile")) set_tracer(NULL), assert(their_calls > 0);
        else if (IS("sleep")) usleep(1000 * number);
        else if (IS("fork")) fork() ? assert(wait(&number) > 0 && number == 0) : _exit(0);
        else if (IS("print")) printf("%d\n", on_host[0]);
        else if (IS("kill")) raise(SIGKILL);
        else abort();
    }
}
