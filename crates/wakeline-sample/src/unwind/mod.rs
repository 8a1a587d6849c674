//! From a thread's registers and memory to its chain of callers.

mod call_frames;
mod memory;

pub use call_frames::CallFrames;
pub use memory::Memory;

use crate::address_space::AddressSpace;
use crate::stack::{NativeFrame, Stack};
use wakeline_arch::unwind::{
    self as arch, FRAME_POINTER, INSTRUCTION_POINTER, RED_ZONE, REGISTERS, STACK_POINTER,
};

pub const MAX_FRAMES: usize = 1024;
/// How far past a function's locals its frame record is looked for, and how many are tried.
const SEARCH_BYTES: u64 = 64 << 10;
const SEARCH_TRIES: usize = 16;

#[derive(Clone, Copy)]
pub struct Registers {
    values: [u64; REGISTERS],
    /// A bit for each.
    known: u64,
}

impl Registers {
    pub fn all(values: [u64; REGISTERS]) -> Self {
        Self { values, known: u64::MAX }
    }

    /// All that the kernel shows of a blocked thread.
    pub fn only(stack_pointer: u64, instruction_pointer: u64) -> Self {
        let mut registers = Self { values: [0; REGISTERS], known: 0 };
        registers.set(STACK_POINTER, Some(stack_pointer));
        registers.set(INSTRUCTION_POINTER, Some(instruction_pointer));
        registers
    }

    pub fn get(&self, register: usize) -> Option<u64> {
        self.values.get(register).copied().filter(|_| self.known & 1 << register != 0)
    }

    fn set(&mut self, register: usize, value: Option<u64>) {
        self.values[register] = value.unwrap_or(0);
        self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
    }

    fn has_popped(&self, place: u64) -> bool {
        let below = self.values[STACK_POINTER].wrapping_sub(place);
        below != 0 && below.saturating_sub(RED_ZONE) == 0
    }
}

pub fn unwind(space: &AddressSpace, registers: Registers, memory: &mut Memory) -> Stack {
    let mut walk = Walk { space, memory, frames: Vec::with_capacity(32), frames_in_copy: 0 };
    let is_whole = walk.reaches_root(registers, true, true);
    if !is_whole && walk.frames_in_copy > 0 && walk.frames.len() < MAX_FRAMES {
        // The thread has run on since the copy was made.
        walk.frames.truncate(walk.frames_in_copy);
    }
    walk.frames.reverse();
    Stack { native: walk.frames, is_truncated: !is_whole, ..Stack::default() }
}

struct Walk<'a, 'm> {
    space: &'a AddressSpace,
    memory: &'a mut Memory<'m>,
    /// From the leaf.
    frames: Vec<NativeFrame>,
    frames_in_copy: usize,
}

// One is made for each frame, and none is kept.
#[allow(clippy::large_enum_variant)]
enum Step {
    Root,
    /// With whether it was interrupted there.
    Caller(Registers, bool),
    Lost,
}

impl Walk<'_, '_> {
    /// Within a search, only a function that says so is a root.
    fn reaches_root(&mut self, mut registers: Registers, mut is_interrupted: bool, may_search: bool) -> bool {
        while self.frames.len() < MAX_FRAMES {
            let Some(pointer) = registers.get(INSTRUCTION_POINTER) else { return false };
            // A return address may be the first of the next function.
            let address = pointer.wrapping_sub((!is_interrupted).into());
            let Some((frame, step)) = self.step(address, &registers) else {
                // A null return address ends a stack, but so would any zero in a frame that was reused.
                return pointer == 0
                    && may_search
                    && !self.memory.may_be_stale(registers.values[STACK_POINTER]);
            };
            let entry = frame.function.map(|function| address.wrapping_sub(frame.address - function));
            self.frames.push(frame);
            match step {
                Step::Root => return true,
                Step::Caller(caller, was_interrupted) => {
                    (registers, is_interrupted) = (caller, was_interrupted)
                }
                Step::Lost if may_search && registers.get(FRAME_POINTER).is_none() => {
                    return self.search_frame_pointer(registers, is_interrupted, entry);
                }
                Step::Lost => return false,
            }
        }
        false
    }

