//! Standing between the command and whoever started the launcher: signals, stops and the terminal.

use super::child::Child;
use super::signals::{self, Received};
use super::witness::Witness;
use std::fs::File;
use std::os::fd::AsRawFd;

pub struct Relay {
    child: Child,
    witness: Witness,
    our_group: libc::pid_t,
    terminal: Option<File>,
}

impl Relay {
    pub fn new(child: Child) -> Self {
        // SAFETY: only reads a number. It is 0 for a group outside our pid namespace, which rustix's `Pid` cannot hold.
        let our_group = unsafe { libc::getpgrp() };
        Self { child, witness: Witness::start(), our_group, terminal: File::open("/dev/tty").ok() }
    }

    /// The command's own process group, if it has made one where untraced it would have led ours.
    /// That group is then what our caller means by ours.
    fn stand_in_group(&self) -> Option<libc::pid_t> {
        let group = self.child.group();
        (self.our_group == std::process::id() as libc::pid_t && group == self.child.pid() as libc::pid_t)
            .then_some(group)
    }

    fn move_terminal(&self, from: libc::pid_t, to: libc::pid_t) -> bool {
        // SAFETY: both take only numbers. SIGTTOU is blocked, so it works from the background too.
        let moved = |terminal: &File| unsafe {
            libc::tcgetpgrp(terminal.as_raw_fd()) == from && libc::tcsetpgrp(terminal.as_raw_fd(), to) == 0
        };
        self.terminal.as_ref().is_some_and(moved)
    }

    /// Hands the terminal on to the stand-in group, and wakes any of it that tried to use it before.
    pub fn share_terminal(&self) -> bool {
        let group = self.terminal.as_ref().and_then(|_| self.stand_in_group());
        group
            .filter(|group| self.move_terminal(self.our_group, *group))
            .inspect(|group| signals::send(-group, libc::SIGCONT, None))
            .is_some()
    }

    /// Gives the command's wait status once it has ended.
    pub fn handle(&mut self, signal: &Received) -> Option<i32> {
        if signal.number != libc::SIGCHLD {
            self.pass_on(signal);
            return None;
        }
        self.follow_command()
    }

    /// Stops if the command has, and gives its wait status once it has ended.
    pub fn follow_command(&mut self) -> Option<i32> {
        // A stop that we were part of is over, and must not be copied.
        if let Some(resume) = signals::pending(libc::SIGCONT) {
            self.pass_on(&resume);
        }
        let status = self.child.poll()?;
        if !libc::WIFSTOPPED(status) {
            self.move_terminal(self.child.pid() as libc::pid_t, self.our_group);
            return Some(status);
        }
        let stop = libc::WSTOPSIG(status);
        if !(matches!(stop, libc::SIGTTIN | libc::SIGTTOU) && self.share_terminal()) {
            self.witness.wake_us_with(self.child.pid());
            signals::take_default_action(stop);
        }
        None
    }

    fn pass_on(&mut self, signal: &Received) {
        let (command, went_to_group) =
            (self.child.pid() as libc::pid_t, self.witness.also_got(signal.number));
        let target = match self.stand_in_group() {
            _ if signal.is_our_own(self.witness.pid()) => return,
            Some(group) if went_to_group => -group,
            // It has reached the command by itself, or would not have untraced either.
            None if went_to_group => return,
            // It was meant for the command's parent.
            _ if signal.sender == command => std::os::unix::process::parent_id() as libc::pid_t,
            _ => command,
        };
        if signal.number == libc::SIGCONT {
            self.share_terminal();
        }
        // A parent outside our pid namespace is 0, which would mean our group.
        if target != 0 {
            signals::send(target, signal.number, signal.value);
        }
    }
}
