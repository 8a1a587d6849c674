//! The text of `calls.object` for what is not a descriptor.

use crate::symbols::{Identity, Symbolizer};
use wakeline_spool::{ObjectKind, record};
use wakeline_trace::Text;
use wakeline_trace::waits::GIL;

/// CPython keeps its global lock in this variable, and has no other condition or mutex there.
const PYTHON_RUNTIME: &str = "_PyRuntime";

pub fn object_text(
    object: &record::Object,
    module: Option<Identity>,
    process: Option<i64>,
    symbols: &mut Symbolizer,
    complain: impl FnOnce(String),
) -> Text {
    let record::Object { kind, number, device, inode, .. } = *object;
    let word = kind.name();
    match (kind, module, process) {
        (ObjectKind::Thread | ObjectKind::Process, ..) => format!("{word}:{number}").into(),
        (ObjectKind::Communicator | ObjectKind::Window, ..) => format!("{word}:{number:016x}").into(),
        (ObjectKind::Private, _, Some(process)) => format!("{word}:[{process}]+{number:#x}").into(),
        (ObjectKind::Shared, ..) => format!("{word}:[{device}:{inode}]+{number:#x}").into(),
        (ObjectKind::Global | ObjectKind::GlobalCondition, Some(module), _) => {
            let (name, offset) = symbols.variable(module, number, complain);
            match (name.get(), offset) {
                (Some(PYTHON_RUNTIME), _) => GIL.into(),
                (Some(name), 1..) => format!("{name}+{offset:#x}").into(),
                _ => name,
            }
        }
        _ => Text::NULL,
    }
}
