// Stands in for libnvidia-ml.so.1. STAND_IN_CARDS has a letter for each card: its model, or `-` for one that
// we may not use. Model `v` tells only its memory. Card N's figures are made from N.
// While the file STAND_IN_HOLD exists, every call hangs. STAND_IN_LOG gets the pid of whoever starts it.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <assert.h>
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int starts, starter;

static const char *cards(void) { return getenv("STAND_IN_CARDS"); }
static unsigned number(nvmlDevice_t card) { return (size_t)card - 100; }

static void hang_if_held(void) {
    while (getenv("STAND_IN_HOLD") && !access(getenv("STAND_IN_HOLD"), F_OK)) usleep(5000);
}

static void enter(void) {
    assert(starts > 0 && starter == getpid());
    hang_if_held();
}

nvmlReturn_t nvmlInit_v2(void) {
    FILE *log = getenv("STAND_IN_LOG") ? fopen(getenv("STAND_IN_LOG"), "a") : NULL;
    if (log) fprintf(log, "%d\n", getpid()), fclose(log);
    hang_if_held();
    if (!*cards()) return NVML_ERROR_DRIVER_NOT_LOADED;
    starts++, starter = getpid();
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *card) {
    enter();
    if (index >= strlen(cards())) return NVML_ERROR_INVALID_ARGUMENT;
    if (cards()[index] == '-') return NVML_ERROR_NO_PERMISSION;
    *card = (nvmlDevice_t)(size_t)(100 + index);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *address, nvmlDevice_t *card) {
    unsigned bus;
    if (sscanf(address, "0000:%x:00.0", &bus) != 1) return NVML_ERROR_NOT_FOUND;
    return nvmlDeviceGetHandleByIndex_v2(bus - 0x1a, card);
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *card) {
    char own[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    for (unsigned index = 0; index < strlen(cards()); index++)
        if (!nvmlDeviceGetHandleByIndex_v2(index, card) && !nvmlDeviceGetUUID(*card, own, sizeof own))
            if (!strcmp(uuid, own)) return NVML_SUCCESS;
    return NVML_ERROR_NOT_FOUND;
}

static unsigned watts(nvmlDevice_t card) { return 100 * (number(card) + 1); }

static unsigned long long millijoules(nvmlDevice_t card) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000000ull + now.tv_nsec / 1000) * watts(card) / 1000;
}

#define GIVES(statement) { enter(); statement; return NVML_SUCCESS; }
#define MEASURES(statement) GIVES(if (cards()[number(card)] == 'v') return NVML_ERROR_NOT_SUPPORTED; statement)

nvmlReturn_t nvmlShutdown(void) GIVES(starts--)
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) GIVES(*count = strlen(cards()))
nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t card, unsigned *index) GIVES(*index = number(card))
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t card, char *name, unsigned room)
    GIVES(snprintf(name, room, "Model %c", cards()[number(card)]))
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t card, char *uuid, unsigned room)
    GIVES(snprintf(uuid, room, "GPU-0a%02x0203-0405-0607-0809-0a0b0c0d0e0f", number(card)))
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t card, nvmlMemory_t *memory)
    GIVES((*memory = (nvmlMemory_t){.total = 80ull << 30, .used = 5ull << 30}))
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t card, nvmlMemory_v2_t *memory)
    MEASURES(assert(memory->version == nvmlMemory_v2); memory->used = (8ull << 30) + number(card))
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t card, nvmlUtilization_t *busy)
    MEASURES((*busy = (nvmlUtilization_t){.gpu = 90 + number(card), .memory = 7}))
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t card, unsigned *power) MEASURES(*power = 1000 * watts(card))
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t card, unsigned long long *energy)
    MEASURES(*energy = millijoules(card))
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t card, nvmlTemperatureSensors_t sensor, unsigned *celsius)
    MEASURES(assert(sensor == NVML_TEMPERATURE_GPU); *celsius = 60 + number(card))
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t card, nvmlClockType_t clock, unsigned *megahertz)
    MEASURES(*megahertz = clock == NVML_CLOCK_SM ? 1980 : clock == NVML_CLOCK_MEM ? 2619 : 1)
// An older driver's, so only under its old name.
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t card, unsigned long long *reasons)
    MEASURES(*reasons = number(card) == 1 ? nvmlClocksEventReasonSwPowerCap : nvmlClocksEventReasonGpuIdle)
