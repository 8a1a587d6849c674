//! One line on a terminal that shows a long analysis at work, and is erased before anything else is written.
//!
//! It installs no signal handler. Its thread inherits the signals that `run` blocks, and has ended
//! before `run` forks or dies of one.

use std::fs;
use std::io::{self, IsTerminal, StdoutLock, Write};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use wakeline_trace::read::rows_scanned;

const DELAY: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_millis(200);

/// Dropping the sender ends the thread.
static TICKER: Mutex<Option<(Sender<()>, JoinHandle<()>)>> = Mutex::new(None);

pub fn start() {
    if let Ok(mut ticker) = TICKER.lock()
        && ticker.is_none()
        && io::stderr().is_terminal()
    {
        let (sender, receiver) = mpsc::channel();
        *ticker = thread::Builder::new().spawn(move || tick(&receiver)).ok().map(|thread| (sender, thread));
    }
}

/// Returns once the line is erased.
pub fn stop() {
    if let Some((sender, thread)) = TICKER.lock().ok().and_then(|mut ticker| ticker.take()) {
        drop(sender);
        let _ = thread.join();
    }
}

/// Uses only carriage returns and spaces, which every terminal knows. A line is never shorter than the last.
fn tick(stopped: &Receiver<()>) {
    let (began, mut wait, mut width) = (Instant::now(), DELAY, 0);
    while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        let millions = rows_scanned() as f64 / 1e6;
        let line = format!("Analysing: {millions:.1} M rows read, {} s", began.elapsed().as_secs());
        if draw(&format!("\r{line}")) {
            width = line.len();
        }
        wait = INTERVAL;
    }
    if width > 0 {
        draw(&format!("\r{:width$}\r", ""));
    }
}

/// A job in the background leaves the prompt alone.
fn draw(text: &str) -> bool {
    // SAFETY: neither call takes a pointer or changes anything.
    let (foreground, own) = unsafe { (libc::tcgetpgrp(libc::STDERR_FILENO), libc::getpgrp()) };
    (foreground < 0 || foreground == own) && io::stderr().write_all(text.as_bytes()).is_ok()
}

/// Stops the progress when it is first written to. Only a file is sure not to reach the terminal,
/// as a pipe does through `head` or `less`.
pub struct Stdout {
    out: StdoutLock<'static>,
    is_file: bool,
}

impl Stdout {
    pub fn lock() -> Self {
        Self {
            out: io::stdout().lock(),
            is_file: fs::metadata("/proc/self/fd/1").is_ok_and(|out| out.is_file()),
        }
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_file {
            stop();
        }
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
