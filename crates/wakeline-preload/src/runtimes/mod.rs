//! Regions and waits that compilers and parallel runtimes tell us about.

pub mod functions;
pub mod kokkos;
pub mod openmp;
pub mod stack;
pub mod torch;

use crate::annotations::named::Named;
use crate::nest::Nest;
use crate::thread::Thread;
use stack::Stack;
use wakeline_spool::Trouble;

/// A thread's part. It starts as zeros.
pub struct State {
    functions: Stack<functions::Frame, { functions::MAX_DEPTH }>,
    openmp: openmp::State,
    kokkos: Nest,
    torch: torch::State,
    pub roctx: Nest,
    pub named: Named,
    pub mpi: crate::mpi::ThreadState,
}

impl State {
    /// For a thread that is ending.
    pub fn release(&self, thread: &Thread) {
        self.kokkos.abandon(thread);
        self.roctx.abandon(thread);
        self.named.release(thread);
        self.torch.release(thread);
        self.functions.release();
        self.openmp.release();
        self.mpi.release(thread);
    }
}

/// Says that a runtime's events go unrecorded because of `cause`.
pub fn notice_unseen(thread: &Thread, cause: &[u8]) {
    thread.notice(Trouble::RuntimeUnseen, cause);
}
