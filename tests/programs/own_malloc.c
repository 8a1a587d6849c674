// Supplies its own malloc, which opens a log on first use and does I/O on it while holding
// the allocator lock. Like most allocators it cannot be re-entered.
// build: -fno-builtin
// expect: heap.log write 1600
// expect: payload.dat write 1000
#include "common.h"
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { LOGGED_SIZE = 12345 };
static atomic_flag locked = ATOMIC_FLAG_INIT;
static __thread volatile int inside;
static char *next, *end;
static int log_fd = -1;

static void *allocate(size_t size, size_t align) {
    if (inside) {
        static const char message[] = "allocator re-entered\n";
        syscall(SYS_write, 1, message, sizeof message - 1);
        syscall(SYS_exit_group, 70);
    }
    inside = 1;
    while (atomic_flag_test_and_set(&locked)) {}
    if (log_fd < 0) log_fd = create("heap.log");
    // Only one size is logged, so the total does not depend on who else allocates.
    if (size == LOGGED_SIZE) put(log_fd, 16);
    size_t need = size + align + 16;
    if (need > (size_t)(end - next)) {
        size_t chunk = need + (1 << 20);
        next = mmap(NULL, chunk, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(next != MAP_FAILED);
        end = next + chunk;
    }
    char *block = (char *)(((uintptr_t)next + 16 + align - 1) & ~(align - 1));
    ((size_t *)block)[-1] = size;
    next = block + size;
    atomic_flag_clear(&locked);
    inside = 0;
    return block;
}

// Memory is never reused, so it is always zero and free has nothing to do.
void *malloc(size_t size) { return allocate(size, 16); }
void *calloc(size_t count, size_t size) { return allocate(count * size, 16); }
void *memalign(size_t align, size_t size) { return allocate(size, align < 16 ? 16 : align); }
void *aligned_alloc(size_t align, size_t size) { return memalign(align, size); }
size_t malloc_usable_size(void *block) { return block ? ((size_t *)block)[-1] : 0; }
void free(void *block) { (void)block; }

int posix_memalign(void **out, size_t align, size_t size) {
    *out = memalign(align, size);
    return 0;
}

void *realloc(void *old, size_t size) {
    size_t kept = malloc_usable_size(old);
    void *block = allocate(size, 16);
    return old ? memcpy(block, old, kept < size ? kept : size) : block;
}

int main(void) {
    int fd = create("payload.dat");
    for (int i = 0; i < 100; i++) CHECK(write(fd, calloc(1, LOGGED_SIZE), 10) == 10);
    printf("log holds %ld bytes\n", size_of("heap.log"));
    return 0;
}
