/* Records in the collector: writes every row of every table to records-HOST.txt, one a line.
 * It is never loaded into the program.
 *
 *   cc -shared -fPIC -I include examples/tools/records.c -o records.so
 *   wakeline run --tool records.so -- ./app
 */
#define _POSIX_C_SOURCE 200809L
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>
#include <wakeline/tool.h>

static FILE *out;

static void put_text(const char *text) {
    for (; *text; text++) fputc(*text == '\n' || *text == '\t' ? ' ' : *text, out);
}

static void on_records(const wakeline_records *records, void *data) {
    (void)data;
    for (size_t row = 0; row < records->row_count; row++) {
        fputs(records->table, out);
        for (size_t place = 0; place < records->column_count; place++) {
            const wakeline_column *column = records->columns[place];
            if (!column->is_known[row]) continue;
            fprintf(out, "\t%s=", column->name);
            if (column->type == WAKELINE_TYPE_INTEGER) fprintf(out, "%" PRId64, column->integers[row]);
            if (column->type == WAKELINE_TYPE_DOUBLE) fprintf(out, "%.17g", column->doubles[row]);
            if (column->type == WAKELINE_TYPE_TEXT) put_text(column->texts[row]);
        }
        fputc('\n', out);
    }
}

static int start(const wakeline_api *api) {
    char host[256] = "", path[300];
    wakeline_context context;
    gethostname(host, sizeof host - 1);
    snprintf(path, sizeof path, "records-%s.txt", host);
    out = fopen(path, "a");
    return !out || api->create_context(&context) || api->on_records(context, NULL, on_records, NULL) ||
           api->start_context(context);
}

static void finish(void) { fclose(out); }

const wakeline_tool *wakeline_tool_configure(uint32_t version) {
    static const wakeline_tool tool = {sizeof tool, WAKELINE_TOOL_VERSION, NULL, NULL, start, finish};
    (void)version;
    return &tool;
}
