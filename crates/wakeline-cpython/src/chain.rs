//! The linked frames of one thread state, as one snapshot shows them.

use crate::layout::{Layout, NO};
use crate::memory::{Fields, Snapshot, Span, join};
use crate::threads::ThreadState;
use crate::{Error, MAX_DEPTH};

/// Room for the frames that a thread may have pushed since it was last read.
const GROWTH: u64 = 1024;
const SPARE_SPANS: usize = 8;
const SPARE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Call,
    /// Of a generator or coroutine, from 3.11 on.
    Generator,
    /// No Python call, but the mark that the evaluation loop leaves on the C stack from 3.12 on.
    Shim,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Link {
    pub address: u64,
    pub code: u64,
    pub caller: u64,
    pub instruction: u64,
    pub copy: u32,
    pub kind: Kind,
    pub is_entry: bool,
    /// A frame that has returned or yielded stays in memory, and only this tells it from a live one.
    /// In 3.11 to 3.13 it is also false during a call that stays within the evaluation loop.
    pub is_running: bool,
}

impl Link {
    pub fn read(layout: &Layout, memory: &mut Snapshot, address: u64) -> Result<Self, Error> {
        /// 3.14 keeps flags in the low bits of a reference.
        const TAGS: u64 = 3;
        let span = Span::new(address, layout.frame_size());
        let bytes = memory.get_or_copy(span, if layout.has_data_stack() { span.pages() } else { span })?;
        let code = bytes.word(layout.frame_code) & !TAGS;
        let instruction = bytes.word(layout.frame_instruction);
        Ok(Self {
            address,
            code,
            caller: bytes.word(layout.frame_caller),
            instruction: if layout.has_data_stack() { instruction } else { u64::from(instruction as u32) },
            copy: bytes.int(layout.frame_copy) as u32,
            kind: match bytes.byte(layout.frame_owner) {
                1 => Kind::Generator,
                3 | 4 => Kind::Shim,
                _ => Kind::Call,
            },
            is_entry: !layout.has_data_stack() || bytes.byte(layout.frame_is_entry) != 0,
            is_running: match layout.minor {
                9 => bytes.byte(layout.frame_state) != 0,
                10 => bytes.byte(layout.frame_state) == 0,
                11..=13 => bytes.int(layout.frame_state) < 0,
                _ => code != 0,
            },
        })
    }

    pub fn is_same_call(&self, other: &Self) -> bool {
        (self.code, self.caller, self.kind) == (other.code, other.caller, other.kind)
    }
}

#[derive(Default, PartialEq)]
pub struct Chain {
    /// Innermost first.
    pub links: Vec<Link>,
    pub is_cut: bool,
    /// The `_PyCFrame` of 3.11 and 3.12, which is on the C stack.
    cframe: Option<u64>,
}

impl Chain {
    pub fn walk(&mut self, layout: &Layout, memory: &mut Snapshot, state: ThreadState) -> Result<(), Error> {
        self.links.clear();
        self.is_cut = false;
        self.cframe = None;
        let bytes = memory.get(ThreadState::span(layout, state.address))?;
        if bytes.word(layout.thread_pthread) != state.pthread {
            return Err(Error::Torn);
        }
        let mut address = bytes.word(layout.thread_frame);
        if layout.cframe_frame != NO {
            self.cframe = Some(address);
            address = memory.word(address, layout.cframe_frame)?;
        }
        let mut depth = 0;
        while address != 0 {
            let halfway = self.links.get(self.links.len() / 2);
            if self.links.len() > 4 * MAX_DEPTH || halfway.is_some_and(|link| link.address == address) {
                return Err(Error::Torn);
            }
            let link = Link::read(layout, memory, address)?;
            if link.kind != Kind::Shim {
                if depth == MAX_DEPTH {
                    self.is_cut = true;
                    break;
                }
                depth += 1;
            }
            self.links.push(link);
            address = link.caller;
        }
        Ok(())
    }

    /// Whether every frame shows that it was in use at the moment when it was copied.
    pub fn is_live(&self, layout: &Layout) -> bool {
        let (Some(innermost), Some(root)) = (self.links.first(), self.links.last()) else { return true };
        if !layout.has_data_stack() {
            return self.links.iter().all(|link| link.is_running);
        }
        let may_have_yielded = root.kind == Kind::Generator && !self.is_cut;
        innermost.is_running && innermost.kind != Kind::Shim && !may_have_yielded
    }

    /// False if it may end at a generator that has forgotten its caller, as each does when it yields.
    pub fn is_rooted(&self, layout: &Layout) -> bool {
        let Some(root) = self.links.last().filter(|_| !self.is_cut) else { return true };
        match layout.minor {
            ..=10 => root.is_running,
            11 => root.kind == Kind::Call || self.links[0].is_running,
            _ => root.kind == Kind::Shim,
        }
    }

    /// An address in the C stack under these frames, from 3.11 on.
    pub fn c_stack(&self) -> Option<u64> {
        self.cframe
            .or_else(|| self.links.iter().find(|link| link.kind == Kind::Shim).map(|link| link.address))
    }

    pub fn spans(&self, layout: &Layout) -> impl Iterator<Item = Span> {
        self.links.iter().map(|link| Span::new(link.address, layout.frame_size()))
    }

    /// Makes `plan` hold what the next walk is likely to look at.
    pub fn plan(&self, layout: &Layout, state: ThreadState, plan: &mut Vec<Span>) {
        // Frames of earlier walks are kept while they cost little, since generators and callees come back.
        let bytes: usize = plan.iter().map(|span| span.len()).sum();
        if plan.len() > self.links.len() + SPARE_SPANS || bytes > SPARE_BYTES {
            plan.clear();
        }
        plan.push(ThreadState::span(layout, state.address));
        plan.extend(self.cframe.map(|cframe| Span::new(cframe.wrapping_add(layout.cframe_frame), 8)));
        plan.extend(self.spans(layout));
        if let Some(top) = self.links.iter().find(|link| link.kind == Kind::Call && layout.has_data_stack()) {
            let end = Span::new(top.address, 1).pages().end.min(top.address.saturating_add(GROWTH));
            plan.push(Span { start: top.address, end });
        }
        join(plan);
    }
}
