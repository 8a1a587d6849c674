//! What `/proc` says of a process or thread, read quickly enough to ask many times a second.

#![forbid(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::LazyLock;

/// False if it is missing, or is that of another pid namespace, whose numbers mean other processes.
pub fn is_usable() -> bool {
    static IS_USABLE: LazyLock<bool> = LazyLock::new(|| {
        fs::read_link("/proc/self").is_ok_and(|own| own == Path::new(&std::process::id().to_string()))
    });
    *IS_USABLE
}

pub fn own_namespace() -> u32 {
    static OWN: LazyLock<u32> =
        LazyLock::new(|| fs::metadata("/proc/self/ns/pid").map_or(0, |status| status.ino() as u32));
    *OWN
}

pub fn own_descriptors() -> Vec<i32> {
    numbered_entries(Path::new("/proc/self/fd"))
}

pub fn processes() -> Vec<u32> {
    numbered_entries(Path::new("/proc"))
}

/// The unit of the CPU times.
pub fn tick_ns() -> u64 {
    1_000_000_000 / rustix::param::clock_ticks_per_second().max(1)
}

fn numbered_entries<T: FromStr>(folder: &Path) -> Vec<T> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The numbers in `text` that stand alone.
pub fn numbers<T: FromStr>(text: &[u8]) -> impl Iterator<Item = T> {
    text.split(u8::is_ascii_whitespace).filter_map(|word| std::str::from_utf8(word).ok()?.parse().ok())
}

/// What follows `key` on the line that begins with it.
pub fn value_of<'a>(text: &'a [u8], key: &str) -> Option<&'a [u8]> {
    text.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(key.as_bytes()))
}

/// A whole process, or one of its threads.
#[derive(Clone, Copy)]
pub struct Task {
    pid: u32,
    tid: Option<u32>,
}

impl Task {
    pub fn process(pid: u32) -> Self {
        Self { pid, tid: None }
    }

    pub fn thread(pid: u32, tid: u32) -> Self {
        Self { pid, tid: Some(tid) }
    }

    pub fn path(self, file: &str) -> PathBuf {
        match self.tid {
            _ if !is_usable() => PathBuf::new(),
            Some(tid) => format!("/proc/{}/task/{tid}/{file}", self.pid).into(),
            None => format!("/proc/{}/{file}", self.pid).into(),
        }
    }

    pub fn read(self, file: &str) -> io::Result<Vec<u8>> {
        // These files claim to be empty, so `fs::read` would start with several tiny reads.
        let mut text = Vec::with_capacity(4096);
        File::open(self.path(file))?.take(u64::MAX).read_to_end(&mut text)?;
        Ok(text)
    }

    /// For a short file, which the kernel makes anew for each read.
    pub fn read_line(self, file: &str) -> io::Result<Vec<u8>> {
        let mut line = [0; 1536];
        let length = File::open(self.path(file))?.read(&mut line)?;
        Ok(line[..length].trim_ascii_end().into())
    }

    pub fn stat(self) -> Option<Stat> {
        let line = self.read_line("stat").ok()?;
        // The name may hold anything.
        let name =
            line.iter().position(|byte| *byte == b'(')? + 1..line.iter().rposition(|byte| *byte == b')')?;
        Some(Stat { line, name })
    }

    /// A thread's nanoseconds on a CPU and waiting for one, if the kernel keeps them.
    pub fn run_and_delay_ns(self) -> Option<(u64, u64)> {
        let line = self.read_line("schedstat").ok()?;
        let mut totals = numbers(&line);
        totals.next().zip(totals.next())
    }

    pub fn threads(self) -> Vec<u32> {
        numbered_entries(&self.path("task"))
    }

    /// Its pid namespace.
    pub fn namespace(self) -> Option<u32> {
        Some(fs::metadata(self.path("ns/pid")).ok()?.ino() as u32)
    }

    /// Its pid or tid as it sees it itself.
    pub fn own_number(self) -> Option<u32> {
        numbers(value_of(&self.read("status").ok()?, "NSpid:")?).last()
    }
}

pub struct Stat {
    line: Vec<u8>,
    name: std::ops::Range<usize>,
}

/// The fields of `stat`, by their numbers in proc(5).
#[derive(Clone, Copy)]
pub enum Field {
    Parent = 4,
    MinorFaults = 10,
    MajorFaults = 12,
    UserTicks = 14,
    KernelTicks = 15,
    Threads = 20,
    StartTicks = 22,
    ResidentPages = 24,
    WaitStatus = 52,
}

impl Stat {
    pub fn name(&self) -> &[u8] {
        self.line.get(self.name.clone()).unwrap_or_default()
    }

    /// Such as `R` or `Z`.
    pub fn state(&self) -> u8 {
        self.line.get(self.name.end + 2).copied().unwrap_or(0)
    }

    pub fn get(&self, field: Field) -> Option<u64> {
        numbers(self.line[self.name.end..].split(|byte| *byte == b' ').nth(field as usize - 2)?).next()
    }

    pub fn nanoseconds(&self, field: Field) -> Option<u64> {
        Some(self.get(field)?.saturating_mul(tick_ns()))
    }
}
