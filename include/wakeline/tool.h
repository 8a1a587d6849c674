/* Wakeline's API for tools. C99 or C++, with nothing to link. MIT licence.
 *
 * A tool is a shared library that defines wakeline_tool_configure() and is named by `--tool`. It may
 * run in two places, which share no memory:
 *
 *   in the program     each process of the job: callbacks around calls, and wrappers
 *   in the collector   one process of its own on each host: records, devices and counters
 *
 * Each struct starts with its size, and only ever grows at its end. Enumerations may gain values.
 * What Wakeline passes to a callback lasts until that returns. No exception or longjmp may leave one.
 */
#ifndef WAKELINE_TOOL_H
#define WAKELINE_TOOL_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Wakeline runs tools of its own version and of all earlier ones, and refuses later ones. */
#define WAKELINE_TOOL_VERSION 1

/* What the functions of wakeline_api return. */
enum wakeline_status {
    WAKELINE_OK = 0,
    WAKELINE_ERROR_ARGUMENT = 1, /* A null pointer, or a context or domain that does not exist. */
    WAKELINE_ERROR_NAME = 2,     /* No such function, table or list; or a function that cannot be wrapped. */
    WAKELINE_ERROR_PLACE = 3,    /* It works only in the other place. */
    WAKELINE_ERROR_LATE = 4,     /* It works only within the tool's start function, on that thread. */
    WAKELINE_ERROR_FULL = 5      /* Past 32 contexts, 64 on_calls or 256 wrappers in this process. */
};

/* ---- Calls ---- */

enum wakeline_domain {
    WAKELINE_DOMAIN_IO = 1,    /* POSIX and stdio. */
    WAKELINE_DOMAIN_WAIT = 2,  /* Sleeps, polls, joins, conditions, and locks that are found taken. */
    WAKELINE_DOMAIN_MPI = 3,   /* With MPI-IO. */
    WAKELINE_DOMAIN_GPU = 4,   /* CUDA and HIP. */
    WAKELINE_DOMAIN_REGION = 5 /* Nested regions of <wakeline.h>, NVTX, roctx, Kokkos and PyTorch. */
};

enum wakeline_phase { WAKELINE_PHASE_ENTER = 1, WAKELINE_PHASE_EXIT = 2 };

/* What wakeline_call.arguments points at. */
enum wakeline_layout {
    WAKELINE_LAYOUT_NONE = 0,
    WAKELINE_LAYOUT_WORDS = 1,      /* A word for each of the function's parameters: cast it to that type. */
    WAKELINE_LAYOUT_CUPTI = 2,      /* CUPTI's struct for the function, such as cudaMalloc_v3020_params. */
    WAKELINE_LAYOUT_HIP = 3,        /* The `args` of hip_api_data_t. */
    WAKELINE_LAYOUT_ROCPROFILER = 4 /* rocprofiler_hip_api_args_t. */
};

typedef struct wakeline_call {
    size_t size;
    uint32_t domain;
    uint32_t phase;
    const char *api;  /* As in the trace's `layer`, `api` or `source`: "posix", "mpi", "cuda", "nvtx"... */
    const char *name; /* Of the function or the region, cut at 255 bytes. */
    const char *op;   /* As in the trace's `op`: "read", "send", "launch"... Empty for a region. */
    const void *caller; /* The return address. NULL for GPU calls and regions. */
    const uintptr_t *arguments;
    const intptr_t *result; /* Cast it to the function's type. NULL on entry, and if it is not known. */
    uint64_t *scratch;      /* Zero at first, and kept until this call's exit. A tool's callbacks share it. */
    uint32_t layout;
} wakeline_call;

/* Runs on the calling thread, which may be in a signal handler or in the program's malloc. Signals
 * and cancellation are held off. errno is the program's, and is put back afterwards. */
typedef void (*wakeline_call_callback)(const wakeline_call *call, void *data);

/* Any function. Cast to it and from it. */
typedef void (*wakeline_function)(void);

