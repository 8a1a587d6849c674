// build: -pthread
#include <dftracer/dftracer.h>
#include <fcntl.h>
#include <pthread.h>
#include <stddef.h>
#include <unistd.h>
#include <wakeline.h>

// Its region is ended by the compiler's clean-up.
static void save(int step) {
    DFTRACER_C_FUNCTION_START();
    DFTRACER_C_FUNCTION_UPDATE_INT("step", step);
    int file = open("data", O_WRONLY | O_CREAT | O_APPEND, 0600);
    write(file, "12345", 5);
    fcntl(file, F_SETFD, FD_CLOEXEC);
    if (fcntl(file, F_GETFD) != FD_CLOEXEC) _exit(1);
    close(file);
}

static void *finish(void *region) {
    update_metadata_string(region, "by", "another thread");
    finalize_region(region);
    return NULL;
}

int main(void) {
    DFTRACER_C_INIT(NULL, NULL, NULL);
    wakeline_mark("ours");
    DFTRACER_C_METADATA(unused, "model", "unet");
    DFTRACER_C_REGION_START(epoch);
    DFTRACER_C_REGION_UPDATE_STR(epoch, "phase", "warm");
    for (int step = -1; step < 2; step++) save(step);
    DFTRACER_C_REGION_UPDATE_STR(epoch, "phase", "done");
    DFTRACER_C_REGION_END(epoch);

    pthread_t thread;
    struct DFTracerData *handed = initialize_region("handed", "own", DF_DATA_EVENT);
    update_metadata_int(handed, "first", 1);
    pthread_create(&thread, NULL, finish, handed);
    pthread_join(thread, NULL);
    DFTRACER_C_FINI();
}
