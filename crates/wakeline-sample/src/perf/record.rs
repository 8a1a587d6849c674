//! The kernel's records, as perf_event_open(2) lays them out for the fields that we ask for.

use crate::binary::Mapped;
use crate::job::Job;
use crate::ledger::{Phase, State};
use crate::unwind::Registers;
use perf_event_open_sys::bindings as perf;
use wakeline_arch::unwind::{PERF_REGISTERS, REGISTERS};

pub const SAMPLE_FIELDS: u64 = (perf::PERF_SAMPLE_TID
    | perf::PERF_SAMPLE_TIME
    | perf::PERF_SAMPLE_REGS_USER
    | perf::PERF_SAMPLE_STACK_USER) as u64;

#[derive(Clone, Copy)]
pub struct Header {
    kind: u32,
    flags: u32,
    pub length: usize,
}

impl Header {
    pub fn from_word(word: u64) -> Self {
        Self { kind: word as u32, flags: (word >> 32) as u16 as u32, length: (word >> 48) as usize }
    }

    /// The pid, tid and time come first in a sample, and last in all else.
    pub fn time_offset(self) -> usize {
        if self.kind == perf::PERF_RECORD_SAMPLE { 16 } else { self.length.saturating_sub(8) }
    }
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn word(&mut self) -> Option<u64> {
        self.bytes(8)?.first_chunk().copied().map(u64::from_ne_bytes)
    }

    fn pair(&mut self) -> Option<(u32, u32)> {
        self.word().map(|word| (word as u32, (word >> 32) as u32))
    }

    fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn text(&self) -> Option<&'a [u8]> {
        self.0.split(|byte| *byte == 0).next()
    }

    /// The registers, and the stack from its pointer up.
    fn user_state(&mut self) -> Option<(Registers, &'a [u8])> {
        self.word().filter(|abi| *abi == u64::from(perf::PERF_SAMPLE_REGS_ABI_64))?;
        let mut values = [0; REGISTERS];
        for register in PERF_REGISTERS {
            values[register] = self.word()?;
        }
        let room = self.word()? as usize;
        let stack = self.bytes(room)?;
        Some((Registers::all(values), stack.get(..self.word().unwrap_or(0) as usize)?))
    }
}

pub fn apply(header: Header, record: &[u8], time: u64, job: &mut Job) -> Option<()> {
    let mut fields = Fields(record.get(8..)?);
    let has = |flag: u32| header.flags & flag != 0;
    match header.kind {
        perf::PERF_RECORD_SAMPLE => {
            let ((pid, tid), _time) = (fields.pair()?, fields.word()?);
            let is_user = header.flags & perf::PERF_RECORD_MISC_CPUMODE_MASK == perf::PERF_RECORD_MISC_USER;
            job.switched(pid, tid, Phase::OnCpu, time);
            job.sampled(tid, time, if is_user { State::Running } else { State::Kernel }, fields.user_state());
        }
        perf::PERF_RECORD_SWITCH => {
            let phase = match has(perf::PERF_RECORD_MISC_SWITCH_OUT) {
                false => Phase::OnCpu,
                true if has(perf::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) => Phase::Preempted,
                true => Phase::Blocked,
            };
            let (pid, tid) = fields.pair()?;
            job.switched(pid, tid, phase, time);
        }
        perf::PERF_RECORD_MMAP2 => {
            let ((pid, _), start, length, offset) =
                (fields.pair()?, fields.word()?, fields.word()?, fields.word()?);
            let (_device, inode, _generation_and_flags) = (fields.word()?, fields.word()?, fields.bytes(16)?);
            let addresses = start..start.saturating_add(length);
            job.mapped(pid, &Mapped { addresses, offset, inode, path: fields.text()? });
        }
        perf::PERF_RECORD_COMM => {
            let (pid, tid) = fields.pair()?;
            if has(perf::PERF_RECORD_MISC_COMM_EXEC) {
                job.executed(pid, time);
            }
            job.named(tid, fields.text()?);
        }
        perf::PERF_RECORD_FORK => {
            let ((pid, parent), (tid, parent_tid)) = (fields.pair()?, fields.pair()?);
            job.forked((pid, tid), (parent, parent_tid), time);
        }
        perf::PERF_RECORD_EXIT => {
            let (_pids, (tid, _)) = (fields.pair()?, fields.pair()?);
            job.exited(tid, time);
        }
        perf::PERF_RECORD_LOST => {
            let (_event, count) = (fields.word()?, fields.word()?);
            job.lost(count);
        }
        _ => {}
    }
    Some(())
}
