//! The text of `calls.object` for what is not a descriptor.

use super::slots::Module;
use crate::variables::Variables;
use wakeline_spool::{ObjectKind, record};
use wakeline_trace::Text;

/// CPython keeps its global lock in this variable, and has no other condition there.
const PYTHON_RUNTIME: &str = "_PyRuntime";

pub fn object_text(
    object: &record::Object,
    module: Option<Module>,
    process: Option<i64>,
    variables: &mut Variables,
) -> Text {
    let record::Object { kind, number, device, inode, .. } = *object;
    let word = kind.name();
    match (kind, module, process) {
        (ObjectKind::Thread | ObjectKind::Process, ..) => format!("{word}:{number}").into(),
        (ObjectKind::Private, _, Some(process)) => format!("{word}:[{process}]+{number:#x}").into(),
        (ObjectKind::Shared, ..) => format!("{word}:[{device}:{inode}]+{number:#x}").into(),
        (ObjectKind::Global | ObjectKind::GlobalCondition, Some((identity, build_id_bytes)), _) => {
            let (name, offset) = variables.at(identity, build_id_bytes, number);
            match (name.get(), offset) {
                (Some(PYTHON_RUNTIME), _) if kind == ObjectKind::GlobalCondition => "GIL".into(),
                (Some(name), 1..) => format!("{name}+{offset:#x}").into(),
                _ => name,
            }
        }
        _ => Text::NULL,
    }
}
