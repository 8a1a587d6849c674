// Makes its first I/O calls between a failed dlopen and dlerror, and looks up what comes after it.
// build: -ldl
// expect: between.dat write 10
#include "common.h"
#include <dlfcn.h>

int main(void) {
    CHECK(!dlopen("./absent.so", RTLD_NOW));
    append("between.dat", 10);
    printf("%s\n", dlerror());
    printf("next is the first: %d\n", dlsym(RTLD_NEXT, "write") == dlsym(RTLD_DEFAULT, "write"));
    printf("MPI: %d\n", dlsym(RTLD_DEFAULT, "MPI_Init") != NULL);
    return 0;
}
