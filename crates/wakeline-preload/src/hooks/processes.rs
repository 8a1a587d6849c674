//! Calls that start, replace, end or wait for a process. Only a wait's row heeds the gate.

use super::waits::Wait;
use super::{Argument, Frame, Hook, Next, Shape, Then, streams, table};
use crate::descriptors;
use crate::environment::{self, Repair};
use crate::memory::{Reader, strings};
use crate::record::{self, Object, Path, Subject};
use crate::sys::{self, syscall};
use crate::thread::{Hosting, Thread};
use crate::usage;
use core::mem::MaybeUninit;
use wakeline_spool::record::{Exec, ExecFailed, Exit, Reaped, Spawned};
use wakeline_spool::{Channel, Ticks};

/// Where glibc keeps the pid of the shell, just after the stream that `popen` returns.
const POPEN_PID_OFFSET: usize = 224;

#[derive(Clone, Copy)]
pub enum Change {
    /// Returns zero in a child with memory of its own.
    Fork,
    /// `daemon` and `forkpty`, which also replace descriptors.
    ForkAndRedirect,
    Vfork,
    /// With its flags in this argument.
    Clone(Argument),
    Exec(Program, Environment),
    /// `posix_spawn`, or with a search `posix_spawnp`.
    Spawn {
        searches: bool,
    },
    System,
    Popen,
    /// Returns a pid, and stores a status. The pid to wait for, if there is one, comes before that.
    Wait {
        status: Argument,
        options: Option<Argument>,
    },
    /// `waitid`
    WaitForInfo,
    Exit,
}

#[derive(Clone, Copy)]
pub enum Program {
    Exact,
    Searched,
    Open,
    InDirectory,
}

#[derive(Clone, Copy)]
pub enum Environment {
    /// The argument after `argv`.
    Given,
    /// `environ`
    Own,
    /// After the null that ends `argv`, as `execle` has it.
    AfterList,
}

#[derive(Clone, Copy)]
pub struct Notes {
    start: Ticks,
    /// Takes a pid or a status that the program did not ask for.
    spare: i32,
    wait: Wait,
}

/// `execle` needs its last argument moved even where nothing is recorded.
#[inline(always)]
pub fn unrecorded(frame: &mut MaybeUninit<Frame>, hook: &'static Hook, real: usize) -> Next {
    if matches!(hook.shape, Shape::Process(Change::Exec(_, Environment::AfterList))) {
        move_environment_after_list(super::start_frame(frame, hook, 0, real, 0));
    }
    Next { function: real, then: Then::Jump }
}

#[cold]
fn move_environment_after_list(frame: &mut Frame) {
    let argv = frame.argument(1);
    let after_null = argv + (strings(argv, 1).count() + 1) * size_of::<usize>();
    frame.set_argument(2, Reader::default().value(after_null).unwrap_or(0));
}

#[inline(never)]
pub fn enter(thread: &Thread, frame: &mut Frame, change: Change) -> Then {
    frame.notes.process = Notes { start: thread.now(), spare: 0, wait: begin_wait(thread, frame, change) };
    let spare = &raw mut frame.notes.process as usize + core::mem::offset_of!(Notes, spare);
    if !matches!(change, Change::Exec(..) | Change::Wait { .. } | Change::WaitForInfo | Change::Exit) {
        descriptors::share_all();
    }
    let repair = |environment| thread.spool().follows_children().then(|| Repair::of(environment)).flatten();
    match change {
        Change::Fork | Change::ForkAndRedirect | Change::WaitForInfo => {}
        // The child may run on our stack or on another, so no frame of ours may wait for its return.
        Change::Vfork | Change::Clone(_) => {
            before_clone(
                thread,
                if let Change::Clone(flags) = change {
                    frame.int(flags)
                } else {
                    libc::CLONE_VM | libc::CLONE_VFORK
                },
            );
            return Then::Jump;
        }
        Change::Exec(program, environment) => exec(thread, frame, program, environment),
        Change::Spawn { .. } => {
            if frame.argument(0) == 0 {
                frame.set_argument(0, spare);
            }
            if let Some(environment) = repair(frame.argument(5)).and_then(|repair| repair.environment(thread))
            {
                frame.set_argument(5, environment);
            }
        }
        Change::System | Change::Popen => {
            if let Some(command) = repair(environment::current())
                .and_then(|repair| repair.shell_command(thread, frame.argument(0)))
            {
                frame.set_argument(0, command);
            }
        }
        Change::Wait { status, .. } if frame.argument(status) == 0 => frame.set_argument(status, spare),
        Change::Wait { .. } => {}
        Change::Exit => {
            usage::note(thread, true);
            thread.append_detail(
                &Exit { code: frame.int(0) as u8, has_run_handlers: 0, at: thread.now() },
                &[],
            );
            return Then::Jump;
        }
    }
    Then::Return
}

fn begin_wait(thread: &Thread, frame: &Frame, change: Change) -> Wait {
    let (pid, options) = match change {
        _ if !thread.spool().records(Channel::Waits) => return Wait::Unrecorded,
        Change::Wait { status, options } => {
            (if status > 0 { frame.int(0) } else { 0 }, options.map_or(0, |index| frame.int(index)))
        }
        Change::WaitForInfo => {
            (if frame.int(0) == libc::P_PID as i32 { frame.int(1) } else { 0 }, frame.int(3))
        }
        _ => return Wait::Unrecorded,
    };
    Wait::begin_if(options & libc::WNOHANG == 0, thread, frame, child(pid))
}

