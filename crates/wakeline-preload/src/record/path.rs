//! Making the path of a call absolute. The collector tidies it.

use crate::descriptors;
use crate::memory::{Reader, TextBuffer};
use crate::thread::Thread;

const PATH_MAX: usize = libc::PATH_MAX as usize;

#[derive(Clone, Copy)]
pub enum Path {
    /// The C string at `name`, from the descriptor `directory` or AT_FDCWD. With no name, or an
    /// empty one, the descriptor itself.
    At {
        directory: i32,
        name: usize,
    },
    /// A program's name that is looked up in `PATH` unless it has a slash.
    Searched {
        name: usize,
    },
    Executable,
}

impl Path {
    /// A folder, a slash and a name.
    pub const MAX_BYTES: usize = 2 * PATH_MAX + 8;

    pub fn named(name: usize) -> Self {
        Self::At { directory: libc::AT_FDCWD, name }
    }

    /// Writes nothing if the path cannot be known.
    pub fn write(self, thread: &Thread, text: &mut TextBuffer) {
        let start = text.length();
        if self.try_write(thread, text).is_none() {
            text.truncate(start);
        }
    }

    fn try_write(self, thread: &Thread, text: &mut TextBuffer) -> Option<()> {
        let (directory, name) = match self {
            Self::Executable => return text.push_link_target(b"/proc/thread-self/exe\0"),
            Self::At { directory, name } => (directory, name),
            Self::Searched { name } => (libc::AT_FDCWD, name),
        };
        let name = if name == 0 { &[] } else { Reader::default().string(name, PATH_MAX)? };
        let is_bare = matches!(self, Self::Searched { .. }) && !name.contains(&b'/');
        if name.first() != Some(&b'/') && !is_bare {
            match directory {
                libc::AT_FDCWD if name.is_empty() => return None,
                libc::AT_FDCWD => text.push_working_directory()?,
                fd => drop(descriptors::write_path(thread, fd, text)?),
            }
            if !name.is_empty() {
                text.push(b"/");
            }
        }
        text.push(name);
        Some(())
    }
}
