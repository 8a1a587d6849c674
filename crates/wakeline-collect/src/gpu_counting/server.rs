//! The process that runs a vendor's code. Its standard input is the socket.

use super::device_clock::DeviceClock;
use super::intervals::{Intervals, Windows};
use super::protocol::{Order, Reply, Survey};
use crate::channel::Channel;
use crate::clock::{Grid, monotonic_ns};
use crate::launch::close_all_but;
use crate::samples::GateReader;
use crate::spool::SpoolFile;
use std::os::fd::{FromRawFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};
use wakeline_amd::counters::HSA;
use wakeline_counters::amd;
use wakeline_gpu::counters::{Device, Mode, Refusal, Sampler, portable};
use wakeline_sample::Gate;

/// Whatever the interval. It is how finely the gate cuts, and keeps the hardware's 32 bits from overflowing.
const PERIOD_NS: u64 = 2_000_000;
const TAKE_EVERY: Duration = Duration::from_millis(100);
/// The gate's journal holds only its last moves.
const GATE_EVERY: Duration = Duration::from_millis(5);

type Devices = Vec<Box<dyn Device>>;

/// The outer error means that there is no GPU, and the inner that this process cannot read its counters.
fn devices() -> Result<Result<Devices, Refusal>, Refusal> {
    wakeline_nvidia::counters::devices().or_else(|Refusal { cause, hint }| {
        let neither = || Refusal::new(format!("{cause}, and no AMD GPU (its driver is not loaded)"), hint);
        amd::has_driver().then(amd_devices).ok_or_else(neither)
    })
}

fn amd_devices() -> Result<Devices, Refusal> {
    wakeline_amd::counters::devices(&amd::find_library(&[HSA]).unwrap_or(HSA.into()))
}

/// A host may have both vendors' GPUs, and then the names choose.
fn devices_for(names: &[String]) -> Result<Result<Devices, Refusal>, Refusal> {
    let is_amds = |name: &String| !super::is_gpu_counter(name);
    match names.iter().any(is_amds) && amd::has_driver() {
        true => Ok(amd_devices()),
        false => devices(),
    }
}

struct Sampled {
    number: i64,
    sampler: Box<dyn Sampler>,
    clock: DeviceClock,
    intervals: Intervals,
}

struct Server {
    channel: Channel,
    sampled: Vec<Sampled>,
    /// Once it has begun.
    gate: Option<(GateReader, Grid)>,
    windows: Windows,
}

pub fn serve() -> ! {
    // SAFETY: a signal set is plain bits, and nothing in this process owns a descriptor yet.
    let socket = unsafe {
        // A scheduler signals every process of a job, which may go on for a while.
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, ptr::null_mut());
        // The job's pipes must close when the job closes them.
        close_all_but(|fd| fd <= libc::STDERR_FILENO);
        OwnedFd::from_raw_fd(libc::STDIN_FILENO)
    };
    Server { channel: Channel::new(socket), sampled: Vec::new(), gate: None, windows: Windows::default() }
        .run();
    // SAFETY: ends the process without a vendor's handlers, which may wait for its threads.
    unsafe { libc::_exit(0) }
}

impl Server {
    fn run(mut self) {
        let mut taken_at = Instant::now();
        while let Ok(order) = self.channel.receive(GATE_EVERY) {
            self.follow_gate();
            self.sampled.iter_mut().for_each(|sampled| sampled.sampler.poll());
            if let Some(order) = order {
                self.obey(order);
                self.channel.send(&Reply::Done);
            } else if taken_at.elapsed() >= TAKE_EVERY {
                self.take(false);
                taken_at = Instant::now();
            }
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Survey { with_every_name } => self.channel.send(&Reply::Survey(survey(with_every_name))),
            Order::NameAmdCounters => name_amd_counters().iter().for_each(|reply| self.channel.send(reply)),
            Order::Prepare { names, mode } => self.prepare(&names, mode),
            Order::Begin { spool, grid } => self.begin(Path::new(&spool), grid),
            Order::Flush => self.take(true),
            Order::End => {
                // For the sample that holds the job's last work.
                thread::sleep(Duration::from_nanos(3 * PERIOD_NS));
                self.take(false);
                self.for_each(Reply::Lost, |sampled| sampled.sampler.stop());
                self.take(true);
                self.sampled.clear();
            }
        }
    }