/// `found` is the child that has ended the wait, if it is above zero.
fn end_wait(thread: &Thread, frame: &Frame, wait: Wait, found: i32) {
    match found {
        1.. => wait.end_on(thread, frame, child(found)),
        -1 if *sys::errno() != libc::EINTR => wait.withdraw(thread, frame),
        _ => wait.end_in_vain(thread, frame),
    }
}

fn child(pid: i32) -> Subject {
    if pid > 0 { Subject::Object(Object::Process(pid as u32)) } else { Subject::Nothing }
}

pub fn before_clone(thread: &Thread, flags: i32) {
    descriptors::share_all();
    let has = |flag| flags & flag != 0;
    if has(libc::CLONE_VM) && !has(libc::CLONE_SETTLS) {
        thread.expect_guests(if has(libc::CLONE_VFORK) { Hosting::ExpectsOne } else { Hosting::Always });
    }
    if has(libc::CLONE_FILES) && !has(libc::CLONE_SETTLS) {
        descriptors::stop_remembering();
    }
}

fn exec(thread: &Thread, frame: &mut Frame, program: Program, environment: Environment) {
    let (path, argv) = match program {
        Program::Exact => (Path::named(frame.argument(0)), 1),
        Program::Searched => (Path::Searched { name: frame.argument(0) }, 1),
        Program::Open => (Path::At { directory: frame.int(0), name: 0 }, 1),
        Program::InDirectory => (Path::At { directory: frame.int(0), name: frame.argument(1) }, 2),
    };
    if matches!(environment, Environment::AfterList) {
        move_environment_after_list(frame);
    }
    let is_own = matches!(environment, Environment::Own);
    let given = if is_own { environment::current() } else { frame.argument(argv + 1) };
    if let Some(repaired) = Repair::of(given).and_then(|repair| repair.environment(thread)) {
        frame.set_argument(argv + 1, repaired);
        if is_own {
            frame.real = if matches!(program, Program::Searched) {
                &table::execvpe::HOOK
            } else {
                &table::execve::HOOK
            }
            .resolved()
            .real();
        }
    }
    usage::note(thread, false);
    record::command(thread, &Exec { at: thread.now() }, path, frame.argument(argv));
}

#[inline(never)]
pub fn leave(thread: &Thread, frame: &Frame, notes: Notes, change: Change, result: isize) {
    let status = result as i32;
    // SAFETY: used only on what the call has just stored.
    let stored = |index| unsafe { (frame.argument(index) as *const i32).read_unaligned() };
    match change {
        Change::ForkAndRedirect if status == 0 => descriptors::forget_all(),
        Change::Exec(..) => thread.append_detail(&ExecFailed { at: thread.now() }, &[]),
        Change::Spawn { searches } if status == 0 => {
            crate::counters::start_in_child(thread, stored(0) as u32);
            let name = frame.argument(1);
            let path = if searches { Path::Searched { name } } else { Path::named(name) };
            record::command(
                thread,
                &Spawned { pid: stored(0) as u32, at: notes.start },
                path,
                frame.argument(4),
            );
        }
        Change::System if status != -1 && frame.argument(0) != 0 => reaped(thread, 0, status, notes.start),
        Change::Popen => {
            if let Some(fd) = streams::descriptor_of(result as usize) {
                descriptors::forget(thread, fd);
                if let Some(pid) = shell_of(result as usize) {
                    let argv = [c"sh".as_ptr() as usize, c"-c".as_ptr() as usize, frame.argument(0), 0];
                    record::command(
                        thread,
                        &Spawned { pid: pid as u32, at: notes.start },
                        Path::named(c"/bin/sh".as_ptr() as usize),
                        argv.as_ptr() as usize,
                    );
                }
            }
        }
        Change::Wait { status: index, .. } => {
            end_wait(thread, frame, notes.wait, status);
            if status > 0 {
                reaped(thread, status, stored(index), notes.start);
            }
        }
        Change::WaitForInfo if status == 0 && frame.argument(2) != 0 => {
            // SAFETY: the kernel has just filled it in for a child.
            let (code, pid, value) = unsafe {
                let info = &*(frame.argument(2) as *const libc::siginfo_t);
                (info.si_code, info.si_pid(), info.si_status())
            };
            end_wait(thread, frame, notes.wait, pid);
            match code {
                libc::CLD_EXITED => reaped(thread, pid, value << 8, notes.start),
                libc::CLD_KILLED | libc::CLD_DUMPED => reaped(thread, pid, value, notes.start),
                _ => {}
            }
        }
        Change::WaitForInfo => end_wait(thread, frame, notes.wait, status),
        _ => {}
    }
    if matches!(change, Change::Exec(..) | Change::Spawn { .. } | Change::System | Change::Popen) {
        thread.replace_scratch(0);
    }
}

/// The child behind a stream from `popen`. Its place is private to glibc, so the kernel must agree.
pub fn shell_of(stream: usize) -> Option<i32> {
    let pid = Reader::default().value(stream + POPEN_PID_OFFSET).filter(|pid: &i32| *pid > 0)?;
    // SAFETY: with WNOWAIT and nowhere to store, it only asks.
    unsafe { syscall!(SYS_waitid, libc::P_PID, pid, 0, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT, 0) }
        .ok()
        .map(|_| pid)
}

pub fn reaped(thread: &Thread, pid: i32, status: i32, since: Ticks) {
    if libc::WIFEXITED(status) || libc::WIFSIGNALED(status) {
        thread
            .append_detail(&Reaped { pid: pid as u32, status: status as u32, since, at: thread.now() }, &[]);
    }
}
