// Prints the name, memory and PCI bus of each GPU that HSA shows, or with an argument the bus of each that HIP shows.
// build: -lamdhip64 -lhsa-runtime64
#include <hip/hip_runtime_api.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>

static hsa_status_t first_size(hsa_amd_memory_pool_t pool, void *bytes) {
    hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SIZE, bytes);
    return HSA_STATUS_INFO_BREAK;
}

static hsa_status_t show(hsa_agent_t agent, void *unused) {
    hsa_device_type_t type;
    char name[64];
    size_t bytes = 0;
    uint32_t address;
    hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
    if (type == HSA_DEVICE_TYPE_GPU) {
        hsa_agent_get_info(agent, HSA_AGENT_INFO_NAME, name);
        hsa_agent_get_info(agent, (hsa_agent_info_t)HSA_AMD_AGENT_INFO_BDFID, &address);
        hsa_amd_agent_iterate_memory_pools(agent, first_size, &bytes);
        printf("%s %zu %u\n", name, bytes, address >> 8);
    }
    return HSA_STATUS_SUCCESS;
}

int main(int count, char **words) {
    if (count == 1)
        return hsa_init() || hsa_iterate_agents(show, NULL);
    for (int device = 0, bus; hipDeviceGetAttribute(&bus, hipDeviceAttributePciBusId, device) == hipSuccess; device++)
        printf("%d\n", bus);
    return 0;
}
