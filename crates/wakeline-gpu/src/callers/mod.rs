//! Who made a call, for vendors whose callbacks do not say.
//!
//! The stack is walked from inside the callback. A general unwinder would take microseconds; here each
//! return address has its [`Rule`] worked out once for each thread, and a step is a look-up and two loads.
//! The vendor's libraries are left out. Its runtime and its compiler's stubs may lie in the program
//! itself, where only symbols tell them from the user's code, so the collector gets several callers.

mod rule;
mod stack;

use foldhash::HashMap;
use rule::{Registers, Rule};
use stack::Stack;
use std::cell::RefCell;
use wakeline_spool::plugin::{Function, MAX_CALLERS, OpenCall, Recorder};

/// A walk ends here even if all were the vendor's.
const MAX_FRAMES: usize = 96;
/// Past this, a thread's rules are worked out anew.
const MAX_RULES: usize = 1 << 15;

/// These two lists name libraries by what comes before the first `.`, `_` or `-`.
const CALLBACK_LIBRARIES: &str = "libwakeline libcupti libcuda libamdhip64 libhsa librocprofiler";
const VENDOR_LIBRARIES: &str = "libcudart libcublas libcublasLt libcudnn libcufft libcufftw libcufile libcurand \
    libcusolver libcusolverMg libcusparse libcusparseLt libcutensor libnccl libnvjpeg libnvperf libnvshmem libnvidia \
    libMIOpen libhipblas libhipblaslt libhipfft libhiprand libhipsolver libhipsparse libhipsparselt libomptarget librccl \
    librocblas librocfft librocrand librocshmem librocsolver librocsparse";
/// Functions of this prefix may be linked into the program, and call the driver that calls us.
const LINKABLE_RUNTIME: &str = "cuda";

/// Whose code a frame runs.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    /// What lies between a runtime's function and the walk.
    Callback,
    /// Another library of the vendor's, or generated code.
    Library,
    Program,
}

impl Owner {
    fn of(file_name: &[u8]) -> Self {
        let stem = file_name.split(|byte| b"._-".contains(byte)).next().unwrap_or_default();
        let is_among = |list: &str| list.split(' ').any(|library| library.as_bytes() == stem);
        match () {
            _ if is_among(CALLBACK_LIBRARIES) => Self::Callback,
            _ if is_among(VENDOR_LIBRARIES) => Self::Library,
            _ => Self::Program,
        }
    }
}

/// Whether a library only makes GPU calls for others.
pub fn is_vendor_library(file_name: &[u8]) -> bool {
    Owner::of(file_name) != Owner::Program
}

/// Publishes the call whose callback is running on this thread.
pub fn enter(recorder: &Recorder, function: &'static Function, correlation: i64) -> OpenCall {
    thread_local!(static WALKER: RefCell<Walker> = RefCell::default());
    if !(recorder.records)(function.family.channel()) {
        return OpenCall::UNRECORDED;
    }
    let mut callers = [0; MAX_CALLERS];
    let mut walk = |walker: &mut Walker| walker.walk(recorder, function, &mut callers);
    let count = WALKER.try_with(|walker| Some(walk(&mut *walker.try_borrow_mut().ok()?)));
    // Destructors of globals make calls after the thread's own variables have gone.
    let count = count.ok().flatten().unwrap_or_else(|| walk(&mut Walker::default()));
    recorder.enter(function, &callers[..count], correlation)
}

#[derive(Default)]
struct Walker {
    stack: Stack,
    /// By return address.
    rules: HashMap<usize, Rule>,
    /// The frame last met at each depth. Most are met there again, and then no step waits for a hash.
    last_met: Vec<(usize, Rule)>,
    /// The recorder's count when they were worked out.
    unloads: usize,
}

impl Walker {
    /// Fills `callers`, innermost first, and gives their number.
    fn walk(&mut self, recorder: &Recorder, function: &Function, callers: &mut [usize]) -> usize {
        let unloads = (recorder.unloads)();
        if unloads != self.unloads || self.rules.len() > MAX_RULES {
            self.unloads = unloads;
            self.rules.clear();
            self.last_met.clear();
        }
        let mut registers = Registers::here();
        let mut read = self.stack.reader(registers.stack_pointer, recorder.is_readable);
        let mut count = 0;
        // Nothing else would tell the function's own frame from its caller's in a stripped program.
        let mut is_function_ahead = function.name.starts_with(LINKABLE_RUNTIME);
        for depth in 0..MAX_FRAMES {
            let address = registers.return_address;
            let rule = match self.last_met.get(depth) {
                Some(&(last, rule)) if last == address => rule,
                _ => self.meet(depth, address),
            };
            if rule.owner == Owner::Program && !is_function_ahead {
                callers[count] = address;
                count += 1;
            }
            is_function_ahead &= rule.owner == Owner::Callback;
            match rule.step.filter(|_| count < callers.len()).and_then(|step| step.take(registers, &mut read))
            {
                Some(next) => registers = next,
                None => break,
            }
        }
        count
    }

    #[inline(never)]
    fn meet(&mut self, depth: usize, address: usize) -> Rule {
        let rule = *self.rules.entry(address).or_insert_with(|| Rule::at(address));
        match self.last_met.get_mut(depth) {
            Some(last) => *last = (address, rule),
            None => self.last_met.push((address, rule)),
        }
        rule
    }
}