    fn prepare(&mut self, names: &[String], mode: Mode) {
        let refuse =
            |what: &str, refusal: Refusal| self.channel.send(&Reply::Unavailable(refusal.sentence(what)));
        let all = names.join(", ");
        let devices = match devices_for(names) {
            Ok(Ok(devices)) => devices,
            // The program will try for itself.
            Ok(Err(_)) if mode == Mode::Kernel => return,
            Ok(Err(refusal)) | Err(refusal) => return refuse(&all, refusal),
        };
        let is_meant = |name: &&String| devices.iter().any(|device| device.is_meant_by(name));
        for name in names.iter().filter(|name| !is_meant(name)) {
            refuse(
                name,
                Refusal::new("there is no such GPU here", "`wakeline list devices` gives their numbers"),
            );
        }
        // A name is a mistake only if it is one on every GPU.
        let mistake_in = |name| {
            let mistakes = devices
                .iter()
                .filter(|device| device.is_meant_by(name))
                .map(|device| device.find_mistake(name));
            mistakes.collect::<Option<Vec<_>>>()?.pop()
        };
        if let Some(mistake) = names.iter().map(String::as_str).find_map(mistake_in) {
            return self.channel.send(&Reply::Mistake(mistake));
        }
        for device in devices.iter().filter(|_| mode == Mode::Device) {
            let (number, mut left_out) = (device.number(), 0);
            let names: Vec<String> = names.iter().filter(|name| device.is_meant_by(name)).cloned().collect();
            if names.is_empty() {
                continue;
            }
            let all = names.join(", ");
            let sampler = device.sampler(&names, PERIOD_NS, &mut |name, refusal| {
                refuse(&format!("{name} on GPU {number}"), refusal);
                left_out += 1;
            });
            match sampler {
                Ok(sampler) => {
                    let intervals = Intervals::new(number, sampler.counters());
                    self.sampled.push(Sampled { number, sampler, clock: DeviceClock::default(), intervals });
                }
                Err(_) if left_out == names.len() => {}
                Err(refusal) => refuse(&format!("{all} on GPU {number}"), refusal),
            }
        }
        if !self.sampled.is_empty() {
            self.channel.send(&Reply::Holding);
        }
    }

    fn begin(&mut self, spool: &Path, grid: Grid) {
        match SpoolFile::open(spool, 0) {
            Ok(spool) => {
                self.for_each(Reply::Unavailable, |sampled| {
                    sampled.sampler.start()?;
                    sampled.clock.first_begins_by = Some(monotonic_ns() + PERIOD_NS);
                    Ok(())
                });
                // A vendor may give nothing for the first period.
                thread::sleep(Duration::from_nanos(2 * PERIOD_NS));
                self.gate = Some((GateReader::new(spool), grid));
            }
            Err(error) => {
                self.channel.send(&Reply::Lost(format!("GPU counters cannot follow the gate: {error}")))
            }
        }
    }

    fn follow_gate(&mut self) {
        if let Some((gate, _)) = &mut self.gate {
            let unseen = gate.read(&mut |time, is_open| self.windows.note(time, is_open));
            self.windows.missed_moves += unseen;
        }
    }

    /// With `is_flush`, intervals are reported though they are not over.
    fn take(&mut self, is_flush: bool) {
        let Some((_, grid)) = self.gate else { return };
        let mut batches = Vec::new();
        self.for_each(Reply::Lost, |sampled| {
            batches.push((sampled.sampler.take()?, monotonic_ns()));
            Ok(())
        });
        self.follow_gate();
        for (Sampled { number, clock, intervals, .. }, (batch, now)) in self.sampled.iter_mut().zip(batches) {
            if batch.has_overflowed {
                self.channel.send(&Reply::Lost(format!("The samples of GPU {number} overflowed its buffer")));
            }
            batch.losses.into_iter().for_each(|cause| self.channel.send(&Reply::Lost(cause)));
            if !batch.is_on_host_clock {
                clock.observe(&batch.samples, now);
            }
            for sample in &batch.samples {
                intervals.add(clock.place(&sample.times), &sample.values, &self.windows, grid);
            }
            if is_flush {
                intervals.close();
            }
            intervals.finished.drain(..).for_each(|interval| self.channel.send(&Reply::Interval(interval)));
        }
        let oldest = self.sampled.iter().map(|sampled| sampled.clock.placed_until()).min();
        self.windows.forget_before(oldest.unwrap_or(u64::MAX));
        if is_flush && mem::take(&mut self.windows.missed_moves) > 0 {
            self.channel.send(&Reply::Lost("The gate moved too often for GPU counters to follow it".into()));
        }
    }

    /// Gives up each device for which `work` fails, and says why.
    fn for_each(
        &mut self,
        say: fn(String) -> Reply,
        mut work: impl FnMut(&mut Sampled) -> Result<(), Refusal>,
    ) {
        self.sampled.retain_mut(|sampled| {
            let Err(refusal) = work(sampled) else { return true };
            sampled.intervals.close();
            sampled
                .intervals
                .finished
                .drain(..)
                .for_each(|interval| self.channel.send(&Reply::Interval(interval)));
            self.channel.send(&say(refusal.sentence(&format!("on GPU {}", sampled.number))));
            false
        });
    }
}

fn name_amd_counters() -> Option<Reply> {
    let device = amd_devices().ok()?.into_iter().next()?;
    let names = device.catalogue(true).ok()?.into_iter().map(|entry| entry.name).collect();
    Some(Reply::AmdCounters { architecture: device.architecture(), names })
}

fn survey(with_every_name: bool) -> Survey {
    let mut entries = Vec::new();
    let mut trial = || {
        let Some(device) = devices()??.into_iter().next() else { return Ok(()) };
        entries = device.catalogue(with_every_name)?;
        let names: Vec<String> = portable::names().map(Into::into).collect();
        let mut sampler = device.sampler(&names, PERIOD_NS, &mut |_, _| {})?;
        sampler.start().and_then(|()| sampler.stop())
    };
    Survey { problem: trial().err(), entries }
}
