//! Reads a stack that may be changing.
//!
//! Nothing can copy a running thread's frames at one instant, so a read has two steps:
//!
//! 1. **Walk** a snapshot of where the frames were last time. It counts if they show that they were in use.
//! 2. **Confirm** it with later snapshots, which also check the code objects. A call that is no longer
//!    there is dropped with all that it called, and a caller that has moved on loses its line.
//!
//! A call of a few microseconds seldom outlasts the second step, so its time would go to its caller.
//! A path of functions that has been confirmed once is therefore believed from then on.
//!
//! A thread that leaves a call and comes back to it between snapshots can still pass both steps.

use std::hash::BuildHasher;
use std::mem;

use foldhash::{HashMap, HashSet};

use crate::chain::{Chain, Kind, Link};
use crate::code::Codes;
use crate::layout::Layout;
use crate::memory::{Snapshot, Span, join};
use crate::runtime::Place;
use crate::threads::{ThreadState, Threads};
use crate::{Error, Frame, MAX_DEPTH, Runtime, Stack};

/// The most walks for one read.
const WALKS: usize = 8;
/// The further snapshots that are taken of a thread that moves, or is on a new path.
const CONFIRMATIONS: usize = 3;
const MAX_PATHS: usize = 1 << 17;

/// The Python of one process. A forked child needs its own, and `exec` ends its use.
pub struct Interpreter {
    layout: Layout,
    memory: Snapshot,
    threads: Threads,
    codes: Codes,
    /// What to copy first, by the address of a thread state.
    plans: HashMap<u64, Vec<Span>>,
    /// The hashes of the confirmed paths of functions, each from a root.
    paths: HashSet<u64>,
    chain: Chain,
    earlier_chain: Chain,
    confirmation_plan: Vec<Span>,
}

/// How the later snapshots bear out a chain, as indices of its links.
#[derive(Default)]
struct Verdict {
    /// The links before this one have returned.
    first_kept: usize,
    /// The callers before this one have no certain line.
    first_settled: usize,
    has_moved: bool,
}

impl Interpreter {
    /// `load_bias` is what the process adds to the addresses in the file of `runtime`. Reads nothing yet.
    pub fn new(runtime: &Runtime, pid: u32, load_bias: u64) -> Self {
        Self {
            layout: runtime.layout.clone(),
            memory: Snapshot::new(pid),
            threads: Threads::new(match runtime.place {
                Place::At(address) => Place::At(address.wrapping_add(load_bias)),
                Place::Behind(slot) => Place::Behind(slot.wrapping_add(load_bias)),
            }),
            codes: Codes::default(),
            plans: HashMap::default(),
            paths: HashSet::default(),
            chain: Chain::default(),
            earlier_chain: Chain::default(),
            confirmation_plan: Vec::new(),
        }
    }

    /// Replaces `frames` with a thread's stack, root first, or with nothing on an error.
    /// `tid` is the kernel's id of the thread in the process's own pid namespace.
    pub fn stack(&mut self, tid: u32, frames: &mut Vec<Frame>) -> Result<Stack, Error> {
        frames.clear();
        self.read_thread(tid, frames).inspect_err(|_| frames.clear())
    }

    fn read_thread(&mut self, tid: u32, frames: &mut Vec<Frame>) -> Result<Stack, Error> {
        /// A thread that has entered more interpreters than this is not believed.
        const MAX_NESTING: usize = 64;
        self.threads.refresh(&self.layout, &mut self.memory)?;
        // Forget the threads that have ended, along with the rest.
        if self.plans.len() > 2 * self.threads.count() + 16 {
            self.plans.clear();
        }
        let states: Vec<_> = self.threads.of(tid).collect();
        if let [state] = states[..] {
            return self.read_state(state, frames);
        }

        let mut parts = Vec::new();
        for state in states.into_iter().rev() {
            let mut part = Vec::new();
            let stack = self.read_state(state, &mut part)?;
            if stack != Stack::Empty {
                parts.push((self.chain.c_stack(), stack, part));
            }
            if parts.len() > MAX_NESTING {
                return Err(Error::Torn);
            }
        }
        // The C stack grows down. Where it is unknown, the older interpreter is taken to have called the newer.
        parts.sort_by_key(|&(c_stack, ..)| std::cmp::Reverse(c_stack));
        let mut whole = Stack::Empty;
        for (_, stack, part) in parts {
            if stack == Stack::Cut {
                frames.clear();
            }
            frames.extend(part);
            whole = if whole == Stack::Cut { whole } else { stack };
            if stack == Stack::Callers {
                break;
            }
        }
        if frames.len() > MAX_DEPTH {
            frames.drain(..frames.len() - MAX_DEPTH);
            whole = Stack::Cut;
        }
        Ok(whole)
    }

