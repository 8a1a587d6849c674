mod abi;
mod cpu;
mod hooks;
mod locks;
pub mod ptrace;
mod stubs;
pub mod unwind;

pub use abi::*;
pub use cpu::*;
pub use stubs::*;
