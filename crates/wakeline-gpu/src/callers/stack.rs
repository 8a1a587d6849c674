//! Reading the calling thread's stack without faulting, whatever the unwind tables say.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;
use wakeline_arch::PAGE;

/// With no limit on its size, the main stack is said to reach down to the heap, which may grow into that
/// range. The kernel keeps at least this much for the stack.
const MAX_STACK_BYTES: usize = 64 << 20;

/// The addresses of a thread's own stack, or none if they are unknown.
pub struct Stack(Range<usize>);

impl Default for Stack {
    fn default() -> Self {
        let (mut attributes, mut start, mut bytes) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
        // SAFETY: the attributes are used only if they were filled.
        unsafe {
            if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
                libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut bytes);
                libc::pthread_attr_destroy(attributes.as_mut_ptr());
            }
        }
        let end = start as usize + bytes;
        Self(end - bytes.min(MAX_STACK_BYTES)..end)
    }
}

impl Stack {
    /// Reads words for one walk. On any other stack, such as a coroutine's, it asks about each page.
    #[inline(always)]
    pub fn reader(
        &self,
        stack_pointer: usize,
        is_readable: extern "C" fn(usize) -> bool,
    ) -> impl FnMut(usize) -> Option<usize> + use<> {
        let mut readable =
            if self.0.contains(&stack_pointer) { stack_pointer..self.0.end & !7 } else { 0..0 };
        move |address| {
            address.is_multiple_of(size_of::<usize>()).then_some(())?;
            if !readable.contains(&address) {
                is_readable(address).then_some(())?;
                let page = address & !(PAGE - 1);
                readable = page..page + PAGE;
            }
            // SAFETY: it is aligned, and lies in a readable page.
            Some(unsafe { (address as *const usize).read_volatile() })
        }
    }
}
