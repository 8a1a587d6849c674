// The declarations for counters that Triton's copy of the headers lacks. Where the real ones are there, they are used.
#pragma once
#include <rocprofiler-sdk/fwd.h>

#if __has_include(<rocprofiler-sdk/dispatch_counting_service.h>)
#include <rocprofiler-sdk/counters.h>
#include <rocprofiler-sdk/device_counting_service.h>
#include <rocprofiler-sdk/dispatch_counting_service.h>
#else
typedef struct {
    rocprofiler_counter_id_t id;
    const char *name, *description, *block, *expression;
    uint8_t is_constant : 1, is_derived : 1;
} rocprofiler_counter_info_v0_t;

typedef struct {
    uint64_t size;
    rocprofiler_async_correlation_id_t correlation_id;
    rocprofiler_timestamp_t start_timestamp, end_timestamp;
    rocprofiler_kernel_dispatch_info_t dispatch_info;
} rocprofiler_dispatch_counting_service_data_t;
#endif
