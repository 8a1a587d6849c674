/* A Python whose variables the dynamic linker moves out of libpython, by copy relocations. */
extern char _PyRuntime[], PyCode_Type[];
int Py_BytesMain(int argc, char **argv);

int main(int argc, char **argv) {
    volatile char used = _PyRuntime[0] + PyCode_Type[0];
    (void)used;
    return Py_BytesMain(argc, argv);
}
