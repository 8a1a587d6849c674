/* Contexts and arguments: prints the program's writes, but only while a region named "checkpoint" is open.
 *
 *   cc -shared -fPIC -I include examples/tools/contexts.c -o contexts.so
 *   wakeline run --tool contexts.so -- ./app
 */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <stdio.h>
#include <wakeline/tool.h>

static const wakeline_api *api;
static wakeline_context always, in_checkpoint;

static void on_checkpoint(const wakeline_call *call, void *data) {
    (void)data;
    (call->phase == WAKELINE_PHASE_ENTER ? api->start_context : api->stop_context)(in_checkpoint);
}

/* Its own output has no callbacks, and is not in the trace. */
static void on_write(const wakeline_call *call, void *data) {
    (void)data;
    if (call->phase != WAKELINE_PHASE_EXIT) return;
    long result = (long)*call->result;
    dprintf(2, "write(%d, ..., %zu) = %ld\n", (int)call->arguments[0], (size_t)call->arguments[2],
            result < 0 ? -errno : result);
}

static int start(const wakeline_api *given) {
    api = given;
    return api->create_context(&always) || api->create_context(&in_checkpoint) ||
           api->on_calls(always, WAKELINE_DOMAIN_REGION, "checkpoint", on_checkpoint, NULL) ||
           api->on_calls(in_checkpoint, WAKELINE_DOMAIN_IO, "write", on_write, NULL) || api->start_context(always);
}

const wakeline_tool *wakeline_tool_configure(uint32_t version) {
    static const wakeline_tool tool = {sizeof tool, WAKELINE_TOOL_VERSION, start, NULL, NULL, NULL};
    (void)version;
    return &tool;
}
