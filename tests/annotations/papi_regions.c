// Two regions that overlap, with a known number of page faults in each. Prints the calls' results.
// build: -lpapi
#include <papi.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void fault(int pages) {
    while (pages--) *(char *)mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

int main(void) {
    int results[8], count = 0;
    results[count++] = PAPI_hl_region_begin("all");
    results[count++] = PAPI_hl_region_begin("first");
    fault(200);
    results[count++] = PAPI_hl_read("first");
    results[count++] = PAPI_hl_region_begin("second");
    fault(400);
    results[count++] = PAPI_hl_region_end("first");
    fault(800);
    results[count++] = PAPI_hl_region_end("second");
    results[count++] = PAPI_hl_region_end("all");
    results[count++] = PAPI_hl_stop();
    for (int index = 0; index < count; index++) printf("%d ", results[index]);
}
