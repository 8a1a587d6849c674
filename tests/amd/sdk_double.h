// A double of rocprofiler-sdk 1.x, and what its parts share. A service that has a file of its own uses the second half.
//
// SDK_DOUBLE_FAULTS lists ways to misbehave, and SDK_DOUBLE_VERSION replaces the major version. STAND_IN_GPUS is the
// number of GPUs, and SDK_DOUBLE_HIDDEN that of the first ones, which the process cannot use.
#pragma once
#define _GNU_SOURCE
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/buffer.h>
#include <rocprofiler-sdk/buffer_tracing.h>
#include <rocprofiler-sdk/external_correlation.h>
#include <rocprofiler-sdk/registration.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STATUS(name) ROCPROFILER_STATUS_ERROR_##name
#define OK ROCPROFILER_STATUS_SUCCESS
#define REQUIRE(condition, name) do { if (!(condition)) return STATUS(name); } while (0)
#define COUNT(array) (sizeof(array) / sizeof *(array))
// For what the real one would not survive.
#define FORBID(condition) do { if (condition) fprintf(stderr, "sdk double: %s\n", #condition), abort(); } while (0)

// What the stand-in runtimes offer in place of their tables of functions. The SDK fills it in. A GPU is an ordinal.
struct double_table {
    void (*enter)(const char *function, const void *arguments, size_t size);
    int (*leave)(int result);
    uint64_t (*load)(const void *code, size_t size, const char *kernel);
    void (*dispatch)(int gpu, uint64_t queue, uint64_t kernel, rocprofiler_dim3_t grid, rocprofiler_dim3_t block, uint32_t shared);
    void (*copy)(int gpu, rocprofiler_memory_copy_operation_t direction, size_t bytes);
    void (*memory)(int gpu, void *address, size_t bytes);  // The host's if `gpu` is negative. No bytes frees it.
};
int rocprofiler_register_library_api_table(const char *name, void *import, uint32_t version, void **tables, uint64_t count, uint64_t *id);

// Triton's copy of callback_tracing.h is not C.
typedef void (*double_callback)(rocprofiler_callback_tracing_record_t, rocprofiler_user_data_t *, void *);

enum { DOUBLE_CONTEXTS = 16, DOUBLE_BUFFERS = 32, DOUBLE_GPUS = 8 };

struct double_context {
    bool is_started, samples_pcs, counts;
    int client;
    struct { double_callback function; void *data; uint64_t operations; } callbacks[ROCPROFILER_CALLBACK_TRACING_LAST];
    rocprofiler_buffer_id_t buffers[ROCPROFILER_BUFFER_TRACING_LAST];
    rocprofiler_external_correlation_id_request_cb_t answer;
    uint64_t answered_kinds;
};

// By handle, from 1 on.
extern struct double_context double_contexts[DOUBLE_CONTEXTS];
// The first is the CPU.
extern rocprofiler_agent_v0_t double_agents[1 + DOUBLE_GPUS];
extern bool double_has_hsa;

bool double_fault(const char *name);
// Whether a client's `initialize` is running.
bool double_is_configuring(void);
// These three give null or false for an unknown id.
struct double_context *double_context(rocprofiler_context_id_t id);
const rocprofiler_agent_v0_t *double_agent(rocprofiler_agent_id_t id);
bool double_has_buffer(rocprofiler_buffer_id_t id);
static inline int double_setting(const char *variable, int otherwise) { return getenv(variable) ? atoi(getenv(variable)) : otherwise; }
uint64_t double_now(void);
void double_emit(rocprofiler_buffer_id_t buffer, uint32_t category, uint32_t kind, const void *record, size_t size);
rocprofiler_async_correlation_id_t double_correlation(uint64_t context, int request_kind);
void double_fill_table(struct double_table *table);

// A service may define these. They are called on the launching thread.
void double_sample_pcs(const rocprofiler_kernel_dispatch_info_t *dispatch);
__attribute__((weak)) void double_count_dispatch(const rocprofiler_kernel_dispatch_info_t *dispatch);
