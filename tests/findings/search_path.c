/* Each module is looked for in hundreds of folders.
 * finds: metadata_storm find_module */
#include "work.h"
#include <sys/stat.h>

FUNCTION int find_module(int module) {
    int found = 0;
    for (int folder = 0; folder < (is_fixed ? 1 : 1500); folder++) {
        char path[] = "modules.a.a";
        path[8] += folder % 26;
        path[10] += module % 26;
        found += !stat(path, &(struct stat){0});
    }
    return found;
}

FUNCTION void link_module(void) { COMPUTE(3); }

int main(int argc, char **argv) {
    read_switch(argc, argv);
    for (int module = 0; module < 100 && !find_module(module); module++)
        link_module();
}
