//! All that depends on the processor. Each one has a folder, with the same files and the same names.
//!
//! | File | Holds |
//! |---|---|
//! | `cpu.rs` | The clock, counters, system calls and the size of a page |
//! | `abi.rs`, `exports.map` | What the calling convention, ELF and glibc do differently |
//! | `hooks.rs` | The stubs and trampolines behind exported functions |
//! | `stubs.rs` | The stubs that go into other libraries' slots and tables |
//! | `locks.rs` | The shortest way through a lock |
//! | `unwind.rs` | Registers and instructions, for walking a stack |
//! | `ptrace.rs` | Hiding a stop from a thread |
//!
//! Assembly must name its user's functions and layouts, so it is in macros. A `*_code!` macro is
//! the body of a naked function, and takes the operands that its text names.

#![no_std]

#[cfg(not(all(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_endian = "little",
    target_os = "linux",
    target_env = "gnu"
)))]
compile_error!("Wakeline records only on x86-64 and aarch64 Linux with glibc");

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
mod native;

pub use native::*;

/// The smallest page, within which all bytes have the same protection. The kernel's is [`page_size`].
pub const PAGE: usize = 4096;
pub const LARGEST_PAGE: usize = 64 << 10;

/// A system call that a stopped thread is returning from.
#[derive(Clone, Copy)]
pub struct SystemCall {
    pub number: i64,
    pub arguments: [u64; 3],
    pub result: i64,
}

/// The kernel's code that a signal handler returns to, where that has no usable unwinding table.
pub struct SignalReturn {
    pub code: [u8; 8],
    /// From the stack pointer to the interrupted registers, which are in DWARF's order.
    pub registers_offset: u64,
}
