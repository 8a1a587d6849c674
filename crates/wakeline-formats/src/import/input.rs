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
const HEAD_BYTES: u64 = 64 << 10;
const BUFFER_BYTES: usize = 256 << 10;

pub struct Input {
    pub text: Box<dyn BufRead + Send>,
    is_cut: Arc<AtomicBool>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let unreadable = |error| Error::unreadable(path, None, error);
        let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path).map_err(unreadable)?);
        let is_cut = Arc::new(AtomicBool::new(false));
        let bytes: Box<dyn Read + Send> = match file.fill_buf().map_err(unreadable)? {
            [0x1f, 0x8b, ..] => Box::new(UpToCut(MultiGzDecoder::new(file), is_cut.clone())),
            _ => Box::new(file),
        };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self { text: Box::new(BufReader::with_capacity(BUFFER_BYTES, text)), is_cut })
    }

    /// How its text begins.
    pub fn head(path: &Path) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        let read = Self::open(path)?.text.take(HEAD_BYTES).read_to_end(&mut head);
        read.map(|_| head).map_err(|error| Error::unreadable(path, None, error))
    }

    /// The same as [`Self::is_cut`], for when another thread has the input.
    pub fn watch_cut(&self) -> impl Fn() -> bool + use<> {
        let is_cut = self.is_cut.clone();
        move || is_cut.load(Relaxed)
    }

    /// Once it has been read: whether the gzip stream broke off.
    pub fn is_cut(&self) -> bool {
        self.is_cut.load(Relaxed)
    }
}

struct UpToCut<R>(R, Arc<AtomicBool>);

impl<R: Read> Read for UpToCut<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                self.1.store(true, Relaxed);
                Ok(0)
            }
            outcome => outcome,
        }
    }
}