/* ---- Records ---- */

enum wakeline_type {
    WAKELINE_TYPE_INTEGER = 1, /* Also booleans, as 0 and 1. */
    WAKELINE_TYPE_DOUBLE = 2,
    WAKELINE_TYPE_TEXT = 3
};

/* Each array has an element for each row. Of the last three, only that of `type` is not NULL. */
typedef struct wakeline_column {
    size_t size;
    const char *name;
    const uint8_t *is_known; /* Zero where the value is NULL, which the arrays give as 0 or "". */
    const int64_t *integers;
    const double *doubles;
    const char *const *texts; /* UTF-8. */
    uint32_t type;
} wakeline_column;

/* Some rows of one table. Columns may be added anywhere, so find them by name. */
typedef struct wakeline_records {
    size_t size;
    const char *table;
    size_t row_count;
    size_t column_count;
    const wakeline_column *const *columns;
} wakeline_records;

/* NULL if there is none of that name. */
static inline const wakeline_column *wakeline_column_named(const wakeline_records *records, const char *name) {
    const wakeline_column *const *column = records->columns;
    for (; column != records->columns + records->column_count; column++) {
        if (strcmp((*column)->name, name) == 0) return *column;
    }
#ifdef __cplusplus
    return nullptr;
#else
    return NULL;
#endif
}

/* Never runs twice at once for on_records. */
typedef void (*wakeline_records_callback)(const wakeline_records *records, void *data);

/* ---- What Wakeline offers ---- */

/* Callbacks that start and stop together, in one process. */
typedef uint32_t wakeline_context;

/* It lasts as long as the process. Names are copied. Each function gives a wakeline_status. */
typedef struct wakeline_api {
    size_t size;

    /* During start. A new context is stopped. */
    int (*create_context)(wakeline_context *context);
    /* At any time, from any thread, callback or signal handler. A call has its exit callback exactly
     * if it had its entry callback. Neither changes what Wakeline itself records. */
    int (*start_context)(wakeline_context context);
    int (*stop_context)(wakeline_context context);

    /* In the program, during start. With `name` NULL, it is for all of the domain. */
    int (*on_calls)(wakeline_context context, uint32_t domain, const char *name,
                    wakeline_call_callback callback, void *data);
    /* In the program, during start. `wrapper` takes the place of an I/O, sleep, poll or MPI function.
     * Whenever it runs, `*next` is the function to go on with: another wrapper, or the real one. */
    int (*wrap)(const char *name, wakeline_function wrapper, wakeline_function *next);

    /* In the collector, during start. With `table` NULL, it is for every table of the trace. */
    int (*on_records)(wakeline_context context, const char *table, wakeline_records_callback callback,
                      void *data);
    /* In the collector. Gives "devices" or "counters" to `callback`, once, before it returns. */
    int (*list)(const char *what, wakeline_records_callback callback, void *data);
} wakeline_api;

/* ---- What a tool defines ---- */

/* A tool is left out of a place for which it has no start function. If that returns other than
 * zero, the tool is off in that process, and the trace has a diagnostic. */
typedef struct wakeline_tool {
    size_t size;      /* sizeof(wakeline_tool) */
    uint32_t version; /* WAKELINE_TOOL_VERSION */
    int (*start_in_program)(const wakeline_api *api); /* Before main; again after exec, but not after fork. */
    void (*finish_in_program)(void);                  /* In exit(), after the last callback. May be NULL. */
    int (*start_in_collector)(const wakeline_api *api);
    void (*finish_in_collector)(void); /* After the last records. May be NULL. */
} wakeline_tool;

/* `version` is the latest that this Wakeline knows. NULL refuses it, and the job does not start.
 * This is also called just to check the tool, so it should do nothing but return a static. */
__attribute__((visibility("default"))) const wakeline_tool *wakeline_tool_configure(uint32_t version);

#ifdef __cplusplus
}
#endif

#endif
