//! Where each version keeps its fields on 64-bit Linux. `tests/offsets.c` names the C member of each row.

use crate::Version;

/// The version has no such field.
pub const NO: u64 = u64::MAX;

/// The minor version of each column, and whether it is free-threaded.
const COLUMNS: [(u8, bool); 8] =
    [(9, false), (10, false), (11, false), (12, false), (13, false), (13, true), (14, false), (14, true)];

macro_rules! layouts {
    ($($(#[$doc:meta])* $field:ident $values:tt)*) => {
        #[derive(Clone, Debug)]
        pub struct Layout {
            pub minor: u8,
            $($(#[$doc])* pub $field: u64,)*
        }

        impl Layout {
            pub fn of(version: Version) -> Option<Self> {
                let column = COLUMNS.iter().position(|&key| key == (version.minor, version.free_threaded))?;
                Some(Self { minor: version.minor, $($field: $values[column],)* })
            }

            #[cfg(test)]
            fn rows(&self) -> Vec<(&str, u64)> {
                vec![$((stringify!($field), self.$field),)*]
            }
        }
    };
}

layouts! {
    //                    3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t
    /// These three move between patch releases from 3.13 on. There the table says where
    /// `_Py_DebugOffsets` publishes them, and `Runtime` looks them up.
    runtime_interpreters [ 32,  32,  40,  40,  40,  40,  40,  40]
    interpreter_next     [  0,   0,   0,   0,  64,  64,  64,  64]
    interpreter_threads  [  8,   8,  16,  72,  72,  72,  72,  72]

    thread_next          [  8,   8,   8,   8,   8,   8,   8,   8]
    /// Points to the innermost frame, or to a `_PyCFrame` that does.
    thread_frame         [ 24,  24,  56,  56,  72,  72,  72,  72]
    thread_pthread       [176, 176, 152, 136, 152, 152, 152, 152]
    thread_tid           [ NO,  NO, 160, 144, 160, 160, 160, 160]
    cframe_frame         [ NO,  NO,   8,   0,  NO,  NO,  NO,  NO]

    frame_code           [ 32,  32,  32,   0,   0,   0,   0,   0]
    frame_caller         [ 24,  24,  48,   8,   8,   8,   8,   8]
    /// An index before 3.11, and a pointer since.
    frame_instruction    [104,  96,  56,  56,  56,  56,  56,  56]
    frame_state          [116, 108,  64,  64,  64,  64,  NO,  NO]
    frame_is_entry       [ NO,  NO,  68,  NO,  NO,  NO,  NO,  NO]
    frame_owner          [ NO,  NO,  69,  70,  70,  70,  74,  78]
    /// Which of `code_copies`, the threads' own copies of the instructions, the frame runs.
    frame_copy           [ NO,  NO,  NO,  NO,  NO,  NO,  NO,  72]

    code_first_line      [ 40,  40,  72,  68,  68,  84,  68,  84]
    /// Differs between code objects that have lived at one address.
    code_serial          [ NO,  NO,  NO,  92,  92, 108,  92, 108]
    code_file            [104, 104, 112, 112, 112, 128, 112, 128]
    code_name            [112, 112, 128, 128, 128, 144, 128, 144]
    code_lines           [120, 120, 136, 136, 136, 152, 136, 152]
    code_first_traceable [ NO,  NO, 168, 176, 184, 200, 192, 208]
    code_copies          [ NO,  NO,  NO,  NO,  NO,  NO,  NO, 224]
    code_instructions    [ NO,  NO, 184, 192, 200, 216, 208, 232]

    object_type          [  8,   8,   8,   8,   8,  24,   8,  24]
    object_size          [ 16,  16,  16,  16,  16,  32,  16,  32]
    type_name            [ 24,  24,  24,  24,  24,  40,  24,  40]
    bytes_data           [ 32,  32,  32,  32,  32,  48,  32,  48]
    string_state         [ 32,  32,  32,  32,  32,  48,  32,  48]
    string_kind_bit      [  2,   2,   2,   2,   2,   2,   2,   8]
    string_ascii_data    [ 48,  48,  48,  40,  40,  56,  40,  56]
    string_data          [ 72,  72,  72,  56,  56,  72,  56,  72]
}

impl Layout {
    /// Whether frames lie one after another in a data stack, as opposed to being objects on the heap.
    pub fn has_data_stack(&self) -> bool {
        self.minor >= 11
    }

    /// The bytes of a frame that hold all the fields above.
    pub fn frame_size(&self) -> usize {
        if self.has_data_stack() { self.frame_owner as usize + 1 } else { self.frame_state as usize + 1 }
    }

    /// The bytes of a code object that hold all the fields above.
    pub fn code_size(&self) -> usize {
        if self.has_data_stack() { self.code_instructions as usize } else { self.code_lines as usize + 8 }
    }
}

#[cfg(test)]
#[path = "../tests/common/pythons.rs"]
mod pythons;

#[cfg(test)]
mod tests {
    use super::pythons::{output, pythons};
    use super::*;
    use std::process::Command;

    #[test]
    fn the_table_agrees_with_the_headers() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("offsets");
        for python in pythons() {
            let include = python.config("INCLUDEPY");
            output(
                Command::new("cc")
                    .args([format!("-I{include}"), format!("-I{include}/internal/mimalloc")])
                    .args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/offsets.c"), "-o"])
                    .arg(&program),
            );
            let mut expected: Vec<_> =
                output(&mut Command::new(&program)).lines().map(String::from).collect();
            let layout =
                Layout::of(Version { minor: python.minor(), free_threaded: python.is_free_threaded() });
            let layout = layout.unwrap();
            let present = layout.rows().into_iter().filter(|&(_, value)| value != NO);
            let mut rows: Vec<_> = present.map(|(name, value)| format!("{name} {value}")).collect();
            expected.sort();
            rows.sort();
            assert_eq!(rows, expected, "{python:?}");
        }
    }
}
