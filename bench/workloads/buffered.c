/* buffered DIR [OPS]: 8-byte fwrite calls. Nearly all stay in the stream's buffer, so a hook's
 * own cost shows without a system call's noise. */
#include "bench.h"

int main(int argc, char **argv) {
    if (argc < 2) return fputs("usage: buffered DIR [OPS]\n", stderr), 2;
    long ops = arg_or(argc, argv, 2, 1000000);
    char path[4096];
    snprintf(path, sizeof path, "%s/buffered", argv[1]);
    FILE *file = fopen(path, "w");
    if (!file) die(path);
    uint64_t c0 = cpu_ns(), t0 = now_ns();
    for (long i = 0; i < ops; i++)
        if (fwrite(&i, sizeof i, 1, file) != 1) die(path);
    report("buffered", ops, 1, now_ns() - t0, cpu_ns() - c0, 0);
}
