//! Which samples to keep. They come with neither a time nor a launch, and stopping the sampler while another
//! thread launches can hang the program. So it runs all the time, and a kernel's samples go by the gate at
//! its launches.

use super::lock;
use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

/// Past this, a program that makes kernels without end starts the list anew.
const MOST_KERNELS: usize = 1 << 14;

#[derive(Clone, Copy, Default)]
struct Launches {
    /// The batch of samples for which they are counted.
    batch: u64,
    wanted: u64,
    all: u64,
    last_turn: u64,
    was_last_wanted: bool,
}

impl Launches {
    fn share_in(&self, batch: u64) -> f64 {
        if self.batch == batch && self.all > 0 {
            self.wanted as f64 / self.all as f64
        } else {
            self.was_last_wanted.into()
        }
    }
}

#[derive(Default)]
struct History {
    kernels: HashMap<Box<[u8]>, Launches>,
    /// Which kernels a graph holds is not known here.
    graphs: Launches,
    everything: Launches,
    batch: u64,
}

static HISTORY: LazyLock<Mutex<History>> = LazyLock::new(Mutex::default);

/// A graph has no name.
pub fn note_launch(kernel: Option<&[u8]>, is_wanted: bool) {
    let History { kernels, graphs, everything, batch } = &mut *lock(&HISTORY);
    let turn = everything.last_turn + 1;
    let note = |launches: &mut Launches| {
        let so_far = if launches.batch == *batch { *launches } else { Launches::default() };
        let (wanted, all) = (so_far.wanted + u64::from(is_wanted), so_far.all + 1);
        *launches = Launches { batch: *batch, wanted, all, last_turn: turn, was_last_wanted: is_wanted };
    };
    note(everything);
    let Some(kernel) = kernel else { return note(graphs) };
    if let Some(launches) = kernels.get_mut(kernel) {
        return note(launches);
    }
    if kernels.len() == MOST_KERNELS {
        kernels.clear();
    }
    note(kernels.entry(kernel.into()).or_default());
}

/// The part of a function's samples in this batch that is wanted: that of its launches since the batch
/// before, or else all or none by its last launch.
pub fn share(function: &[u8]) -> f64 {
    let History { kernels, graphs, everything, batch } = &*lock(&HISTORY);
    let launches = match kernels.get(function) {
        Some(own) if own.batch == *batch || own.last_turn > graphs.last_turn => own,
        None if graphs.last_turn == 0 || graphs.batch != *batch => everything,
        _ => graphs,
    };
    launches.share_in(*batch)
}

/// Whether any of this batch's samples are wanted.
pub fn wants_any() -> bool {
    let history = lock(&HISTORY);
    history.everything.share_in(history.batch) > 0.0
}

pub fn end_batch() {
    lock(&HISTORY).batch += 1;
}
