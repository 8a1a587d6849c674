// Stands in for the user library with no tool behind it, which answers that nothing is bound.
#include "omnitrace_user.h"

enum { NO_BINDING = 1 };

int USER(start_trace)(void) { return NO_BINDING; }
int USER(stop_trace)(void) { return NO_BINDING; }
int USER(start_thread_trace)(void) { return NO_BINDING; }
int USER(stop_thread_trace)(void) { return NO_BINDING; }
int USER(push_region)(const char *name) { return NO_BINDING; }
int USER(pop_region)(const char *name) { return NO_BINDING; }
int USER(progress)(const char *name) { return NO_BINDING; }
int USER(push_annotated_region)(const char *name, annotation *list, size_t count) { return NO_BINDING; }
int USER(pop_annotated_region)(const char *name, annotation *list, size_t count) { return NO_BINDING; }
int USER(annotated_progress)(const char *name, annotation *list, size_t count) { return NO_BINDING; }
