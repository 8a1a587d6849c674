//! MPI-IO.

use super::Mpi;
use super::abi::MODE_SEQUENTIAL;
use super::kinds::{FileAction, Position};
use super::map::{Entry, Map};
use crate::foreign::Then;
use crate::memory::{Reader, TextBuffer, element};
use crate::record::{self, Path, Subject};
use crate::sys;
use core::cell::Cell;
use wakeline_spool::Channel;
use wakeline_spool::plugin::OpenCall;
use wakeline_spool::record::UNKNOWN;

/// What may come before a path to choose a driver.
const PREFIXES: [&str; 9] = ["ufs:", "nfs:", "lustre:", "gpfs:", "pvfs2:", "panfs:", "xfs:", "daos:", "ime:"];
const PATH_BYTES: usize = Path::MAX_BYTES + 1;

struct File {
    /// A mapping that holds its absolute path, as a C string.
    path: usize,
    is_sequential: bool,
    /// Where its view begins and the size of an element, if they follow each other without gaps.
    view: Cell<Option<(i64, i64)>>,
}

/// `MPI_File` is a pointer in both ABIs.
static FILES: Map<File> = Map::new();

impl Mpi<'_> {
    fn named(&self, index: usize) -> Path {
        let name = self.call.argument(index);
        let start = Reader::default().string(name, 8).unwrap_or_default();
        let prefix = PREFIXES.iter().find(|prefix| start.starts_with(prefix.as_bytes()));
        Path::named(name + prefix.map_or(0, |prefix| prefix.len()))
    }

    pub(super) fn file(mut self, action: FileAction) -> Then {
        let key = match action {
            FileAction::Open | FileAction::Delete => 0,
            FileAction::Close => Reader::default().value(self.call.argument(0)).unwrap_or(0),
            _ => self.call.argument(0) as u64,
        };
        let file = FILES.find(key);
        let path = match action {
            FileAction::Open => Some(self.named(1)),
            FileAction::Delete => Some(self.named(0)),
            _ => file.map(|file| Path::named(file.path)),
        };
        let mut open = OpenCall::UNRECORDED;
        if self.thread.spool().records(Channel::Io) {
            let mut offset = None;
            if let FileAction::Transfer { position, blocks } = action {
                offset = file.and_then(|file| self.offset(&file, position));
                if blocks {
                    self.ask_for_status(position.count() + 2);
                }
            }
            let subject = path.map_or(Subject::Nothing, |path| Subject::Path { path, serial: 0 });
            let offset = offset.unwrap_or(UNKNOWN);
            open = record::begin(self.thread, &self.hook.function, self.call.caller, subject, offset).0;
        }
        if let (FileAction::Close, Some(file)) = (action, file) {
            // SAFETY: the mapping is the file's, which the program may use no more.
            unsafe { sys::release(file.path, PATH_BYTES) };
            file.remove();
        }
        self.then((open, action, file), |mpi, (mut open, action, file)| {
            open.call.end = mpi.thread.now();
            if mpi.has_succeeded() {
                open.call.bytes = mpi.file_changed(action, file, open.place != 0).unwrap_or(UNKNOWN);
            } else {
                open.call.errno = libc::EIO as u16;
            }
            record::finish(mpi.thread, &open, || ());
        })
    }

    fn offset(&self, file: &File, position: Position) -> Option<i64> {
        let (start, unit) = file.view.get().filter(|_| !file.is_sequential)?;
        let elements: i64 = match position {
            Position::Given => self.call.argument(1) as i64,
            Position::Own => self.world.file_position?.ask(&[self.call.argument(0)])?,
            Position::Shared => return None,
        };
        elements.checked_mul(unit)?.checked_add(start)
    }

    /// Gives the bytes that a call has moved.
    fn file_changed(&self, action: FileAction, file: Option<Entry<File>>, is_recorded: bool) -> Option<i64> {
        match action {
            FileAction::Transfer { .. } if !is_recorded => {}
            FileAction::Transfer { position, blocks: true } => {
                return Some(self.status(position.count() + 2)?.bytes);
            }
            FileAction::Transfer { position, blocks: false } => return self.bytes(position.count()),
            FileAction::Open => {
                let path = sys::allocate(PATH_BYTES)?;
                // SAFETY: the mapping is new, and its last byte stays zero.
                self.named(1).write(self.thread, &mut unsafe { TextBuffer::new(path as _, Path::MAX_BYTES) });
                let file = File {
                    path,
                    is_sequential: self.int(2) & MODE_SEQUENTIAL != 0,
                    view: Some((0, 1)).into(),
                };
                // SAFETY: the call has stored a handle there.
                FILES.insert(unsafe { element(self.call.argument(4), 0) }, file);
            }
            FileAction::SetView => {
                let is_native = Reader::default().string(self.call.argument(4), 8) == Some(b"native");
                let is_dense = is_native && self.handle(2) == self.handle(3);
                let unit = is_dense.then(|| self.world.dense_size(self.handle(2))).flatten();
                file?.view.set(unit.map(|unit| (self.call.argument(1) as i64, unit)));
            }
            FileAction::Close | FileAction::Delete | FileAction::Other => {}
        }
        None
    }
}
