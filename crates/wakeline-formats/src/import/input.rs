//! The text of a file, gzipped or not, in whatever encoding its byte-order mark names.

use super::{Error, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The longest line of a table, and the longest event.
pub const MOST_RECORD_BYTES: usize = 16 << 20;
/// A file's kind must show, and a table's header end, within this many bytes.
pub const HEAD_BYTES: usize = 64 << 10;
const BUFFER_BYTES: usize = 256 << 10;

pub struct Input {
    pub text: Box<dyn BufRead + Send>,
    pub cut: CutFlag,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let unreadable = |error| Error::unreadable(path, None, error);
        let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path).map_err(unreadable)?);
        let cut = CutFlag::default();
        let bytes: Box<dyn Read + Send> = match file.fill_buf().map_err(unreadable)? {
            [0x1f, 0x8b, ..] => Box::new(UpToCut(MultiGzDecoder::new(file), cut.clone())),
            _ => Box::new(file),
        };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self { text: Box::new(BufReader::with_capacity(BUFFER_BYTES, text)), cut })
    }

    /// Reads how its text begins.
    pub fn head(&mut self, path: &Path) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        let read = self.text.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head);
        read.map(|_| head).map_err(|error| Error::unreadable(path, None, error))
    }
}

/// Set, by whichever thread reads the text, if the gzip stream breaks off.
#[derive(Clone, Default)]
pub struct CutFlag(Arc<AtomicBool>);

impl CutFlag {
    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}

struct UpToCut<R>(R, CutFlag);

impl<R: Read> Read for UpToCut<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                self.1.0.store(true, Relaxed);
                Ok(0)
            }
            outcome => outcome,
        }
    }
}
