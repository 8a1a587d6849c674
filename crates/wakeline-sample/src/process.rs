//! A process of the job: its code, and its Python interpreter.

use crate::address_space::{AddressSpace, parse_maps};
use crate::binary::{Binaries, Binary};
use crate::stack::Stack;
use std::ops::Range;
use std::sync::Arc;
use wakeline_cpython::{Error, Interpreter, Stack as Extent};
use wakeline_proc::{Task, own_namespace};

pub struct Process {
    pub pid: u32,
    pub parent_pid: u32,
    /// Its namespace and its pid there, if that is not ours.
    pub nested: Option<(u32, u32)>,
    pub threads: usize,
    pub space: AddressSpace,
    pub maps_read_at: u64,
    /// A stack of its has been deeper than the copy that came with the sample.
    pub has_deep_stacks: bool,
    python: Option<(Arc<Binary>, Interpreter)>,
}

impl Process {
    /// As a fork of `parent`, if that is known.
    pub fn new(pid: u32, parent_pid: u32, parent: Option<&Self>) -> Self {
        let task = Task::process(pid);
        let namespace = task.namespace().or_else(|| Some(parent?.nested?.0));
        let nested = namespace.filter(|namespace| *namespace != own_namespace());
        let mut process = Self {
            pid,
            parent_pid: if nested.is_some() { 0 } else { parent_pid },
            nested: nested.map(|namespace| (namespace, task.own_number().unwrap_or(0))),
            threads: 0,
            space: parent.map(|parent| parent.space.clone()).unwrap_or_default(),
            maps_read_at: 0,
            has_deep_stacks: false,
            python: None,
        };
        if let Some((binary, _)) = parent.and_then(|parent| parent.python.as_ref()) {
            process.adopt_interpreter(binary);
        }
        process
    }

    pub fn forget_program(&mut self) {
        (self.space, self.python) = (AddressSpace::default(), None);
    }

    /// Through a thread that is alive, since the first may have exited.
    pub fn read_maps(&mut self, tid: u32, binaries: &mut Binaries, now: u64) {
        self.maps_read_at = now;
        let Ok(maps) = Task::thread(self.pid, tid).read("maps") else { return };
        let (before, python) = (std::mem::take(&mut self.space), self.python.take());
        parse_maps(&maps).for_each(|mapped| self.space.map(&mapped, binaries.get(self.pid, &mapped)));
        let is_python = |binary: &Arc<Binary>| {
            binary.file_name().windows(6).any(|part| part == b"python") && binary.is_interpreter()
        };
        match (python, self.space.find(is_python).map(|(binary, _)| binary.clone())) {
            (Some(old), _) if bias_of(&before, &old.0) == bias_of(&self.space, &old.0) => {
                self.python = Some(old)
            }
            (_, Some(binary)) => self.adopt_interpreter(&binary),
            _ => {}
        }
    }

    pub fn transfer_finisher(&self) -> Option<Range<u64>> {
        let (binary, bias) = self.space.find(|binary| binary.transfer_finisher().is_some())?;
        let code = binary.transfer_finisher()?;
        Some(code.start + bias..code.end + bias)
    }

    pub fn has_python(&self) -> bool {
        self.python.is_some()
    }

    fn adopt_interpreter(&mut self, binary: &Arc<Binary>) {
        if let (Some(Ok(runtime)), Some(bias)) = (binary.python(), bias_of(&self.space, binary)) {
            self.python = Some((binary.clone(), Interpreter::new(runtime, self.pid, bias)));
        }
    }

    /// Whether a thread with this native stack may be running Python.
    pub fn is_in_python(&mut self, stack: &Stack) -> bool {
        let Some(binary) = stack.interpreter() else { return stack.is_truncated && self.has_python() };
        if !self.python.as_ref().is_some_and(|(known, _)| Arc::ptr_eq(known, binary)) {
            self.adopt_interpreter(binary);
        }
        self.has_python()
    }

    /// `tid` is as the process sees it.
    pub fn read_python(&mut self, tid: u32, stack: &mut Stack) -> Result<(), Error> {
        let (_, interpreter) = self.python.as_mut().ok_or(Error::Gone)?;
        let extent = interpreter.stack(tid, &mut stack.python)?;
        stack.is_leaf_stale |= extent == Extent::Callers;
        if extent != Extent::Empty {
            stack.is_truncated = extent == Extent::Cut;
        }
        Ok(())
    }
}

fn bias_of(space: &AddressSpace, binary: &Arc<Binary>) -> Option<u64> {
    space.find(|other| Arc::ptr_eq(other, binary)).map(|(_, bias)| bias)
}
