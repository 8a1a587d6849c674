//! Asking the kernel whether a process or thread is still there. In doubt, it is.

use foldhash::HashMap;
use rustix::process::{PidfdFlags, pidfd_open};
use std::os::fd::{AsRawFd, OwnedFd};
use wakeline_proc::{Field, Task};

/// Each costs a descriptor.
const MAX_WATCHED: usize = 256;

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

pub fn process_has_ended(pid: u32) -> bool {
    thread_is_gone(pid, pid) || zombie_status(pid).is_some()
}

pub fn thread_is_gone(pid: u32, tid: u32) -> bool {
    // SAFETY: signal zero is never delivered.
    is_no_such_process(unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, 0) })
}

fn is_no_such_process(result: libc::c_long) -> bool {
    result == -1 && std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}

fn zombie_status(pid: u32) -> Option<i32> {
    // A process whose first thread has exited also shows as a zombie.
    let stat = Task::process(pid)
        .stat()
        .filter(|stat| stat.state() == b'Z' && stat.get(Field::Threads) == Some(1))?;
    Some(stat.get(Field::WaitStatus)? as i32)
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
