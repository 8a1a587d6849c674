//! A thread's stack, before its addresses have names.

use crate::Binary;
use std::sync::Arc;
pub use wakeline_cpython::Frame as PythonFrame;

pub struct NativeFrame {
    /// `None` for generated code.
    pub binary: Option<Arc<Binary>>,
    /// As the binary's file has it. In a caller, it lies within the call instruction.
    pub address: u64,
    /// Where the function begins, by its unwinding table.
    pub function: Option<u64>,
    /// The frames within it are a signal handler's.
    pub is_signal_frame: bool,
}

impl NativeFrame {
    pub fn is_interpreter(&self) -> bool {
        self.binary.as_ref().is_some_and(|binary| binary.is_interpreter())
    }
}

/// Both lists begin at the root.
#[derive(Default)]
pub struct Stack {
    pub native: Vec<NativeFrame>,
    pub python: Vec<PythonFrame>,
    /// The outermost frames are missing.
    pub is_truncated: bool,
    /// The innermost native frames need not belong beneath the Python ones.
    pub is_leaf_stale: bool,
}

impl Stack {
    pub(crate) fn interpreter(&self) -> Option<&Arc<Binary>> {
        self.native.iter().find(|frame| frame.is_interpreter())?.binary.as_ref()
    }
}
