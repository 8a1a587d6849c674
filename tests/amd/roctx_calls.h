// The headers at hand give the new library's calls only as the types of its tables.
#include <roctracer/roctracer_ext.h>
#include <roctracer/roctx.h>

struct hsa_agent_s;
struct ihipStream_t;
#include <rocprofiler-sdk-roctx/api_trace.h>

__typeof__(*(roctxProfilerPause_fn_t)0) roctxProfilerPause;
__typeof__(*(roctxProfilerResume_fn_t)0) roctxProfilerResume;
__typeof__(*(roctxNameOsThread_fn_t)0) roctxNameOsThread;

int stand_in_calls(void);
