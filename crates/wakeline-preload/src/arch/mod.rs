//! All that depends on the processor.

#[macro_use]
mod cxx;

#[cfg(target_arch = "x86_64")]
#[macro_use]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;
#[cfg(target_arch = "x86_64")]
#[macro_use]
mod x86_64_foreign;
#[cfg(target_arch = "x86_64")]
pub use x86_64_foreign::*;
#[cfg(target_arch = "x86_64")]
mod x86_64_transfer;

#[cfg(not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")))]
compile_error!("Wakeline records on x86-64 Linux with glibc only");
