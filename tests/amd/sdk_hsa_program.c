// Calls the double's HSA itself, as OpenMP's offloading would.
int hsa_init(void), hsa_signal_wait_scacquire(void), hsa_amd_memory_async_copy(int gpu, int direction, long bytes);
int hsa_amd_memory_pool_allocate(int gpu, long bytes, void **address), hsa_amd_memory_pool_free(void *address);

int main(void) {
    void *block;
    hsa_init();
    hsa_amd_memory_pool_allocate(0, 8192, &block);
    hsa_amd_memory_async_copy(0, 3, 100);
    hsa_signal_wait_scacquire();
    return hsa_amd_memory_pool_free(block);
}
