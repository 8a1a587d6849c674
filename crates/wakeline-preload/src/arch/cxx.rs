//! The C++ calling convention, where it differs from C's.

/// Defines `$name` as a C++ function that passes its one pointer to `$body`, an `extern "C"` function,
/// and returns an empty `std::unique_ptr`. The caller gives the place for such a result.
macro_rules! returning_empty_unique_ptr {
    ($name:ident, $body:path) => {
        #[cfg(target_arch = "x86_64")]
        extern "C" fn $name(result: &mut core::mem::MaybeUninit<usize>, argument: usize) -> &mut usize {
            $body(argument);
            result.write(0)
        }

        #[cfg(target_arch = "aarch64")]
        #[unsafe(naked)]
        extern "C" fn $name() {
            core::arch::naked_asm!("str xzr, [x8]", "b {body}", body = sym $body)
        }
    };
}
