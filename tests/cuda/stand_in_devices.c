// A stand-in driver with devices. STAND_IN_ORDINALS has a digit for each: its card in stand_in_nvml.c.
// With STAND_IN_HIDES_BUS they have no PCI address. STAND_IN_SERIAL makes their UUIDs differ from other tests'.
#define cuInit inject
#include "stand_in_driver.c"
#undef cuInit

#define cuDriverGetVersion as_declared
#include <cuda.h>
#include <stdio.h>
#include <string.h>
#undef cuDeviceGetUuid

static int has_started;

static const char *ordinals(void) { return getenv("STAND_IN_ORDINALS") ?: "0"; }
static int card(CUdevice device) { return ordinals()[device] - '0'; }

CUresult cuInit(unsigned flags) {
    int result = getenv("CUDA_INJECTION64_PATH") ? inject(flags) : 0;
    has_started = 1;
    return result;
}

#define GIVES(statement) { if (!has_started) return CUDA_ERROR_NOT_INITIALIZED; statement; return CUDA_SUCCESS; }

CUresult cuDeviceGetCount(int *count) GIVES(*count = strlen(ordinals()))
CUresult cuDeviceGet(CUdevice *device, int ordinal) GIVES(*device = ordinal)
CUresult cuDeviceGetPCIBusId(char *address, int room, CUdevice device)
    GIVES(if (getenv("STAND_IN_HIDES_BUS")) return CUDA_ERROR_NOT_SUPPORTED;
          snprintf(address, room, "0000:%02X:00.0", 0x1a + card(device)))
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
    GIVES((*uuid = (CUuuid){{10, card(device), 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}});
          if (getenv("STAND_IN_SERIAL")) strncpy(uuid->bytes + 2, getenv("STAND_IN_SERIAL"), 14))
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device)
    GIVES(*value = which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 128
                   : which == CU_DEVICE_ATTRIBUTE_CLOCK_RATE         ? 2000000 : 0)
