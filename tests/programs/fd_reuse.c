// Uses one descriptor number for a series of files, pipes and sockets, releasing it in a
// different way each time. Also writes through duplicates and through a descriptor
// received over a socket.
// expect: plain.dat write 10
// expect: fclosed.dat write 20
// expect: ranged.dat write 30
// expect: replaced.dat write 40
// expect: duplicated.dat write 200
// expect: passed.dat write 60
// expect: temp.dat write 70
#include "common.h"
#include <sys/socket.h>

// The newest free number now goes to a socket, whose traffic belongs to no file.
static void reuse_for_socket(void) {
    int pair[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    put(pair[0], 1000);
    close(pair[0]);
    close(pair[1]);
}

static int pass_to_self(int fd) {
    int pair[2];
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0);
    union { struct cmsghdr head; char room[CMSG_SPACE(sizeof(int))]; } control = {
        .head = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.head), &fd, sizeof fd);
    char byte = 0;
    struct iovec iov = {&byte, 1};
    struct msghdr msg = {.msg_iov = &iov, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    CHECK(sendmsg(pair[0], &msg, 0) == 1 && recvmsg(pair[1], &msg, 0) == 1);
    close(fd);
    memcpy(&fd, CMSG_DATA(&control.head), sizeof fd);
    return fd;
}

int main(void) {
    int fd = create("plain.dat");
    put(fd, 10);
    close(fd);
    reuse_for_socket();

    put(fd = create("fclosed.dat"), 20);
    CHECK(fclose(fdopen(fd, "w")) == 0);
    reuse_for_socket();

    put(fd = create("ranged.dat"), 30);
    if (close_range(fd, fd, 0) != 0) close(fd);
    reuse_for_socket();

    int ends[2];
    put(fd = create("replaced.dat"), 40);
    CHECK(pipe(ends) == 0 && dup2(ends[1], fd) == fd);
    put(fd, 1000);

    fd = create("duplicated.dat");
    int copies[] = {dup(fd), dup3(fd, 70, O_CLOEXEC), fcntl(fd, F_DUPFD, 80), fcntl(fd, F_DUPFD_CLOEXEC, 90)};
    close(fd);
    for (int i = 0; i < 4; i++) put(copies[i], 50);

    put(pass_to_self(create("passed.dat")), 60);

    char name[] = "XXXXXX-temp.dat";
    put(mkstemps(name, 9), 70);
    CHECK(unlink(name) == 0);
    puts("done");
    return 0;
}