    /// `None` if there is no code at `address`.
    fn step(&mut self, address: u64, registers: &Registers) -> Option<(NativeFrame, Step)> {
        let located = self.space.at(address)?.locate(address);
        if !self.memory.went_past_copy {
            self.frames_in_copy = self.frames.len() + 1;
        }
        let mut call_frames = located.map(|(binary, address)| (binary.call_frames(), address));
        let rule = call_frames.as_mut().and_then(|(tables, address)| tables.rule_at(*address));
        let may_be_signal_frame = rule.is_none_or(|rule| rule.is_signal_frame);
        let interrupted =
            may_be_signal_frame.then(|| interrupted_registers(registers, self.memory)).flatten();
        let read = &mut |address| self.memory.word(address);
        let is_signal_frame = interrupted.is_some() || rule.is_some_and(|rule| rule.is_signal_frame);
        let caller = match rule {
            _ if interrupted.is_some() => interrupted.ok_or(Step::Lost),
            Some(rule) if rule.is_root() => Err(Step::Root),
            Some(rule) => rule.caller(registers, read).ok_or(Step::Lost),
            None => by_frame_pointer(registers, read).ok_or(Step::Lost),
        };
        let step = match caller {
            // Only a signal handler may be on another stack, lower than that of the code it interrupted.
            Ok(caller) if is_signal_frame || caller.get(STACK_POINTER) >= registers.get(STACK_POINTER) => {
                Step::Caller(caller, is_signal_frame)
            }
            Ok(_) => Step::Lost,
            Err(end) => end,
        };
        let frame = NativeFrame {
            binary: located.map(|(binary, _)| binary.clone()),
            address: located.map_or(address, |(_, address)| address),
            function: rule.map(|rule| rule.function),
            is_signal_frame,
        };
        Some((frame, step))
    }

    /// The last frame needs a frame pointer that no callee has saved. It is the first place past
    /// the function's locals from which the stack unwinds to its root.
    fn search_frame_pointer(
        &mut self,
        mut registers: Registers,
        is_interrupted: bool,
        entry: Option<u64>,
    ) -> bool {
        let prologue = entry.and_then(|entry| self.memory.bytes::<{ arch::PROLOGUE_BYTES }>(entry));
        let locals = prologue.map_or(0, |code| arch::local_bytes(&code));
        let first = registers.values[STACK_POINTER].saturating_add(locals);
        let (stuck, mut tries) = (self.frames.pop(), 0);
        let depth = self.frames.len();
        for place in (first..first.saturating_add(SEARCH_BYTES)).step_by(8) {
            let Some(saved) = self.memory.word(place + 8).filter(|_| tries < SEARCH_TRIES) else {
                break;
            };
            let return_address = arch::without_signature(saved);
            // Where the frame is larger than its prologue says, old frames may lie in it.
            let is_just_past_locals = place - first <= arch::SAVED_REGISTER_BYTES;
            if self.space.at(return_address).is_some()
                && (is_just_past_locals || self.may_have_called(return_address, entry))
            {
                registers.set(FRAME_POINTER, Some(place));
                let is_whole = self.reaches_root(registers, is_interrupted, false);
                if is_whole || self.frames.len() == MAX_FRAMES {
                    return is_whole;
                }
                self.frames.truncate(depth);
                tries += 1;
            }
        }
        self.frames.extend(stuck);
        false
    }

    /// False if the instruction before `return_address` calls another function than that at `entry`.
    fn may_have_called(&mut self, return_address: u64, entry: Option<u64>) -> bool {
        let call = self.memory.bytes(return_address.wrapping_sub(arch::CALL_BYTES as u64));
        let target =
            call.and_then(|call| arch::direct_target(call, return_address)).filter(|_| entry.is_some());
        target.is_none_or(|target| {
            Some(target) == entry || self.memory.bytes(target).is_some_and(arch::is_stub)
        })
    }
}

/// What the kernel has saved for a signal handler, if this is its code that returns from one.
#[inline(always)]
fn interrupted_registers(registers: &Registers, memory: &mut Memory) -> Option<Registers> {
    let signal_return = arch::SIGNAL_RETURN?;
    (memory.bytes(registers.get(INSTRUCTION_POINTER)?)? == signal_return.code).then_some(())?;
    let first = registers.get(STACK_POINTER)?.checked_add(signal_return.registers_offset)?;
    let mut values = [0; REGISTERS];
    for (value, place) in values.iter_mut().zip((first..u64::MAX).step_by(8)) {
        *value = memory.word(place)?;
    }
    Some(Registers::all(values))
}

/// For code without tables, such as Go's and a JIT compiler's.
fn by_frame_pointer(callee: &Registers, read: &mut impl FnMut(u64) -> Option<u64>) -> Option<Registers> {
    let record = callee.get(FRAME_POINTER).filter(|record| Some(*record) >= callee.get(STACK_POINTER))?;
    let stack_pointer = record.checked_add(16)?;
    let return_address = read(record + 8).filter(|address| *address != 0)?;
    let mut caller = Registers::only(stack_pointer, arch::without_signature(return_address));
    caller.set(FRAME_POINTER, read(record));
    Some(caller)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_return_address_is_no_root_past_the_copy() {
        let is_truncated = |stack_pointer, copy| {
            let mut memory = Memory::new(std::process::id(), 0x1000, copy);
            unwind(&AddressSpace::default(), Registers::only(stack_pointer, 0), &mut memory).is_truncated
        };
        assert!(!is_truncated(0x1040, &[0; 0x40]));
        assert!(is_truncated(0x1048, &[0; 0x40]));
        assert!(is_truncated(0x800, &[0; 0x40]), "on another stack than the signal handler's");
        assert!(!is_truncated(0x1048, &[]), "a blocked thread has no copy, and stands still");
    }
}
