// Omnitrace's user API, as far as the tests use it. -DPREFIX= chooses between its two names.
#include <stddef.h>
#include <stdint.h>

#define JOIN(prefix, name) prefix##_user_##name
#define EXPAND(prefix, name) JOIN(prefix, name)
#define USER(name) EXPAND(PREFIX, name)

enum { NONE, STRING, SIZE_T, INT64, UINT64, FLOAT64, VOID_P, INT32, UINT32, FLOAT32, INT16, UINT16 };

typedef struct {
    const char *name;
    uintptr_t type;
    void *value;
} annotation;

int USER(start_trace)(void);
int USER(stop_trace)(void);
int USER(start_thread_trace)(void);
int USER(stop_thread_trace)(void);
int USER(push_region)(const char *);
int USER(pop_region)(const char *);
int USER(progress)(const char *);
int USER(push_annotated_region)(const char *, annotation *, size_t);
int USER(pop_annotated_region)(const char *, annotation *, size_t);
int USER(annotated_progress)(const char *, annotation *, size_t);
