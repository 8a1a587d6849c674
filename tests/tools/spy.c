/* Writes a line for each callback of the domain SPY_DOMAIN to spy.log, and does all that a callback may do.
 * TAG names it. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <wakeline/tool.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t entries;

static void note(const char *text) {
    int fd = open("spy.log", O_WRONLY | O_APPEND | O_CREAT, 0644);
    dprintf(fd, TAG "|%d|%s\n", (int)getpid(), text);
    close(fd);
}

static void on_call(const wakeline_call *call, void *data) {
    char line[600], result[32] = "";
    int error = errno;
    const uintptr_t none[5] = {0}, *words = call->layout == WAKELINE_LAYOUT_NONE ? none : call->arguments;
    int many = call->layout == WAKELINE_LAYOUT_WORDS;
    (void)data;
    pthread_mutex_lock(&lock);
    if (call->phase == WAKELINE_PHASE_ENTER) *call->scratch += ++entries;
    if (call->result) snprintf(result, sizeof result, "%d", (int)*call->result);
    snprintf(line, sizeof line, "%u|%s|%s|%s|%u|%d %d %d %d %d|%s|%d|%lu", call->phase, call->api, call->name, call->op,
             call->layout, (int)words[0], (int)words[1], many ? (int)words[2] : 0, many ? (int)words[3] : 0,
             many ? (int)words[4] : 0, result, error, (unsigned long)*call->scratch);
    /* Long enough for other threads to wait for the lock. */
    usleep(200);
    note(line);
    pthread_mutex_unlock(&lock);
    errno = EDOM;
}

static int start(const wakeline_api *api) {
    wakeline_context context;
    const char *domain = getenv("SPY_DOMAIN");
    note("start");
    return !domain || api->create_context(&context) ||
           api->on_calls(context, (uint32_t)atoi(domain), getenv("SPY_NAME"), on_call, NULL) ||
           api->start_context(context);
}

static void finish(void) { note("finish"); }

const wakeline_tool *wakeline_tool_configure(uint32_t version) {
    static const wakeline_tool tool = {sizeof tool, WAKELINE_TOOL_VERSION, start, finish, NULL, NULL};
    (void)version;
    return &tool;
}
