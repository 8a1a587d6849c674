/* Three processes, joined by a pipe and a socket. The first is slow, and the second only passes things on.
 * finds: input_starvation unpack_frame */
#include "work.h"
#include <sys/socket.h>
#include <sys/wait.h>

enum { FRAMES = 70 };
static char frame[256];

FUNCTION void unpack_frame(void) { COMPUTE(is_fixed ? 0 : 9); }
FUNCTION void show_frame(void) { SLEEP(3); }

int main(int argc, char **argv) {
    int first[2], second[2];
    read_switch(argc, argv);
    if (pipe(first) || socketpair(AF_UNIX, SOCK_STREAM, 0, second))
        return 1;
    if (!fork()) {
        for (int i = 0; i < FRAMES; i++)
            if (unpack_frame(), write(first[1], frame, sizeof frame) < 0)
                return 1;
        return 0;
    }
    if (!fork()) {
        for (int i = 0; i < FRAMES; i++)
            if (read(first[0], frame, sizeof frame) < 0 || write(second[1], frame, sizeof frame) < 0)
                return 1;
        return 0;
    }
    for (int i = 0; i < FRAMES && read(second[0], frame, sizeof frame) > 0; i++)
        show_frame();
    while (wait(NULL) > 0) {}
}
