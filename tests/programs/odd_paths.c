// Writes files whose names hold quotes, backslashes, control characters, percent signs and
// bytes that are not UTF-8, and one whose path is over 3,000 bytes long.
// expect: quote.dat write 10
// expect: slash.dat write 20
// expect: newline.dat write 30
// expect: latin1.dat write 40
// expect: percent.dat write 50
// expect: unicode.dat write 60
// expect: deep.dat write 70
// expect: after.dat write 80
#include "common.h"

int main(void) {
    const char *names[] = {
        "say \"hi\", 'you' quote.dat", "back\\u12\\ slash.dat", "two\nlines\t\001 newline.dat",
        "caf\351 \377\376 latin1.dat", "100%d %s percent.dat", "\346\227\245\346\234\254 unicode.dat",
    };
    for (int i = 0; i < 6; i++) put(create(names[i]), 10 * (i + 1));

    char path[4096] = {0};
    for (int level = 0; level < 15; level++) {
        memset(path + strlen(path), 'a' + level, 200);
        CHECK(mkdir(path, 0755) == 0 || errno == EEXIST);
        strcat(path, "/");
    }
    strcat(path, "deep.dat");
    put(create(path), 70);
    put(create("after.dat"), 80);
    printf("longest path %zu\n", strlen(path));
    return 0;
}
