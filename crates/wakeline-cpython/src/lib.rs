//! Reads the Python stack of a thread of another process, for CPython 3.9 to 3.14, without pausing it.
//!
//! [`Runtime::in_file`] finds the interpreter among the files that a process maps, and
//! [`Interpreter::stack`] reads a thread. No byte of the other process is trusted.

mod chain;
mod code;
mod interpreter;
mod layout;
mod lines;
mod memory;
mod runtime;
mod threads;

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

pub use interpreter::Interpreter;
pub use runtime::{Runtime, Unsupported, Version};

/// The most frames that a stack holds.
pub const MAX_DEPTH: usize = 1024;

/// How much of a thread's stack was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stack {
    /// The thread is in no Python function, or the interpreter has not started or has ended.
    Empty,
    Whole,
    /// Deeper than [`MAX_DEPTH`]: the outermost frames are missing.
    Cut,
    /// The innermost calls returned while they were being read, and are missing. Their callers are right.
    Callers,
}

/// Why a stack could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The next read may well succeed.
    #[error("the stack changed while it was being read")]
    Torn,
    #[error("reading the process's memory is not permitted")]
    Refused,
    #[error("the process has ended")]
    Gone,
}

/// One Python call. Cloning, hashing and comparing it normally touch no text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: Arc<Function>,
    /// None where the instruction has no line, or a caller moved on while it was being read.
    pub line: Option<u32>,
    /// Whether this is the outermost frame of one C call of `_PyEval_EvalFrameDefault`.
    pub is_entry: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Function {
    hash: u64,
    name: String,
    file: String,
}

impl Function {
    fn new(name: String, file: String) -> Self {
        Self { hash: foldhash::fast::FixedState::default().hash_one((&name, &file)), name, file }
    }

    /// `Loader.next_batch` from 3.11 on, and `next_batch` before.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// As the interpreter has it: it may be relative, or no path at all, such as `<string>`.
    pub fn file(&self) -> &str {
        &self.file
    }
}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}
