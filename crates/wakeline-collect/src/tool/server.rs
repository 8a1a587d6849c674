//! The process in which one tool gets its records.

use super::load::load;
use super::records::{Batch, LISTS};
use super::{PATIENCE, Reply};
use crate::channel::Channel;
use crate::launch::{let_go_of_descriptors, use_every_cpu};
use crate::step::Step;
use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, Rlimit, getrlimit, nice, setrlimit};
use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::sync::OnceLock;
use wakeline_spool::tool::*;
use wakeline_trace::Table;
use wakeline_trace::read::Scan;

/// Gives the rows of `wakeline list NAME --json`.
pub type Lister = fn(name: &str) -> Vec<serde_json::Value>;

struct Subscription {
    context: u32,
    table: Table,
    callback: RecordsCallback,
    data: *mut c_void,
}

static CONTEXTS: Contexts = Contexts::none();
static LISTER: OnceLock<Lister> = OnceLock::new();

thread_local! {
    /// Set only within the tool's start function.
    static ASKED: RefCell<Option<Vec<Subscription>>> = const { RefCell::new(None) };
}

static API: Api = Api {
    size: size_of::<Api>(),
    create_context,
    start_context,
    stop_context,
    on_calls,
    wrap,
    on_records,
    list,
};

/// Standard input is the socket to the collector.
pub fn serve(library: &Path, lister: Lister) -> Result<()> {
    LISTER.get_or_init(|| lister);
    let mut socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let replies = Channel::new(socket.try_clone()?.into());
    stand_aside();
    end_after_collector(socket.try_clone()?)?;
    let tool = match load(library) {
        Ok((tool, checked)) => {
            replies.send(&Reply::Checked(checked));
            tool
        }
        Err(cause) => {
            replies.send(&Reply::Refused(cause));
            return Ok(());
        }
    };
    let Some(start) = tool.start_in_collector.filter(|_| next_frame(&mut socket).is_some()) else {
        return Ok(());
    };
    ASKED.set(Some(Vec::new()));
    // SAFETY: the header's contract.
    let (status, subscriptions) = (unsafe { start(&API) }, ASKED.take().unwrap_or_default());
    let fed = (status == 0).then(|| feed(&mut socket, &subscriptions, &replies));
    replies.send(&match fed {
        None => Reply::Failed(format!("has failed to start, returning {status}")),
        Some(Err(error)) => Reply::Failed(format!("could not be given its rows ({error:#})")),
        Some(Ok(())) => {
            // SAFETY: the header's contract.
            tool.finish_in_collector.inspect(|finish| unsafe { finish() });
            Reply::Finished
        }
    });
    // With the socket still open, so that the collector waits for the tool's streams to be flushed.
    std::process::exit(0)
}

/// From the job's descriptors, processors and signals.
fn stand_aside() {
    let_go_of_descriptors(&[libc::STDIN_FILENO]);
    if Step::of_this_process().is_some() {
        use_every_cpu();
    }
    let _ = nice(10);
    // SAFETY: zeros are an empty set, and no handler is installed.
    unsafe {
        // This process is not in the terminal's foreground.
        libc::signal(libc::SIGTTOU, libc::SIG_IGN);
        // A scheduler sends it to every process of a job, and the last rows come after that.
        libc::signal(libc::SIGTERM, libc::SIG_IGN);
        // The launcher's are blocked.
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
    }
}

/// A tool that hangs must not outlast a collector that was killed.
fn end_after_collector(socket: File) -> io::Result<()> {
    let watch = move || {
        while poll(&mut [PollFd::new(&socket, PollFlags::empty())], None).is_err() {}
        std::thread::sleep(PATIENCE);
        // SAFETY: has no preconditions.
        unsafe { libc::_exit(1) }
    };
    std::thread::Builder::new().spawn::<_, ()>(watch).map(drop)
}

