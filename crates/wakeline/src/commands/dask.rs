//! A report whose hosts are summarised on a Dask cluster: this machine's half, and a worker's.
//! `python/wakeline/_dask.py` stands between the two, and describes what it reads and writes.

use super::streams::print;
use anyhow::{Result, anyhow, bail};
use std::ffi::OsStr;
use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use wakeline_analysis::{Summary, SummaryTally, Windows};
use wakeline_trace::Trace;

pub const WORKER_COMMAND: &str = "tally-host";
const CLIENT: &str = include_str!("../../../../python/wakeline/_dask.py");
const VERSION_LINE: &str = concat!("wakeline ", env!("CARGO_PKG_VERSION"));
const OTHER_BUILD: &str = "hint: give the workers the same wakeline executable as this machine";

pub fn summarise(trace: &Trace, scheduler: &OsStr) -> Result<Summary> {
    let hosts = trace.by_host();
    let windows = Windows::of(trace, hosts.len())?;
    let mut client = Client::start(trace, scheduler)?;
    // If Python has ended already, reading says why.
    let _ = client.ask(&hosts, windows);
    Summary::merging(hosts.iter().map(|_| client.next_tally()))
}

struct Client(Child);

impl Client {
    fn start(trace: &Trace, scheduler: &OsStr) -> Result<Self> {
        let python = Command::new("python3")
            .args(["-c", CLIENT])
            .arg(scheduler)
            .args([trace.path.canonicalize()?, std::env::current_exe()?])
            .args([VERSION_LINE, WORKER_COMMAND])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        python.map(Self).map_err(|error| {
            anyhow!(
                "--scheduler needs python3, which cannot be run: {error}\n\
                 hint: activate a Python environment that has dask.distributed, or leave out --scheduler"
            )
        })
    }

    fn ask(&mut self, hosts: &[Trace], windows: Windows) -> io::Result<()> {
        let mut request = BufWriter::new(self.0.stdin.as_mut().expect("it is piped"));
        for host in hosts {
            serde_json::to_writer(&mut request, &(host.listing(), windows))?;
            request.write_all(b"\n")?;
        }
        request.write_all(b"\n")?;
        request.flush()
    }

    fn next_tally(&mut self) -> Result<SummaryTally> {
        match self.next_frame() {
            Some((b'T', tally)) => rmp_serde::from_slice(&tally)
                .map_err(|error| anyhow!("a Dask worker's answer cannot be read: {error}\n{OTHER_BUILD}")),
            Some((_, error)) => bail!("{}", String::from_utf8_lossy(&error)),
            None => bail!(
                "python3 did not pass on the Dask cluster's answers\n\
                 hint: check that it is Python 3.9 or later, and prints nothing as it starts"
            ),
        }
    }

    fn next_frame(&mut self) -> Option<(u8, Vec<u8>)> {
        let (frames, mut header, mut body) = (self.0.stdout.as_mut()?, [0; 9], Vec::new());
        frames.read_exact(&mut header).ok()?;
        let [kind @ (b'T' | b'E'), length @ ..] = header else { return None };
        // Anything else in the pipe would give a length that is never reached.
        let length = u32::try_from(u64::from_le_bytes(length)).ok()?;
        let read = frames.take(length.into()).read_to_end(&mut body).ok()?;
        (read == length as usize).then_some((kind, body))
    }
}

impl Drop for Client {
    /// Waiting first closes its input, at which it ends. The scheduler then drops its tasks.
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// Reads a listing of one host's parts, and writes their tally
#[derive(clap::Args)]
pub struct TallyHost {
    trace: PathBuf,
}

impl TallyHost {
    pub fn execute(self) -> Result<()> {
        let (listing, windows) = serde_json::from_reader(io::stdin().lock())
            .map_err(|error| anyhow!("the list of parts cannot be read: {error}\n{OTHER_BUILD}"))?;
        let tally = SummaryTally::of(&Trace::open_listed(&self.trace, listing)?, windows)?;
        // Unlike JSON, MessagePack keeps every bit of a float, and takes any value as a map's key.
        let tally = rmp_serde::to_vec_named(&tally)?;
        print(|out| Ok(out.write_all(&tally)?))
    }
}
