// Names files from a changing working directory and from directory descriptors, also where the C
// library changes directory by itself and where the folder is renamed.
// expect: /a/b/one.dat write 10
// expect: /a/two.dat write 20
// expect: /a/b/three.dat write 30
// expect: /a/b/walked.dat write 40
// expect: /c/b/moved.dat write 50
// expect: /c/up.dat write 60
#include "common.h"
#include <ftw.h>

static int visit(const char *path, const struct stat *st, int kind, struct FTW *place) {
    (void)st, (void)kind;
    if (strcmp(path + place->base, "one.dat") == 0) append("walked.dat", 40);
    return 0;
}

int main(void) {
    CHECK(mkdir("a", 0755) == 0 && mkdir("a/b", 0755) == 0);
    int top = open(".", O_RDONLY), a = open("./a/", O_PATH), b = openat(a, "b", O_RDONLY);
    CHECK(chdir("a//b") == 0);
    append("one.dat", 10);
    append("./../two.dat", 20);
    CHECK(fchdir(top) == 0);
    put(openat(dup(b), "three.dat", O_WRONLY | O_CREAT, 0644), 30);
    CHECK(nftw("a", visit, 4, FTW_CHDIR) == 0);
    CHECK(fchdir(b) == 0 && renameat(top, "a", top, "c") == 0);
    append("moved.dat", 50);
    put(openat(openat(open(".", O_RDONLY), "..", O_RDONLY), "up.dat", O_WRONLY | O_CREAT, 0644), 60);
    return 0;
}
