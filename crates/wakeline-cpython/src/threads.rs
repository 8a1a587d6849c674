//! Finds the thread states that belong to a kernel thread.

use std::time::{Duration, Instant};

use wakeline_arch::PTHREAD_TID;

use crate::Error;
use crate::layout::{Layout, NO};
use crate::memory::{Fields, Snapshot, Span, join};
use crate::runtime::Place;

const MAX_INTERPRETERS: usize = 1024;
const MAX_STATES: usize = 16_384;
/// The list is used for this long for each state in it, which keeps listing to a few percent of a core.
const FRESH_PER_STATE: Duration = Duration::from_micros(20);

/// A `PyThreadState`. A thread has one for each interpreter that it has entered.
#[derive(Clone, Copy)]
pub struct ThreadState {
    pub address: u64,
    pub pthread: u64,
    /// Python's own note, from 3.11 on. After a fork that Python was not told of, it is the parent's.
    noted_tid: u32,
    glibc_tid: u32,
}

impl ThreadState {
    pub fn span(layout: &Layout, address: u64) -> Span {
        let last = if layout.thread_tid == NO { layout.thread_pthread } else { layout.thread_tid };
        Span::new(address, last as usize + 8)
    }
}

pub struct Threads {
    place: Place,
    /// Newest first.
    states: Vec<ThreadState>,
    plan: Vec<Span>,
    stale_at: Instant,
}

impl Threads {
    pub fn new(place: Place) -> Self {
        Self { place, states: Vec::new(), plan: Vec::new(), stale_at: Instant::now() }
    }

    /// Lists the states again if it is time to.
    pub fn refresh(&mut self, layout: &Layout, memory: &mut Snapshot) -> Result<(), Error> {
        let now = Instant::now();
        if now < self.stale_at {
            return Ok(());
        }
        memory.take(&self.plan)?;
        self.plan.clear();
        let listed = self.list(layout, memory);
        join(&mut self.plan);
        match listed {
            Ok(states) => self.states = states,
            // Some thread came or went. The others' states are where they were.
            Err(Error::Torn) if !self.states.is_empty() => {}
            Err(error) => return Err(error),
        }
        self.stale_at = now + FRESH_PER_STATE * self.states.len() as u32;
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.states.len()
    }

    /// The states of a thread, newest first.
    pub fn of(&self, tid: u32) -> impl Iterator<Item = ThreadState> {
        let is_noted = self.states.iter().any(|state| state.noted_tid == tid);
        self.states
            .iter()
            .copied()
            .filter(move |it| tid == if is_noted { it.noted_tid } else { it.glibc_tid })
    }

    fn list(&mut self, layout: &Layout, memory: &mut Snapshot) -> Result<Vec<ThreadState>, Error> {
        let mut states = Vec::with_capacity(self.states.len());
        let runtime = match self.place {
            Place::At(address) => address,
            Place::Behind(slot) => self.word(memory, slot, 0)?,
        };
        // The dynamic linker has yet to fill the slot.
        if runtime == 0 {
            return Ok(states);
        }
        let mut interpreter = self.word(memory, runtime, layout.runtime_interpreters)?;
        for _ in 0..MAX_INTERPRETERS {
            if interpreter == 0 {
                return Ok(states);
            }
            let mut address = self.word(memory, interpreter, layout.interpreter_threads)?;
            while address != 0 {
                // A list that comes round again soon meets the state that was halfway along it.
                let halfway: Option<&ThreadState> = states.get(states.len() / 2);
                if states.len() == MAX_STATES || halfway.is_some_and(|state| state.address == address) {
                    return Err(Error::Torn);
                }
                let bytes = self.get(memory, ThreadState::span(layout, address))?;
                let (next, pthread) = (bytes.word(layout.thread_next), bytes.word(layout.thread_pthread));
                let noted_tid = bytes.word(layout.thread_tid) as u32;
                // A state may have no thread yet, or have outlived it.
                let glibc_tid = self.word(memory, pthread, PTHREAD_TID).unwrap_or(0) as u32;
                states.push(ThreadState { address, pthread, noted_tid, glibc_tid });
                address = next;
            }
            interpreter = self.word(memory, interpreter, layout.interpreter_next)?;
        }
        Err(Error::Torn)
    }

    /// Reads a span, and plans to read it with the rest next time.
    fn get<'a>(&mut self, memory: &'a mut Snapshot, span: Span) -> Result<&'a [u8], Error> {
        memory.get(span).inspect(|_| self.plan.push(span))
    }

    fn word(&mut self, memory: &mut Snapshot, address: u64, offset: u64) -> Result<u64, Error> {
        Ok(self.get(memory, Span::new(address.wrapping_add(offset), 8))?.word(0))
    }
}
