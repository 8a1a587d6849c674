// An HSA that does nothing but tell the SDK's double of its calls. Agents and pools are ordinals.
#include "sdk_double.h"

struct double_table hsa_table;
#define TELL(what, ...) (hsa_table.what ? (void)hsa_table.what(__VA_ARGS__) : (void)0)
#define CALL(...) return TELL(enter, __func__, "", 0), __VA_ARGS__, TELL(leave, 0), 0

int hsa_init(void) { return rocprofiler_register_library_api_table("hsa", NULL, 0, (void *[]){&hsa_table}, 1, NULL), 0; }
int hsa_signal_wait_scacquire(void) { CALL(0); }
int hsa_amd_memory_async_copy(int gpu, int direction, size_t bytes) { CALL(TELL(copy, gpu, direction, bytes)); }
int hsa_amd_memory_pool_allocate(int gpu, size_t bytes, void **address) { CALL(*address = malloc(1), TELL(memory, gpu, *address, bytes)); }
int hsa_amd_memory_pool_free(void *address) { CALL(TELL(memory, 0, address, 0), free(address)); }

// The doorbell.
int hsa_signal_store_screlease(int gpu, uint64_t queue, uint64_t kernel, rocprofiler_dim3_t grid, rocprofiler_dim3_t block, uint32_t shared) {
    CALL(TELL(dispatch, gpu, queue, kernel, grid, block, shared));
}
