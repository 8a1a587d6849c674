// build: -std=c++17
#include <dftracer/dftracer.h>

static void fail() {
    DFTRACER_CPP_FUNCTION();
    DFTRACER_CPP_FUNCTION_UPDATE("code", -3);
    throw 3;
}

int main() {
    DFTRACER_CPP_INIT("chosen/log", nullptr, nullptr);
    DFTRACER_CPP_REGION_START(outer);
    DFTRACER_CPP_REGION_DYN_UPDATE(outer, "phase", "one");
    try {
        fail();
    } catch (int) {
        DFTRACER_CPP_REGION(early);
        profiler_early.finalize();
    }
    DFTRACER_CPP_REGION_END(outer);
    DFTRACER_CPP_FINI();
}
