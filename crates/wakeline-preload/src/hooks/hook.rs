//! A hooked function, and where its calls go.

use super::Shape;
use super::files::{Effect, Offset, Target};
use crate::elf::{self, Object};
use crate::{arch, sys};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use wakeline_spool::plugin::Function;

pub type Trampoline = unsafe extern "C" fn();

#[repr(C)]
pub struct Hook {
    /// Where the stub jumps: to [`arch::first_call`], and from then on to what that has chosen.
    route: AtomicPtr<()>,
    pub(super) real: AtomicUsize,
    /// Of a variadic function.
    pub fixed_arguments: u8,
    pub(super) is_older_abi: bool,
    /// Whether `real` is glibc's own.
    is_glibc: AtomicBool,
    pub(super) shape: Shape,
    pub(super) function: Function,
    /// The object that `real` is in, if that is not glibc.
    interposer: AtomicUsize,
    trampoline: Trampoline,
    /// The function to call in the end. For a variadic one, its twin that takes a list.
    twin: &'static str,
}

const _: () = assert!(core::mem::offset_of!(Hook, route) == 0);

impl Hook {
    pub(super) const fn new(
        function: Function,
        shape: Shape,
        (trampoline, twin, fixed_arguments): (Trampoline, &'static str, u8),
        is_older_abi: bool,
    ) -> Self {
        let (route, real, interposer) =
            (AtomicPtr::new(arch::first_call as *mut ()), AtomicUsize::new(0), AtomicUsize::new(0));
        let is_glibc = AtomicBool::new(false);
        Self {
            route,
            fixed_arguments,
            is_older_abi,
            is_glibc,
            shape,
            function,
            real,
            interposer,
            trampoline,
            twin,
        }
    }

    /// Valid once it has been resolved, as it is for a call that has come through its own stub.
    #[inline(always)]
    pub(super) fn real(&self) -> usize {
        self.real.load(Acquire)
    }

    #[inline(always)]
    pub(super) fn is_glibc(&self) -> bool {
        self.is_glibc.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn resolved(&self) -> &Self {
        if self.real() == 0 {
            self.resolve();
        }
        self
    }

    pub(super) fn interposer(&self) -> Option<usize> {
        Some(self.interposer.load(Relaxed)).filter(|handle| *handle != 0)
    }

    /// Another library may define the name. If it looks up functions it is taken for a wrapper,
    /// which we stand in front of. If not, it may be a function that only shares the name, with
    /// other arguments, and calls go straight to it; whatever it calls in turn is recorded.
    pub extern "C" fn resolve(&self) {
        /// Reached by a program that probes for a function which its glibc is too old to have.
        extern "C" fn absent() -> isize {
            *sys::errno() = libc::ENOSYS;
            -1
        }
        let looks_up = |object: &Object| {
            object.imports().any(|import| import.name == c"dlsym" || import.name == c"dlvsym")
        };
        let (mut real, mut route) = (absent as *const () as usize, self.trampoline as usize);
        if let Some((object, own)) = elf::next_function(self.function.name.as_bytes(), self.is_older_abi) {
            let twin = object
                .function(self.twin.as_bytes(), self.is_older_abi)
                .filter(|_| object.is_glibc() || looks_up(&object));
            (real, route) = twin.map_or((own, own), |twin| (twin, route));
            self.is_glibc.store(object.is_glibc(), Relaxed);
            if twin.is_some() && !object.is_glibc() {
                self.interposer.store(object.handle(), Relaxed);
            }
        }
        if route != real {
            route = self.shorter_route(real).unwrap_or(route);
        }
        self.real.store(real, Release);
        self.route.store(route as _, Release);
    }

    /// Where its calls go, if not to its trampoline.
    fn shorter_route(&self, real: usize) -> Option<usize> {
        let trampoline: Trampoline = match self.shape {
            Shape::Wait(call) if call.is_needless() => return Some(real),
            Shape::Wait(call) => return call.quick_route(self),
            Shape::File(Target::Fd(0), Effect::Transfer(Offset::Current)) => arch::transfer_trampoline,
            Shape::File(Target::Fd(0), Effect::Transfer(Offset::Given(3))) => arch::positioned_trampoline,
            _ => return None,
        };
        Some(trampoline as usize)
    }
}
