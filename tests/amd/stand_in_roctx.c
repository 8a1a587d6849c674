// roctx and roctracer with no tool attached. With -DNEW it has the calls of rocprofiler-sdk's library too.
// STAND_IN_RANGE_ID makes every range's id the same.
#include "roctx_calls.h"
#include <stdlib.h>

static _Thread_local int level;
static _Atomic int calls;

int stand_in_calls(void) { return calls; }

void roctxMarkA(const char *message) { calls++; }
int roctxRangePushA(const char *message) { return calls++, level++; }
int roctxRangePop(void) { return calls++, level ? --level : -1; }
void roctxRangeStop(roctx_range_id_t id) { calls++; }

roctx_range_id_t roctxRangeStartA(const char *message) {
    static _Atomic roctx_range_id_t last;
    const char *same = getenv("STAND_IN_RANGE_ID");
    return calls++, same ? atol(same) : ++last;
}

#ifdef NEW
int roctxProfilerPause(roctx_thread_id_t tid) { return calls++, 11; }
int roctxProfilerResume(roctx_thread_id_t tid) { return calls++, 12; }
int roctxNameOsThread(const char *name) { return calls++, 13; }
#else
void roctracer_start(void) { calls++; }
void roctracer_stop(void) { calls++; }
#endif
