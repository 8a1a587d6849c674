/* Lists: prints the host's devices, and the counters that work on it.
 *
 *   cc -shared -fPIC -I include examples/tools/devices.c -o devices.so
 *   wakeline run --tool devices.so -- true
 */
#include <inttypes.h>
#include <stdio.h>
#include <wakeline/tool.h>

static void on_devices(const wakeline_records *devices, void *data) {
    const char *const *kinds = wakeline_column_named(devices, "kind")->texts;
    const char *const *names = wakeline_column_named(devices, "name")->texts;
    const int64_t *indices = wakeline_column_named(devices, "index")->integers;
    (void)data;
    for (size_t row = 0; row < devices->row_count; row++) {
        printf("device %s %" PRId64 " %s\n", kinds[row], indices[row], names[row]);
    }
}

static void on_counters(const wakeline_records *counters, void *data) {
    const char *const *names = wakeline_column_named(counters, "name")->texts;
    const int64_t *available = wakeline_column_named(counters, "available")->integers;
    (void)data;
    for (size_t row = 0; row < counters->row_count; row++) {
        if (available[row]) printf("counter %s\n", names[row]);
    }
}

static int start(const wakeline_api *api) {
    return api->list("devices", on_devices, NULL) || api->list("counters", on_counters, NULL);
}

const wakeline_tool *wakeline_tool_configure(uint32_t version) {
    static const wakeline_tool tool = {sizeof tool, WAKELINE_TOOL_VERSION, NULL, NULL, start, NULL};
    (void)version;
    return &tool;
}
