//! PyTorch's operators, through a global `at::RecordFunction` callback.
//!
//! PyTorch's ITT and NVTX modes hold for one thread and take the place of `torch.profiler`. A global
//! callback sees every thread, runs beside any profiler, and needs no Python.

use super::stack::Stack;
use crate::elf::Object;
use crate::markers::bytes_of;
use crate::nest::Nest;
use crate::open_ranges;
use crate::thread::{self, Thread};
use core::cell::Cell;
use core::ffi::c_char;
use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::plugin::Loss;
use wakeline_spool::{Channel, Header, Source, Trouble};

const ADD_CALLBACK: &str = "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE";
const NAME: &str = "_ZNK2at14RecordFunction4nameEv";
const IS_ASYNC: &str = "_ZNK2at14RecordFunction7isAsyncEv";
/// It is younger than the layout of [`Callback`], which once held `std::function`s.
const PROOF_OF_LAYOUT: &str = "_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE";

/// Of `at::RecordScope`: operators, autograd's nodes, TorchScript's functions and `record_function`.
const SCOPES: [usize; 4] = [0, 1, 2, 7];
const MAX_DEPTH: usize = 4096;

/// `at::RecordFunctionCallback`
#[repr(C)]
struct Callback {
    start: *const (),
    end: extern "C" fn(function: usize, context: usize),
    sampling_probability: f64,
    /// One for each scope, and then those that ask for inputs, outputs and ids. PyTorch has 13 in all;
    /// the rest keep later ones off.
    flags: [bool; 64],
}

static NAME_OF: AtomicUsize = AtomicUsize::new(0);
static IS_ASYNC_OF: AtomicUsize = AtomicUsize::new(0);

/// A thread's part. It starts as zeros.
pub struct State {
    nest: Nest,
    /// The address of each open `at::RecordFunction`.
    open: Stack<Cell<usize>, MAX_DEPTH>,
}

impl State {
    pub fn release(&self, thread: &Thread) {
        self.nest.abandon(thread);
        self.open.release();
    }
}

/// For each object that has been relocated. Its constructors need not have run: PyTorch makes its list
/// of callbacks at the first use.
pub fn observe(thread: &Thread, object: &Object) {
    let header = thread.spool().header;
    if thread.spool().plan.channels & Channel::TorchOps.bit() == 0 || !object.defines(ADD_CALLBACK) {
        return;
    }
    header.conditions_met.fetch_or(Header::TORCH_MET, Relaxed);
    if !thread.spool().records_our_rank() {
        return;
    }
    let [Some(add), Some(name), Some(is_async), Some(_)] =
        [ADD_CALLBACK, NAME, IS_ASYNC, PROOF_OF_LAYOUT].map(|name| object.function(name.as_bytes(), false))
    else {
        return thread.notice(Trouble::TorchUnseen, b"This PyTorch has callbacks of an unknown form");
    };
    match NAME_OF.compare_exchange(0, name, Relaxed, Relaxed) {
        Ok(_) => IS_ASYNC_OF.store(is_async, Relaxed),
        Err(first) if first == name => return,
        Err(_) => return thread.notice(Trouble::TorchUnseen, b"The process has a second copy of PyTorch"),
    }
    // SAFETY: that is its type. A class with trivial copies is passed as a C struct is.
    let add = unsafe { transmute::<usize, extern "C" fn(Callback) -> u64>(add) };
    let flags = core::array::from_fn(|index| SCOPES.contains(&index));
    add(Callback { start: start_callback as _, end, sampling_probability: 1.0, flags });
}

returning_empty_unique_ptr!(start_callback, start);

fn name_of<'a>(function: usize) -> &'a [u8] {
    // SAFETY: that is the method's type, and the name lasts as long as the function.
    unsafe {
        bytes_of(transmute::<usize, extern "C" fn(usize) -> *const c_char>(NAME_OF.load(Relaxed))(function))
    }
}

/// As a collective is, which another thread ends.
fn is_async(function: usize) -> bool {
    // SAFETY: that is the method's type.
    unsafe { transmute::<usize, extern "C" fn(usize) -> bool>(IS_ASYNC_OF.load(Relaxed))(function) }
}

extern "C" fn start(function: usize) {
    let Some(thread) = thread::current() else { return };
    if is_async(function) {
        return open_ranges::start(thread, Source::Torch, 0, function as u64, name_of(function));
    }
    let State { nest, open } = &thread.runtimes.torch;
    let Some(entry) = open.entries(thread).and_then(|entries| entries.get(open.depth.get())) else {
        if thread.spool().records(Channel::Regions) {
            thread.spool().count_loss(Loss::Event);
        }
        return;
    };
    entry.set(function);
    open.depth.set(open.depth.get() + 1);
    let name = || name_of(function);
    nest.begin(thread, Source::Torch, name, |record| thread.append_event(record, name()));
}

extern "C" fn end(function: usize, _: usize) {
    let Some(thread) = thread::current() else { return };
    let State { nest, open } = &thread.runtimes.torch;
    let entries = open.entries(thread).and_then(|entries| entries.get(..open.depth.get()));
    match entries.and_then(|entries| entries.iter().rposition(|entry| entry.get() == function)) {
        // A `record_function` may end out of turn, and then takes those inside it along.
        Some(depth) => (depth..open.depth.replace(depth)).for_each(|_| nest.end(thread, Source::Torch)),
        None => open_ranges::stop(thread, Source::Torch, 0, function as u64),
    }
}
