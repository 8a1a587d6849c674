// callers SCENE: calls the stand-in runtime from stacks of several shapes. It needs no nvcc.
// build: -pthread -fno-ipa-icf
#include <alloca.h>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <ucontext.h>
#include <utility>

#define APART __attribute__((noipa))

extern "C" int cudaLaunchKernel(), __cudaLaunchKernel();
static volatile int work;

// What nvcc makes of a kernel and of a kernel template.
APART void __device_stub__Z4fillPi(int *) { work = __cudaLaunchKernel(); }
APART void fill(int *cell) { __device_stub__Z4fillPi(cell); }
static void __device_stub__ZN4grid5scaleIiEEvPT_(int *) { work = cudaLaunchKernel(); }
namespace grid {
template <class T> void __wrapper__device_stub_scale(T *&cell) { __device_stub__ZN4grid5scaleIiEEvPT_(cell); }
template <class T> void scale(T *cell) { __wrapper__device_stub_scale(cell); }
}

APART void fill(int *cell, int) {
    fill(cell), work = 0;  // site: fill
}

APART void with_alloca(int bytes) {
    *(volatile char *)alloca(bytes) = 0;
    fill(nullptr), work = 0;  // site: with_alloca
}

APART void on_thread() {
    grid::scale<int>(nullptr), work = 0;  // site: on_thread
}

APART void in_coroutine() {
    fill(nullptr), work = 0;  // site: in_coroutine
}

APART void at_exit() {
    fill(nullptr), work = 0;  // site: at_exit
}

// The stack ends at a page that cannot be read.
static void run_coroutine(void (*body)()) {
    const size_t bytes = 1 << 18;
    char *stack = (char *)mmap(nullptr, bytes + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack + bytes, 4096, PROT_NONE);
    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = {stack, 0, bytes}, there.uc_link = &here;
    makecontext(&there, body, 0);
    swapcontext(&here, &there);
}

// Functions whose unwind tables are missing, or lead far up the stack, just past its end, or anywhere.
#define CALLER(name, before, after)                                                                       \
    extern "C" void name();                                                                               \
    asm(".pushsection .text\n.type " #name ", @function\n" #name ":" before "\npush %rbp\nmov $-4096, %rbp\n" \
        "call cudaLaunchKernel@PLT\npop %rbp\nret\n" after "\n.size " #name ", . - " #name "\n.popsection");
CALLER(without_tables, "", "")
CALLER(far_up, ".cfi_startproc\n.cfi_def_cfa_offset 0x70000000", ".cfi_endproc")
CALLER(past_the_end, ".cfi_startproc\n.cfi_def_cfa_offset 2048", ".cfi_endproc")
CALLER(anywhere, ".cfi_startproc\n.cfi_def_cfa %rbp, 16", ".cfi_endproc")

template <int number> APART void numbered() { fill(nullptr), work = number; }
template <int... numbers> void call_each(std::integer_sequence<int, numbers...>) { (numbered<numbers>(), ...); }

int main(int, char **arguments) {
    std::string scene = arguments[1];
    if (scene == "shapes") {
        fill(nullptr, 0);
        with_alloca(100);
        std::thread(on_thread).join();
        run_coroutine(in_coroutine);
        atexit(at_exit);
    } else if (scene == "lies") {
        for (auto caller : {without_tables, far_up, past_the_end, anywhere}) caller(), run_coroutine(caller);
    } else {
        for (int round = 0; round < 2; round++) call_each(std::make_integer_sequence<int, 300>());
    }
    puts("done");
}
