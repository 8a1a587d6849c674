/* A wrapper: cuts each write to 512 bytes, to see whether the program copes with short ones.
 *
 *   cc -shared -fPIC -I include examples/tools/wrap.c -o wrap.so
 *   wakeline run --tool wrap.so -- ./app
 */
#include <sys/types.h>
#include <wakeline/tool.h>

typedef ssize_t (*write_function)(int, const void *, size_t);

static wakeline_function next_write;

static ssize_t short_write(int fd, const void *bytes, size_t count) {
    return ((write_function)next_write)(fd, bytes, count < 512 ? count : 512);
}

static int start(const wakeline_api *api) { return api->wrap("write", (wakeline_function)short_write, &next_write); }

const wakeline_tool *wakeline_tool_configure(uint32_t version) {
    static const wakeline_tool tool = {sizeof tool, WAKELINE_TOOL_VERSION, start, NULL, NULL, NULL};
    (void)version;
    return &tool;
}