    fn read_state(&mut self, state: ThreadState, frames: &mut Vec<Frame>) -> Result<Stack, Error> {
        self.walk(state)?;
        if self.chain.links.is_empty() {
            return Ok(Stack::Empty);
        }

        let mut verdict = Verdict::default();
        self.confirm(&mut verdict, true)?;

        // Root first, so that a frame that makes no sense ends the stack at its caller.
        let mut calls = Vec::with_capacity(self.chain.links.len());
        let (mut path, mut first_readable, mut first_known) = (0, 0, self.chain.links.len());
        for (index, link) in self.chain.links.iter().enumerate().rev() {
            let (frame, is_new) = match describe(&self.layout, &mut self.memory, &mut self.codes, link) {
                Err(Error::Torn) => {
                    first_readable = index + 1;
                    break;
                }
                described => described?,
            };
            path = self.paths.hasher().hash_one((path, frame.as_ref().map(|frame| &frame.function)));
            // A new code object was read after its frame, which must be shown to have outlasted that.
            if first_known == index + 1 && !is_new && self.paths.contains(&path) {
                first_known = index;
            }
            calls.push((index, path, frame));
        }
        if verdict.has_moved || first_known != 0 {
            for _ in 0..CONFIRMATIONS {
                self.confirm(&mut verdict, false)?;
            }
        }
        let first_kept = verdict.first_kept.min(first_known).max(first_readable);
        if self.paths.len() > MAX_PATHS {
            self.paths.clear();
        }

        let mut is_entry = false;
        for (index, path, frame) in calls.into_iter().take_while(|&(index, ..)| index >= first_kept) {
            if index < first_known {
                self.paths.insert(path);
            }
            let link = &self.chain.links[index];
            is_entry |= link.is_entry || link.kind == Kind::Shim;
            if let Some(frame) = frame {
                let line = frame.line.filter(|_| index == 0 || index >= verdict.first_settled);
                frames.push(Frame { line, is_entry: mem::take(&mut is_entry), ..frame });
            }
        }
        match (frames.is_empty(), first_kept) {
            (true, 0) => Ok(Stack::Empty),
            (true, _) => Err(Error::Torn),
            _ if self.chain.is_cut => Ok(Stack::Cut),
            (false, 0) => Ok(Stack::Whole),
            (false, _) => Ok(Stack::Callers),
        }
    }

    fn walk(&mut self, state: ThreadState) -> Result<(), Error> {
        let plan = self.plans.entry(state.address).or_default();
        // A thread that waits in a trace function, or on its way into a frame, is not live but stands still.
        let mut stands_still = true;
        for attempt in 0..WALKS {
            mem::swap(&mut self.chain, &mut self.earlier_chain);
            self.memory.take(plan)?;
            if self.memory.planned() < plan.len() {
                plan.clear();
            }
            let walked = self.chain.walk(&self.layout, &mut self.memory, state);
            self.chain.plan(&self.layout, state, plan);
            match walked {
                Ok(()) if !self.chain.is_rooted(&self.layout) => stands_still = false,
                Ok(()) if self.chain.is_live(&self.layout) => return Ok(()),
                Ok(()) => stands_still &= attempt == 0 || self.chain == self.earlier_chain,
                Err(Error::Torn) => stands_still = false,
                Err(error) => return Err(error),
            }
        }
        if stands_still { Ok(()) } else { Err(Error::Torn) }
    }

    fn confirm(&mut self, verdict: &mut Verdict, with_code: bool) -> Result<(), Error> {
        let plan = &mut self.confirmation_plan;
        plan.clear();
        plan.extend(self.chain.spans(&self.layout));
        for link in self.chain.links.iter().filter(|link| with_code && link.kind != Kind::Shim) {
            self.codes.plan(&self.layout, link.code, plan);
        }
        join(plan);
        self.memory.take(plan)?;

        for (index, link) in self.chain.links.iter().enumerate().skip(verdict.first_kept) {
            let now = Link::read(&self.layout, &mut self.memory, link.address).ok();
            if now == Some(*link) {
                continue;
            }
            verdict.has_moved = true;
            verdict.first_settled = verdict.first_settled.max(index + 1);
            // Before 3.11, a suspended generator looks like a root in all but this.
            let must_run = link.caller == 0 && !self.layout.has_data_stack();
            if !now.is_some_and(|now| now.is_same_call(link) && (now.is_running || !must_run)) {
                verdict.first_kept = index + 1;
            }
        }
        Ok(())
    }
}

/// A link's frame unless Python hides it, and whether its code object was new.
fn describe(
    layout: &Layout,
    memory: &mut Snapshot,
    codes: &mut Codes,
    link: &Link,
) -> Result<(Option<Frame>, bool), Error> {
    if link.kind == Kind::Shim {
        return Ok((None, false));
    }
    let (code, is_new) = codes.get(layout, memory, link.code)?;
    let offset = code.offset(layout, memory, link.instruction, link.copy)?;
    let is_shown = link.kind == Kind::Generator || code.has_started(layout, offset);
    let frame =
        is_shown.then(|| Frame { function: code.function.clone(), line: code.line(offset), is_entry: false });
    Ok((frame, is_new))
}
