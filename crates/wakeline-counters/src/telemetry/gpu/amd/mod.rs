//! AMD's cards, through amd-smi or else rocm-smi.

mod amd_smi;
mod amd_smi_abi;
mod rocm_smi;
mod rocm_smi_abi;

use super::{Started, Vendor};
use crate::amd::{self, Gpu};
use crate::telemetry::{Metric, Reading};
use wakeline_gpu::loader::Library;

/// One of a library's devices.
trait Card {
    /// The domain in the upper half, and the bus, device and function in the lowest 16 bits.
    fn pci_address(&self) -> Option<u64>;
    fn node(&self) -> Option<u32>;
    /// In the metric's unit.
    fn value(&self, metric: Metric) -> Option<f64>;
}

type Cards = Result<Vec<Box<dyn Card>>, &'static str>;

/// A library's file names, and how to start it.
type Entrance = (&'static [&'static str], fn(Library) -> Cards);

const LIBRARIES: [Entrance; 2] = [(amd_smi::NAMES, amd_smi::cards), (rocm_smi::NAMES, rocm_smi::cards)];

const UNKNOWN_VERSION: &str =
    "AMD's SMI library is of an unknown version; set ROCM_PATH to a ROCm with amd-smi 26 or rocm-smi 7";
const NO_START: &str = "AMD's SMI library does not start; check `amd-smi list` or `rocm-smi`";
const NO_CARD: &str = "AMD's SMI library finds none of the driver's GPUs; check `amd-smi list` or `rocm-smi`";

struct Smi {
    gpus: Vec<Gpu>,
    /// For each of `gpus`.
    cards: Vec<Option<Box<dyn Card>>>,
}

pub fn is_installed() -> bool {
    amd::has_driver() && LIBRARIES.iter().any(|(names, _)| amd::find_library(names).is_some())
}

pub(super) fn start() -> Started {
    let mut problem = NO_START;
    for (names, cards) in LIBRARIES {
        let Some(library) = amd::find_library(names).and_then(|path| Library::load(&path)) else { continue };
        match cards(library).and_then(Smi::new) {
            Ok(smi) => return Ok(Box::new(smi)),
            Err(cause) => problem = cause,
        }
    }
    Err(problem)
}

impl Smi {
    fn new(cards: Vec<Box<dyn Card>>) -> Result<Self, &'static str> {
        // Some versions put a partition's number in the bits between.
        let plain = |address: Option<u64>| address.map(|address| address & !0xffff_0000);
        let addresses: Vec<_> = cards.iter().map(|card| plain(card.pci_address())).collect();
        let nodes: Vec<_> = cards.iter().map(|card| card.node()).collect();
        let gpus = amd::gpus();
        // The partitions of a card may share its address.
        let place_of = |gpu: &Gpu| {
            let address = plain(gpu.pci_address);
            let mut places =
                (0..addresses.len()).filter(|place| address.is_some() && addresses[*place] == address);
            let only = places.next().filter(|_| places.next().is_none());
            only.or_else(|| nodes.iter().position(|node| *node == Some(gpu.node)))
        };
        let mut unclaimed: Vec<_> = cards.into_iter().map(Some).collect();
        let cards: Vec<_> = gpus.iter().map(|gpu| unclaimed[place_of(gpu)?].take()).collect();
        cards.iter().any(Option::is_some).then_some(Self { gpus, cards }).ok_or(NO_CARD)
    }
}

impl Vendor for Smi {
    fn visible(&self) -> Vec<u32> {
        amd::visible(&self.gpus).into_iter().map(|place| place as u32).collect()
    }

    fn read(&self, device: u32) -> Vec<Reading> {
        let Some(Some(card)) = self.cards.get(device as usize) else { return Vec::new() };
        let reading = |&metric| Some(Reading { metric, dimensions: None, value: card.value(metric)? });
        Metric::ALL.iter().filter_map(reading).collect()
    }
}

/// Calls a library's function with these arguments and then a place for its answer, which it gives.
///
/// The place starts as all ones, which is also how the libraries mark a field that a card lacks. It has room
/// to spare, since their structures grow.
macro_rules! ask {
    ($function:expr $(, $argument:expr)* $(; $last:expr)*) => {
        $function.and_then(|function| {
            let mut room = [u64::MAX; 128];
            // SAFETY: the function has its type in this version of the library. An answer is plain numbers,
            // and smaller than the room.
            unsafe {
                let answer = room.as_mut_ptr().cast();
                (function($($argument,)* answer $(, $last)*) == 0).then(|| answer.read())
            }
        })
    };
}
use ask;

/// Leaves out all ones, in each of the widths that a card's table of metrics has.
fn known(value: impl Into<u64>) -> Option<f64> {
    let value = value.into();
    (![u16::MAX.into(), u32::MAX.into(), u64::MAX].contains(&value)).then_some(value as f64)
}

/// From a counter, and the microjoules of one of its steps. A card without the counter may leave it at zero.
fn joules(steps: u64, step: f32) -> Option<f64> {
    Some(known(steps)? * f64::from(step) / 1e6).filter(|joules| *joules > 0.0)
}
