//! From a stack's addresses and Python frames to its text.

use super::callers::{Roles, is_runtime_library, python_site};
use crate::symbols::{Symbolizer, is_c_library};
use foldhash::HashSet;
use std::fmt::Write;
use std::rc::Rc;
use std::sync::Arc;
use wakeline_sample::{NativeFrame, PythonFrame, Stack};
use wakeline_trace::Text;
use wakeline_trace::tables::Site;

const EVALUATION_LOOP: &str = "_PyEval_EvalFrameDefault";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Program,
    CLibrary,
    Interpreter,
    Wakeline,
}

/// A native function, and those inlined into it.
struct Native {
    owner: Owner,
    functions: Rc<[Site]>,
}

impl Native {
    fn pseudo(name: &str) -> Self {
        Self { owner: Owner::Program, functions: [Site { site: name.into(), ..Site::default() }].into() }
    }

    fn name(&self) -> &str {
        self.functions.first().and_then(|function| function.site.get()).unwrap_or_default()
    }
}

/// Holds each stack's text once.
#[derive(Default)]
pub struct StackNames {
    known: HashSet<Arc<str>>,
    bytes: usize,
    lines: Lines,
    pub(super) roles: Roles,
}

#[derive(Default)]
struct Lines {
    text: String,
    leaf: Site,
}

impl StackNames {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Gives the text and the leaf.
    pub fn name(
        &mut self,
        stack: &Stack,
        symbols: &mut Symbolizer,
        complain: &mut dyn FnMut(String),
    ) -> (Text, Site) {
        let mut native: Vec<Native> = stack
            .native
            .iter()
            .map(|frame| name_frame(frame, !stack.python.is_empty(), symbols, complain))
            .collect();
        hide_hooks(&mut native);
        name_wait_for_gil(&mut native);
        self.lines.text.clear();
        if stack.is_truncated {
            self.lines.push_native(&Native::pseudo("[truncated]"));
        }
        match stack.python.is_empty() {
            true => native.iter().for_each(|frame| self.lines.push_native(frame)),
            false => self.lines.push_mixed(&native, stack),
        }
        let lines = std::mem::take(&mut self.lines.text);
        let text = self.share(lines.strip_suffix('\n').unwrap_or_default());
        self.lines.text = lines;
        (text, std::mem::take(&mut self.lines.leaf))
    }

    pub fn share(&mut self, text: &str) -> Text {
        let text = self.known.get(text).cloned().unwrap_or_else(|| {
            let text: Arc<str> = text.into();
            self.bytes += text.len();
            self.known.insert(text.clone());
            text
        });
        text.into()
    }
}

fn name_frame(
    frame: &NativeFrame,
    has_python: bool,
    symbols: &mut Symbolizer,
    complain: &mut dyn FnMut(String),
) -> Native {
    let Some(binary) = &frame.binary else { return Native::pseudo("[generated code]") };
    if frame.is_signal_frame {
        return Native::pseudo("[signal]");
    }
    if binary.is_wakeline() {
        return Native { owner: Owner::Wakeline, functions: [].into() };
    }
    // Python's frames will take its place, so its lines are not worth parsing.
    if has_python && binary.is_interpreter() && is_runtime_library(binary.file_name()) {
        let functions = symbols.bare_function_at(binary, frame.address, complain);
        return Native { owner: Owner::Interpreter, functions };
    }
    let functions = symbols.functions_at(binary, frame.address, frame.function, complain);
    let mut native = Native { owner: Owner::Program, functions };
    // A program may have the interpreter linked into it.
    let is_python = || {
        is_runtime_library(binary.file_name())
            || ["Py", "_Py", "take_gil", "drop_gil"].iter().any(|prefix| native.name().starts_with(prefix))
    };
    if binary.is_interpreter() && is_python() {
        native.owner = Owner::Interpreter;
    } else if is_c_library(binary.file_name()) {
        native.owner = Owner::CLibrary;
    }
    native
}

/// A hook shows only where the time is its own.
fn hide_hooks(native: &mut Vec<Native>) {
    let is_ours = native.last().is_some_and(|leaf| leaf.owner == Owner::Wakeline);
    native.retain(|frame| frame.owner != Owner::Wakeline);
    native.extend(is_ours.then(|| Native::pseudo("[wakeline]")));
}

/// The interpreter waits on a condition variable for nothing else: its other locks are semaphores.
fn name_wait_for_gil(native: &mut Vec<Native>) {
    let Some(caller) = native.iter().rposition(|frame| frame.owner != Owner::CLibrary) else { return };
    let is_wait = |frame: &Native| frame.name().contains("pthread_cond_") && frame.name().contains("wait");
    if native[caller].owner == Owner::Interpreter && native.get(caller + 1).is_some_and(is_wait) {
        native.truncate(caller + 1);
        native.push(Native::pseudo("[waiting for the GIL]"));
    }
}

impl Lines {
    fn push_line(&mut self, write: impl FnOnce(&mut String)) {
        let start = self.text.len();
        write(&mut self.text);
        if self.text[start..].contains('\n') {
            let line = self.text.split_off(start);
            self.text += &line.replace('\n', "\\x0a");
        }
        self.text.push('\n');
    }

    fn push_native(&mut self, frame: &Native) {
        for function in frame.functions.iter() {
            self.push_line(|text| *text += function.site.get().unwrap_or("[unknown]"));
        }
        self.leaf = frame.functions.last().cloned().unwrap_or_default();
    }

    fn push_python(&mut self, frames: &[PythonFrame]) {
        for frame in frames {
            self.push_line(|text| {
                let line = frame.line.map_or("?".into(), |line| line.to_string());
                let _ = write!(text, "{} ({}:{line})", frame.function.name(), frame.function.file());
            });
        }
        self.leaf = frames.last().map(python_site).unwrap_or_default();
    }

    fn push_foreign(&mut self, native: &[Native]) {
        native
            .iter()
            .filter(|frame| frame.owner != Owner::Interpreter)
            .for_each(|frame| self.push_native(frame));
    }

    /// Python's frames take the place of the interpreter's own. Each call of its evaluation loop
    /// runs one group of them.
    fn push_mixed(&mut self, native: &[Native], stack: &Stack) {
        let mut between: Vec<&[Native]> = native.split(|frame| frame.name() == EVALUATION_LOOP).collect();
        if let [whole] = between[..] {
            let inside = whole.iter().rposition(|frame| frame.owner == Owner::Interpreter).unwrap_or(0);
            between = vec![&[], &whole[inside..]];
        }
        let groups: Vec<_> = stack.python.chunk_by(|_, inner| !inner.is_entry).collect();
        let is_matched = between.len() == groups.len() + 1 && !stack.is_leaf_stale;
        let embedders =
            between[0].iter().filter(|frame| frame.owner == Owner::Program && frame.name() != "_start");
        embedders.for_each(|frame| self.push_native(frame));
        for (number, group) in groups.iter().enumerate() {
            if is_matched && number > 0 {
                self.push_foreign(between[number]);
            }
            self.push_python(group);
        }
        if !stack.is_leaf_stale {
            self.push_foreign(between[between.len() - 1]);
        }
    }
}
