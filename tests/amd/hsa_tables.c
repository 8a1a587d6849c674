// hsa_tables MAJOR LENGTH: starts the tool as an HSA would whose table of AMD's functions has that version and
// length. Calls one function, and prints how many the tool has replaced.
// build: -ldl
#include <assert.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096, CORE_LENGTH = 125, PLAIN_FUNCTION = 10 };
typedef long function(long, long, long, long, long, long, long, long, long, long);
struct table {
    uint32_t major, bytes, step, reserved;
    function *entries[];
};

static long weigh(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j;
}

// It ends where memory does.
static struct table *make_table(int major, int length) {
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(mprotect(pages + PAGE, PAGE, PROT_NONE) == 0);
    size_t bytes = sizeof(struct table) + length * sizeof(function *);
    struct table *table = (struct table *)(pages + PAGE - bytes);
    *table = (struct table){major, bytes};
    while (length--) table->entries[length] = weigh;
    return table;
}

int main(int count, char **arguments) {
    int length = atoi(arguments[2]), replaced = 0;
    struct table *amd = make_table(atoi(arguments[1]), length);
    struct {
        uint32_t version[4];
        struct table *core, *amd;
    } root = {{3, sizeof root}, make_table(2, CORE_LENGTH), amd};
    void *tool = dlopen(strtok(getenv("HSA_TOOLS_LIB"), " \""), RTLD_NOW);
    assert(((_Bool (*)(void *, long, long, void *))dlsym(tool, "OnLoad"))(&root, 0, 0, NULL));
    assert(amd->entries[PLAIN_FUNCTION](1, 2, 3, 4, 5, 6, 7, 8, 9, 10) == 385);
    while (length--) replaced += amd->entries[length] != weigh;
    printf("%d\n", replaced);
}
