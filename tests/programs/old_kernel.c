// Restarts itself under a filter that refuses what old kernels and sandboxes lack, then forks and
// makes enough calls to fill several chunks.
// expect: parent.dat write 20000
// expect: child.dat write 20000
#include "common.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define REFUSE(number, error) \
    BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | error)

int main(int argc, char **argv) {
    if (argc == 1) {
        struct sock_filter rules[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            REFUSE(SYS_madvise, EINVAL),
            REFUSE(SYS_remap_file_pages, ENOSYS),
            BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        };
        struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
        CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
        return execl(own_path(), argv[0], "filtered", NULL);
    }
    pid_t pid = fork();
    int fd = create(pid ? "parent.dat" : "child.dat");
    for (int i = 0; i < 20000; i++) put(fd, 1);
    return pid ? reap(pid) != 0 : 0;
}
