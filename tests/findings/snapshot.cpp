// A solver stops to write, sync and rename its state.
// finds: blocking_checkpoint write_snapshot
#include "work.h"
#include <vector>

FUNCTION void write_snapshot(const std::vector<char> &state) {
    FILE *file = fopen("state.tmp", "w");
    fwrite(state.data(), 1, state.size(), file);
    fflush(file);
    fsync(fileno(file));
    fclose(file);
    if (rename("state.tmp", "state"))
        exit(1);
}

FUNCTION void solve() { COMPUTE(6); }

int main(int argc, char **argv) {
    read_switch(argc, argv);
    std::vector<char> state(24 << 20, 1);
    for (int step = 1; step <= 60; step++) {
        solve();
        if (step % 12 == 0 && !is_fixed)
            write_snapshot(state);
    }
}
