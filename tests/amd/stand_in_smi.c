// rocm-smi, or with -DAMD_SMI amd-smi, for amd_kit.py's machine. It lists the GPUs backwards. The one at node 2 is an
// older card, and the one at node 3 tells only its memory.
//
//   STAND_IN_GPUS          how many there are
//   STAND_IN_AMD_SMI       amd-smi's major version, and STAND_IN_ROCM_SMI rocm-smi's
//   STAND_IN_PARTITIONS    they share a PCI address, and tell their nodes instead
#include <rocm_smi/rocm_smi.h>
#include <stdlib.h>
#include <time.h>

#define NO RSMI_STATUS_NOT_SUPPORTED
#define TELL(is_known, place, value) (*(place) = (is_known) ? (value) : 0, (is_known) ? 0 : NO)

static uint32_t setting(const char *name, const char *otherwise) { return atoi(getenv(name) ?: otherwise); }
static uint32_t gpus(void) { return setting("STAND_IN_GPUS", "0"); }
static int is_partitioned(void) { return setting("STAND_IN_PARTITIONS", "0"); }
static uint64_t address(uint64_t node) { return is_partitioned() ? node << 28 | 0x300 : 0x200 + 0x100 * node; }

// A vendor's library might start HSA, which would load the tools that this names.
static int start(void) { return getenv("HSA_TOOLS_LIB") ? RSMI_STATUS_INIT_ERROR : 0; }

static int energy(uint32_t node, uint64_t *steps, float *microjoules, uint64_t *ns) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *ns = now.tv_sec * 1000000000ull + now.tv_nsec;
    *microjoules = 15.3;
    return TELL(node != 3, steps, *ns / 1e3 * 100 * node / 15.3);
}

#ifndef AMD_SMI

#define NODE (gpus() - index)

rsmi_status_t rsmi_version_get(rsmi_version_t *version) {
    *version = (rsmi_version_t){setting("STAND_IN_ROCM_SMI", "7")};
    return 0;
}

rsmi_status_t rsmi_init(uint64_t flags) { return flags == RSMI_INIT_FLAG_THRAD_ONLY_MUTEX ? start() : NO; }
rsmi_status_t rsmi_num_monitor_devices(uint32_t *count) { return TELL(1, count, gpus()); }
rsmi_status_t rsmi_dev_pci_id_get(uint32_t index, uint64_t *id) { return TELL(1, id, address(NODE)); }
rsmi_status_t rsmi_dev_node_id_get(uint32_t index, uint32_t *id) { return TELL(is_partitioned(), id, NODE); }
rsmi_status_t rsmi_dev_busy_percent_get(uint32_t index, uint32_t *busy) { return TELL(NODE != 3, busy, 90 + NODE); }

rsmi_status_t rsmi_dev_memory_usage_get(uint32_t index, rsmi_memory_type_t type, uint64_t *used) {
    return TELL(type == RSMI_MEM_TYPE_VRAM, used, (uint64_t)NODE << 32);
}

rsmi_status_t rsmi_dev_power_get(uint32_t index, uint64_t *power, RSMI_POWER_TYPE *type) {
    *type = NODE == 2 ? RSMI_AVERAGE_POWER : RSMI_CURRENT_POWER;
    return TELL(NODE != 3, power, 100000000 * NODE);
}

rsmi_status_t rsmi_dev_energy_count_get(uint32_t index, uint64_t *steps, float *step, uint64_t *ns) {
    return energy(NODE, steps, step, ns);
}

rsmi_status_t rsmi_dev_temp_metric_get(uint32_t index, uint32_t sensor, rsmi_temperature_metric_t metric, int64_t *value) {
    return TELL(NODE + sensor < 3 && metric == RSMI_TEMP_CURRENT, value, sensor == RSMI_TEMP_TYPE_EDGE ? 50000 : 70000);
}

rsmi_status_t rsmi_dev_gpu_clk_freq_get(uint32_t index, rsmi_clk_type_t type, rsmi_frequencies_t *table) {
    uint64_t hertz = type == RSMI_CLK_TYPE_SYS ? 1700000000 : type == RSMI_CLK_TYPE_MEM ? 1600000000 : 1;
    *table = (rsmi_frequencies_t){.num_supported = 2, .current = NODE == 3 ? -1 : 1, .frequency = {500000000, hertz}};
    return 0;
}

#else // A handle is a node. Each GPU has a socket of its own.

struct power { uint64_t socket; uint32_t current, average; uint64_t rest[22]; };
struct driver { uint64_t id; uint32_t node, rest[13]; };

int amdsmi_get_lib_version(uint32_t *major) { return TELL(1, major, setting("STAND_IN_AMD_SMI", "26")); }
int amdsmi_init(uint64_t flags) { return flags == 2 && setting("STAND_IN_AMD_SMI", "26") == 26 ? start() : (abort(), NO); }

int amdsmi_get_socket_handles(uint32_t *count, uintptr_t *sockets) {
    for (uint32_t index = 0; sockets && index < *count; index++)
        sockets[index] = gpus() - index;
    return TELL(1, count, gpus());
}

int amdsmi_get_processor_handles(uintptr_t socket, uint32_t *count, uintptr_t *processors) {
    if (processors)
        *processors = socket;
    return TELL(1, count, 1);
}

int amdsmi_get_gpu_bdf_id(uintptr_t node, uint64_t *id) { return TELL(1, id, address(node)); }
int amdsmi_get_gpu_kfd_info(uintptr_t node, struct driver *info) { return TELL(is_partitioned(), &info->node, node); }
int amdsmi_get_gpu_activity(uintptr_t node, uint32_t *busy) { return TELL(1, busy, node == 3 ? 0xffff : 90 + node); }
int amdsmi_get_gpu_memory_usage(uintptr_t node, int type, uint64_t *used) { return TELL(!type, used, node << 32); }
int amdsmi_get_energy_count(uintptr_t node, uint64_t *steps, float *step, uint64_t *ns) { return energy(node, steps, step, ns); }

int amdsmi_get_power_info(uintptr_t node, struct power *power) {
    *power = (struct power){.current = node == 1 ? 100 : 0xffff, .average = node == 2 ? 200 : -1};
    return 0;
}

int amdsmi_get_temp_metric(uintptr_t node, int sensor, int metric, int64_t *value) {
    return TELL(node + sensor < 3 && !metric, value, sensor ? 70 : 50);
}

int amdsmi_get_clock_info(uintptr_t node, int type, uint32_t *megahertz) {
    return TELL(1, megahertz, node == 3 ? -1 : type == 0 ? 1700 : type == 4 ? 1600 : 1);
}

#endif