fn next_frame(socket: &mut File) -> Option<(Table, Vec<u8>)> {
    let mut head = [0; 9];
    socket.read_exact(&mut head).ok()?;
    let [table, length @ ..] = head;
    let mut parquet = vec![0; u64::from_le_bytes(length) as usize];
    socket.read_exact(&mut parquet).ok()?;
    Some((*Table::ALL.get(usize::from(table))?, parquet))
}

fn feed(socket: &mut File, subscriptions: &[Subscription], replies: &Channel) -> Result<()> {
    let wanted = Table::ALL.iter().filter(|table| subscriptions.iter().any(|wish| wish.table == **table));
    replies.send(&Reply::Started(wanted.copied().collect()));
    // The reader wants a file, and the limit on their size holds for those in memory too.
    let most = getrlimit(Resource::Fsize).maximum;
    let _ = setrlimit(Resource::Fsize, Rlimit { current: most, maximum: most });
    while let Some((table, parquet)) = next_frame(socket) {
        let wishes = || subscriptions.iter().filter(|wish| wish.table == table);
        if wishes().next().is_none() {
            continue;
        }
        let file = memfd_create("rows", MemfdFlags::CLOEXEC).context("no file in memory")?;
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        std::fs::write(&path, parquet)?;
        for rows in Scan::of_file(path.as_ref(), table) {
            let batch = Batch::of_table(table, &rows?);
            batch.show(|records| {
                for wish in wishes().filter(|wish| CONTEXTS.is_started(wish.context)) {
                    // SAFETY: the header's contract.
                    unsafe { (wish.callback)(records, wish.data) };
                }
            });
            replies.send(&Reply::Took(table, batch.rows as u64));
        }
    }
    Ok(())
}

/// `ask` runs only within the tool's start function.
fn during_start(ask: impl FnOnce(&mut Vec<Subscription>) -> c_int) -> c_int {
    ASKED.try_with(|asked| asked.borrow_mut().as_mut().map(ask)).ok().flatten().unwrap_or(ERROR_LATE)
}

extern "C" fn create_context(context: Option<&mut u32>) -> c_int {
    during_start(|_| CONTEXTS.create(context))
}

extern "C" fn start_context(context: u32) -> c_int {
    CONTEXTS.switch(context, true)
}

extern "C" fn stop_context(context: u32) -> c_int {
    CONTEXTS.switch(context, false)
}

extern "C" fn on_calls(_: u32, _: u32, _: *const c_char, _: Option<CallCallback>, _: *mut c_void) -> c_int {
    ERROR_PLACE
}

extern "C" fn wrap(_: *const c_char, _: usize, _: *mut usize) -> c_int {
    ERROR_PLACE
}

/// # Safety
/// `name` is null or a C string.
unsafe fn bytes_of<'a>(name: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_bytes())
}

unsafe extern "C" fn on_records(
    context: u32,
    table: *const c_char,
    callback: Option<RecordsCallback>,
    data: *mut c_void,
) -> c_int {
    // SAFETY: the header's contract.
    let name = unsafe { bytes_of(table) };
    during_start(|asked| {
        let Some(callback) = callback.filter(|_| CONTEXTS.exists(context)) else { return ERROR_ARGUMENT };
        let tables =
            Table::ALL.iter().filter(|table| name.is_none_or(|name| name == table.name().as_bytes()));
        let before = asked.len();
        asked.extend(tables.map(|&table| Subscription { context, table, callback, data }));
        if asked.len() > before { OK } else { ERROR_NAME }
    })
}

unsafe extern "C" fn list(
    what: *const c_char,
    callback: Option<RecordsCallback>,
    data: *mut c_void,
) -> c_int {
    // SAFETY: the header's contract.
    let Some((what, callback)) = unsafe { bytes_of(what) }.zip(callback) else { return ERROR_ARGUMENT };
    let found = LISTS.iter().find(|(name, _)| name.as_bytes() == what);
    let Some(((name, columns), lister)) = found.zip(LISTER.get()) else { return ERROR_NAME };
    // SAFETY: the header's contract.
    Batch::of_list(name, columns, &lister(name)).show(|records| unsafe { callback(records, data) });
    OK
}
