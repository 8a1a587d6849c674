//! The user API of Omnitrace, under that name and as rocprofiler-systems.
//!
//! Its library only passes calls on, to the tool or to the program's own callbacks. So it is always called.

use super::{NO_VALUES, Put, stands_in_for, text};
use crate::foreign::{Call, Library, StandIn, Then, from_outside};
use crate::gate;
use crate::memory::Reader;
use crate::thread::Thread;
use wakeline_spool::record::MAX_TEXT_BYTES;
use wakeline_spool::{Source, Value};

const SOURCE: Source = Source::Omnitrace;

pub static LIBRARY: Library = library("omnitrace_user_push_region");
pub static RENAMED: Library = library("rocprofsys_user_push_region");

const fn library(probe: &'static str) -> Library {
    Library { channel: None, probe, accept: from_outside, hooks_lookups: true, find_hook: None, hooks: HOOKS }
}

macro_rules! hooks {
    ($($name:literal $body:expr;)*) => {
        &[$((
            &[concat!("omnitrace_user_", $name), concat!("rocprofsys_user_", $name)],
            StandIn {
                enter: |thread, call| {
                    let body: fn(&Thread, &Call) = $body;
                    body(thread, call);
                    outcome()
                },
            },
        )),*]
    };
}

const HOOKS: &[(&[&str], StandIn)] = hooks! {
    "push_region" |thread, call| thread.runtimes.named.begin(thread, SOURCE, name(call), NO_VALUES);
    "push_annotated_region" |thread, call| {
        thread.runtimes.named.begin(thread, SOURCE, name(call), &|put| annotations(call, put))
    };
    "pop_region" pop;
    "pop_annotated_region" |thread, call| {
        if let Some(region) = thread.runtimes.named.find(thread, SOURCE, name(call)) {
            super::update(thread, region, &|put| annotations(call, put));
        }
        pop(thread, call)
    };
    "progress" |thread, call| super::mark(thread, SOURCE, name(call), NO_VALUES);
    "annotated_progress" |thread, call| super::mark(thread, SOURCE, name(call), &|put| annotations(call, put));
    "start_trace" |thread, _| gate::switch(thread, true);
    "stop_trace" |thread, _| gate::switch(thread, false);
    // The gate is the whole job's, and a thread that asks for less must not shut it for the others.
    "start_thread_trace" |_, _| {};
    "stop_thread_trace" |_, _| {};
};

/// With no tool behind it, the library answers that nothing is bound.
fn outcome() -> Then {
    if stands_in_for(SOURCE) { Then::Return(|_, call| call.result = 0) } else { Then::Jump }
}

fn name<'a>(call: &Call) -> &'a [u8] {
    // SAFETY: it is the first argument of each function that has any.
    unsafe { text(call, 0) }
}

fn pop(thread: &Thread, call: &Call) {
    if let Some(region) = thread.runtimes.named.take(thread, SOURCE, name(call)) {
        super::end(thread, region);
    }
}

/// `omnitrace_annotation_t`
#[derive(Clone, Copy)]
#[repr(C)]
struct Annotation {
    name: usize,
    kind: usize,
    value: usize,
}

/// Nothing reads them in an untraced run, so a stale pointer among them must do no harm here.
fn annotations(call: &Call, put: Put) {
    let [mut array, mut names, mut values] = [(); 3].map(|()| Reader::default());
    let places = (call.argument(1)..usize::MAX).step_by(size_of::<Annotation>()).take(call.argument(2));
    for annotation in places.map_while(|place| array.value::<Annotation>(place)) {
        if let Some(name) = names.string(annotation.name, MAX_TEXT_BYTES)
            && let Some(value) = annotation.value(&mut values)
        {
            put(name, value);
        }
    }
}

impl Annotation {
    /// The kinds are those of `omnitrace_annotation_type_t`.
    fn value<'a>(self, reader: &mut Reader) -> Option<Value<'a>> {
        let at = Some(self.value).filter(|address| *address != 0)?;
        Some(match self.kind {
            1 => Value::Text(reader.string(at, MAX_TEXT_BYTES)?),
            2 | 4 => Value::Unsigned(reader.value(at)?),
            3 => Value::Signed(reader.value(at)?),
            5 => Value::Float(reader.value(at)?),
            6 => Value::Address(at as u64),
            7 => Value::Signed(reader.value::<i32>(at)?.into()),
            8 => Value::Unsigned(reader.value::<u32>(at)?.into()),
            9 => Value::Float(reader.value::<f32>(at)?.into()),
            10 => Value::Signed(reader.value::<i16>(at)?.into()),
            11 => Value::Unsigned(reader.value::<u16>(at)?.into()),
            _ => return None,
        })
    }
}
