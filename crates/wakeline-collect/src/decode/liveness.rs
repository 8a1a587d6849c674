//! Asking the kernel whether a process or thread is still there. In doubt, it is.

use foldhash::HashMap;
use rustix::process::{PidfdFlags, pidfd_open};
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

/// Each costs a descriptor.
const MAX_WATCHED: usize = 256;

pub fn own_namespace() -> u32 {
    fs::metadata("/proc/self/ns/pid").map_or(0, |status| status.ino() as u32)
}

pub enum Life {
    Running,
    /// With its wait status, if the kernel still tells it.
    Ended(Option<i32>),
}

#[derive(Default)]
pub struct Watch {
    /// From Linux 6.15, these tell how a process ended even after another has reaped it.
    handles: HashMap<u32, OwnedFd>,
}

impl Watch {
    pub fn check(&mut self, pid: u32) -> Life {
        // SAFETY: signal zero is never delivered. The pid is positive, so it names no group.
        if !(1..1 << 31).contains(&pid) || is_no_such_process(unsafe { libc::kill(pid as i32, 0) }.into()) {
            return Life::Ended(self.handles.remove(&pid).and_then(|handle| status_behind(&handle)));
        }
        if let Some(status) = zombie_status(pid) {
            self.handles.remove(&pid);
            return Life::Ended(Some(status));
        }
        if self.handles.len() < MAX_WATCHED && !self.handles.contains_key(&pid) {
            let handle = rustix::process::Pid::from_raw(pid as i32)
                .and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
            self.handles.extend(handle.map(|handle| (pid, handle)));
        }
        Life::Running
    }
}

pub fn thread_is_gone(pid: u32, tid: u32) -> bool {
    // SAFETY: signal zero is never delivered.
    is_no_such_process(unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, 0) })
}

fn is_no_such_process(result: libc::c_long) -> bool {
    result == -1 && std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}

fn zombie_status(pid: u32) -> Option<i32> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // After the name, which may hold anything, come fields 3 (state), 20 (threads) and 52 (status).
    let fields: Vec<&str> =
        std::str::from_utf8(line.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace().collect();
    // A process whose first thread has exited also shows as a zombie.
    (fields.first() == Some(&"Z") && fields.get(17) == Some(&"1")).then(|| fields.get(49)?.parse().ok())?
}

fn status_behind(handle: &OwnedFd) -> Option<i32> {
    // SAFETY: all zeros is a valid `pidfd_info`, and it is what this request reads and writes.
    unsafe {
        let mut info: libc::pidfd_info = std::mem::zeroed();
        info.mask = libc::PIDFD_INFO_EXIT.into();
        let is_told = libc::ioctl(handle.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info) == 0;
        (is_told && info.mask & u64::from(libc::PIDFD_INFO_EXIT) != 0).then_some(info.exit_code)
    }
}
