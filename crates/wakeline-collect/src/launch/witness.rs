//! A tiny process in the launcher's group, which only collects signals.
//!
//! A signal does not say whether it was sent to us or to our whole group, as Ctrl-C, `timeout` and
//! Slurm do. Passing on one of the second kind would give it to the command twice, and to many
//! programs a second SIGINT or SIGTERM means "skip the clean-up". If the witness got it too, it
//! was of the second kind.

use super::child::close_all_but;
use super::signals::{send, set_of, wait_for};
use std::ffi::c_char;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;
use wakeline_proc::Task;

/// A sender that goes through a group one process at a time needs a moment.
const SENDER_LAG: Duration = Duration::from_millis(5);
const STOP_POLL: Duration = Duration::from_millis(50);

unsafe extern "C" {
    static program_invocation_name: *mut c_char;
}

/// Without one, every signal is passed on.
pub struct Witness(Option<(libc::pid_t, UnixStream)>);

impl Witness {
    /// Signals must be blocked.
    pub fn start() -> Self {
        let Ok((ours, theirs)) = UnixStream::pair() else { return Self(None) };
        // SAFETY: we have one thread.
        match unsafe { libc::fork() } {
            0 => serve(theirs),
            -1 => Self(None),
            pid => {
                let _ = ours.set_read_timeout(Some(Duration::from_secs(1)));
                Self(Some((pid, ours)))
            }
        }
    }

    pub fn pid(&self) -> libc::pid_t {
        self.0.as_ref().map_or(0, |(pid, _)| *pid)
    }

    pub fn also_got(&mut self, signal: i32) -> bool {
        if self.0.as_ref().is_some_and(|(pid, _)| is_stopped(*pid as u32)) {
            // Our group was stopped, and only we have been continued. It must forget this one.
            send(self.pid(), libc::SIGCONT, None);
            self.ask(libc::SIGCONT);
        }
        self.ask(signal)
    }

    fn ask(&mut self, signal: i32) -> bool {
        let mut answer = [0];
        let ask = |(_, socket): &mut (_, UnixStream)| {
            socket.write_all(&signal.to_ne_bytes()).and_then(|()| socket.read_exact(&mut answer))
        };
        self.0.as_mut().map(ask).is_some_and(|asked| asked.is_ok()) && answer == [1]
    }

    /// We are about to stop, as the command has. Should only the command be continued or killed,
    /// the witness continues us.
    pub fn wake_us_with(&mut self, command: u32) {
        if let Some((_, socket)) = &mut self.0 {
            let _ = socket.write_all(&(-(command as i32)).to_ne_bytes());
        }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some((pid, _)) = self.0.take() {
            // SAFETY: it is our child and has not been reaped.
            unsafe {
                libc::kill(pid, libc::SIGKILL);
                libc::waitpid(pid, std::ptr::null_mut(), 0);
            }
        }
    }
}

/// A request is a signal's number, or the command's pid negated.
fn serve(mut socket: UnixStream) -> ! {
    let launcher = std::os::unix::process::parent_id();
    disguise();
    // The launcher's lock on the spool, and its pipes, must end with the launcher.
    // SAFETY: this process never returns to their owners.
    unsafe { close_all_but(|fd| fd == socket.as_raw_fd()) };
    let mut request = [0; 4];
    while socket.read_exact(&mut request).is_ok() {
        match i32::from_ne_bytes(request) {
            signal @ 0.. => {
                drop(socket.write_all(&[wait_for(&set_of(Some(signal)), SENDER_LAG).is_some().into()]))
            }
            command => loop {
                std::thread::sleep(STOP_POLL);
                if !is_stopped(command.unsigned_abs()) && is_stopped(launcher) {
                    send(launcher as libc::pid_t, libc::SIGCONT, None);
                }
                if !is_stopped(launcher) {
                    break;
                }
            },
        }
    }
    // SAFETY: ends this fork without the launcher's clean-up.
    unsafe { libc::_exit(0) }
}

/// So that `pkill wakeline` reaches the launcher alone, and is passed on.
fn disguise() {
    const NAME: &std::ffi::CStr = c"witness";
    let _ = rustix::thread::set_name(NAME);
    let length: usize = std::env::args_os().map(|word| word.len() + 1).sum();
    // SAFETY: the arguments lie end to end, and this fork does not read them again.
    unsafe {
        program_invocation_name.write_bytes(0, length);
        program_invocation_name.copy_from(NAME.as_ptr(), NAME.count_bytes().min(length.saturating_sub(1)));
    }
}

fn is_stopped(pid: u32) -> bool {
    Task::process(pid).stat().is_some_and(|stat| stat.state() == b'T')
}
