// hsa_player STEP...: a program that uses HSA directly. Its kernel is hip_player's, from the file KERNEL_CACHE.
// build: -lhsa-runtime64 -pthread -ldl
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <hsa/hsa_ext_amd.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wakeline.h>

#define OK(call) assert((call) == 0)

enum { BYTES = 1 << 20, QUEUE_SIZE = 64 };
static struct side {
    hsa_agent_t agent;
    hsa_amd_memory_pool_t pool;
    char *memory;
} host, device;
static hsa_queue_t *queue;
static uint64_t kernel;
// Each piece of work adds one to `done`, and takes it off when it is over.
static hsa_signal_t done, hurdle, none;

static hsa_status_t take_pool(hsa_amd_memory_pool_t pool, void *first) {
    *(hsa_amd_memory_pool_t *)first = pool;
    return HSA_STATUS_INFO_BREAK;
}

// The last GPU stays.
static hsa_status_t take_agent(hsa_agent_t agent, void *unused) {
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    struct side *side = type == HSA_DEVICE_TYPE_GPU ? &device : &host;
    side->agent = agent;
    hsa_amd_agent_iterate_memory_pools(agent, take_pool, &side->pool);
    return HSA_STATUS_SUCCESS;
}

static void open_device(void) {
    hsa_code_object_reader_t reader;
    hsa_executable_t executable;
    hsa_executable_symbol_t symbol;
    OK(hsa_init());
    OK(hsa_iterate_agents(take_agent, NULL));
    OK(hsa_code_object_reader_create_from_file(open(getenv("KERNEL_CACHE"), O_RDONLY), &reader));
    OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &executable));
    OK(hsa_executable_load_agent_code_object(executable, device.agent, reader, NULL, NULL));
    OK(hsa_executable_freeze(executable, NULL));
    OK(hsa_executable_get_symbol_by_name(executable, "_Z3addPi.kd", &device.agent, &symbol));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));
    OK(hsa_queue_create(device.agent, QUEUE_SIZE, HSA_QUEUE_TYPE_MULTI, NULL, NULL, -1, -1, &queue));
    OK(hsa_signal_create(0, 0, NULL, &done));
    OK(hsa_signal_create(0, 0, NULL, &hurdle));
}

static void allocate(void) {
    OK(hsa_amd_memory_pool_allocate(host.pool, BYTES / 2, 0, (void **)&host.memory));
    OK(hsa_amd_memory_pool_allocate(device.pool, BYTES, 0, (void **)&device.memory));
}

static void submit(const void *packet, uint16_t header) {
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(50);
    uint16_t *slot = (uint16_t *)queue->base_address + 32 * (index % queue->size);
    memcpy(slot + 1, (uint16_t *)packet + 1, 62);
    __atomic_store_n(slot, header, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static void launch(hsa_signal_t signal, int times) {
    hsa_kernel_dispatch_packet_t packet = {0, 3, 32, 2, 1, 0, 128, 6, 2, 0, 256, kernel, .completion_signal = signal};
    if (signal.handle) hsa_signal_add_relaxed(signal, times);
    while (times--) submit(&packet, HSA_PACKET_TYPE_KERNEL_DISPATCH);
}

static void put_barrier(hsa_signal_t awaited) {
    hsa_signal_add_relaxed(done, 1);
    hsa_barrier_and_packet_t packet = {.dep_signal = {awaited}, .completion_signal = done};
    submit(&packet, HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER);
}

static void wait_for(hsa_signal_t signal) {
    OK(hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX, HSA_WAIT_STATE_BLOCKED));
}

static void copy(struct side *to, struct side *from, size_t bytes) {
    hsa_signal_add_relaxed(done, bytes != 0);
    OK(hsa_amd_memory_async_copy(to->memory, to->agent, from->memory + 8192, from->agent, bytes, 1, &hurdle, done));
}

static void *on_thread(void *unused) {
    hsa_signal_t own;
    OK(hsa_signal_create(0, 0, NULL, &own));
    launch(own, 100);
    wait_for(own);
    OK(hsa_signal_destroy(own));
    return NULL;
}

static void run_threads(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, on_thread, NULL);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

static void time_own_work(void) {
    hsa_amd_profiling_dispatch_time_t of_kernel;
    hsa_amd_profiling_async_copy_time_t of_copy;
    OK(hsa_amd_profiling_set_profiler_enabled(queue, 1) || hsa_amd_profiling_async_copy_enable(true));
    launch(done, 1), wait_for(done);
    OK(hsa_amd_profiling_get_dispatch_time(device.agent, done, &of_kernel));
    copy(&device, &host, 64), wait_for(done);
    OK(hsa_amd_profiling_get_async_copy_time(done, &of_copy));
    OK(hsa_amd_profiling_set_profiler_enabled(queue, 0) || hsa_amd_profiling_async_copy_enable(false));
    printf("%lu %lu\n", of_kernel.end - of_kernel.start, of_copy.end - of_copy.start);
}

static void use_hip(void) {
    void *hip = dlopen("libamdhip64.so.6", RTLD_NOW), *memory;
    OK(((int (*)(int))dlsym(hip, "hipInit"))(0));
    OK(((int (*)(void **, size_t))dlsym(hip, "hipMalloc"))(&memory, 4096));
    OK(((int (*)(void *, int, size_t))dlsym(hip, "hipMemset"))(memory, 0, 4096));
    OK(((int (*)(void))dlsym(hip, "hipDeviceSynchronize"))());
}

int main(int count, char **steps) {
    for (char *argument; (argument = *++steps);) {
        char *verb = strsep(&argument, ":");
        int number = argument ? atoi(argument) : 0;
#define IS(name) !strcmp(verb, name)
        if (IS("open")) open_device();
        else if (IS("close")) OK(hsa_shut_down());
        else if (IS("allocate")) allocate();
        else if (IS("too-much")) assert(hsa_amd_memory_pool_allocate(device.pool, 1ul << 50, 0, &(void *){0}));
        else if (IS("pin")) OK(hsa_amd_memory_lock(malloc(4096), 4096, NULL, 0, &(void *){0}));
        else if (IS("free")) OK(hsa_amd_memory_pool_free(device.memory));
        else if (IS("launch")) launch(done, number);
        else if (IS("launch-silent")) launch(none, number);
        else if (IS("barrier")) put_barrier(none);
        else if (IS("hold")) hsa_signal_store_relaxed(hurdle, 1), put_barrier(hurdle);
        else if (IS("release")) hsa_signal_store_screlease(hurdle, 0);
        else if (IS("upload")) copy(&device, &host, number);
        else if (IS("download")) copy(&host, &device, number);
        else if (IS("copy")) copy(&device, &device, number);
        else if (IS("bad-copy")) assert(hsa_amd_memory_async_copy(0, host.agent, 0, host.agent, 8, 0, 0, done));
        else if (IS("fill")) OK(hsa_amd_memory_fill(device.memory, 7, number));
        else if (IS("wait")) wait_for(done);
        else if (IS("pending")) assert(hsa_signal_load_scacquire(done) == number);
        else if (IS("destroy")) OK(hsa_queue_destroy(queue));
        else if (IS("threads")) run_threads();
        else if (IS("time")) time_own_work();
        else if (IS("hip")) use_hip();
        else if (IS("start")) wakeline_start();
        else if (IS("stop")) wakeline_stop();
        else if (IS("sleep")) usleep(1000 * number);
        else if (IS("fork")) fork() ? assert(wait(&number) > 0 && number == 0) : exit(0);
        else if (IS("kill")) raise(SIGKILL);
        else abort();
    }
}
