// Uses formatted, line and character I/O, also in the forms that the compiler inlines, and leaves
// one stream for exit to flush. Streams on memory belong to no file.
// expect: text.dat write 28890
// expect: text.dat read 86670
// expect: inlined.dat write 10005
// expect: inlined.dat read 10005
// expect: unclosed.dat write 5000
// expect: floats.dat write 65
#include "common.h"

int main(void) {
    FILE *text = fopen("text.dat", "w+");
    for (int i = 0; i < 6000; i++) fprintf(text, "%d\n", i);
    long sum = 0;
    rewind(text);
    for (int value; fscanf(text, "%d", &value) == 1;) sum += value;
    rewind(text);
    for (char line[16]; fgets(line, sizeof line, text);) sum++;
    CHECK(fseek(text, 0, SEEK_SET) == 0);
    char *line = NULL;
    for (size_t room; getline(&line, &room, text) > 0;) sum++;

    FILE *inlined = fopen("inlined.dat", "w");
    fputs("head\n", inlined);
    for (int i = 0; i < 10000; i++) putc_unlocked('x', inlined);
    CHECK(fclose(inlined) == 0 && (inlined = fopen("inlined.dat", "r")));
    while (getc_unlocked(inlined) != EOF) sum++;

    FILE *unclosed = fopen("unclosed.dat", "w");
    for (int i = 0; i < 5000; i++) {
        putc_unlocked('x', unclosed);
        if (i == 100) fflush(NULL);
    }

    const char *many = "%.1f %.1f %.1f %.1f %.1f %.1f %.1f %.1f %.1f %.1f %d %d %d %d %d %d %d %s\n";
    fprintf(fopen("floats.dat", "w"), many, 1., 2., 3., 4., 5., 6., 7., 8., 9., 0., 1, 2, 3, 4, 5, 6, 7, "on a stack");
    printf(many, 1., 2., 3., 4., 5., 6., 7., 8., 9., 0., 1, 2, 3, 4, 5, 6, 7, "on a stack");

    size_t size;
    FILE *memory = open_memstream(&line, &size);
    CHECK(fprintf(memory, "%ld", sum) > 0 && fclose(memory) == 0);
    puts(line);
    return 0;
}
