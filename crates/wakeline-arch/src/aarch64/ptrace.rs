//! The sampler stops no thread here.
//!
//! Before it reports a stop, the kernel forgets which system call the thread was in, and the result
//! has replaced the first argument. So a call that the stop has failed or cut short cannot be made again.

use super::unwind::REGISTERS;
use crate::SystemCall;

/// Whether a stop can be hidden from the system call that it interrupts.
pub const CAN_HIDE_STOPS: bool = false;

/// There is no such thread.
#[derive(Clone, Copy)]
pub struct Stopped(core::convert::Infallible);

impl Stopped {
    pub fn read(_tid: u32) -> Option<Self> {
        None
    }

    pub fn write(&self, _tid: u32) {
        match self.0 {}
    }

    pub fn by_dwarf_number(&self) -> [u64; REGISTERS] {
        match self.0 {}
    }

    pub fn system_call(&self) -> Option<SystemCall> {
        match self.0 {}
    }

    pub fn returning(self, _result: i64) -> Self {
        self
    }

    pub fn finishing_in(self, _code: core::ops::Range<u64>) -> Self {
        self
    }
}

/// No transfer is cut short, so none needs finishing.
#[macro_export]
macro_rules! export_transfer_finisher {
    () => {};
}
