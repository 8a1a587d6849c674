//! Which card is which. CUDA numbers only the devices that a process may see, in an order of its own. A
//! trace has the numbers of `nvidia-smi`, which are the same for every process of a host.

use crate::Library;
use crate::nvml::Nvml;
use std::cell::Cell;
use std::env;
use std::ffi::{CStr, CString, c_int};
use std::path::Path;
use std::sync::OnceLock;

const DRIVER: &str = "libcuda.so.1";
const CU_DEVICE_ATTRIBUTE_CLOCK_RATE: u32 = 13;
const CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: u32 = 16;

wakeline_gpu::functions! {
    struct Driver {
        safe start = cuInit(u32);
        safe count = cuDeviceGetCount(&mut c_int);
        safe get = cuDeviceGet(&mut c_int, c_int);
        safe pci_address = cuDeviceGetPCIBusId(&mut [u8; 32], c_int, c_int);
        safe attribute = cuDeviceGetAttribute(&mut c_int, u32, c_int);
        // Unlike its `_v2`, this gives a MIG instance the UUID of its card.
        safe uuid = cuDeviceGetUuid(&mut [u8; 16], c_int);
    }
}

/// By CUDA's ordinal.
static HOST_NUMBERS: OnceLock<Vec<Option<u32>>> = OnceLock::new();

thread_local! {
    static IS_ASKING: Cell<bool> = const { Cell::new(false) };
}

/// The number that `nvidia-smi` gives one of this process's devices, or the ordinal itself where NVML cannot
/// tell. Call it after `cuInit`.
pub fn host_number(cuda_ordinal: u32) -> i64 {
    learn_numbers();
    let known = HOST_NUMBERS.get().and_then(|numbers| *numbers.get(cuda_ordinal as usize)?);
    known.unwrap_or(cuda_ordinal).into()
}

/// Does the slow part of `host_number` ahead of time, if the driver has started.
pub fn learn_numbers() {
    // With no lock held: a thread that waits for one may hold a lock of CUPTI's that the driver needs.
    if HOST_NUMBERS.get().is_some() || IS_ASKING.replace(true) {
        return;
    }
    let driver = Library::already_loaded(Path::new(DRIVER)).map(Driver::resolve);
    let numbers = match driver {
        Some(Ok(driver)) => driver.host_numbers(),
        Some(Err(_)) => Some(Vec::new()),
        None => None,
    };
    if let Some(numbers) = numbers {
        HOST_NUMBERS.get_or_init(|| numbers);
    }
    IS_ASKING.set(false);
}

pub struct Description {
    /// Of the whole card.
    pub uuid: u128,
    /// Summed over the SMs, at the clock that the driver states.
    pub cycles_per_second: f64,
}

/// Call it after `cuInit`.
pub fn describe(cuda_ordinal: u32) -> Option<Description> {
    let driver = Driver::resolve(Library::already_loaded(Path::new(DRIVER))?).ok()?;
    let was_asking = IS_ASKING.replace(true);
    let description = driver.describe(cuda_ordinal as c_int);
    IS_ASKING.set(was_asking);
    description
}

/// True while this thread's calls to the driver are ours, and not the program's.
pub fn is_asking() -> bool {
    IS_ASKING.get()
}

impl Driver {
    /// `None` until the driver has started.
    fn host_numbers(&self) -> Option<Vec<Option<u32>>> {
        let mut count = 0;
        ((self.count)(&mut count) == 0).then_some(())?;
        let Some(nvml) = Nvml::start() else { return Some(Vec::new()) };
        Some((0..count).map(|ordinal| self.host_number(&nvml, ordinal)).collect())
    }

    fn device(&self, ordinal: c_int) -> Option<c_int> {
        let mut device = 0;
        ((self.get)(&mut device, ordinal) == 0).then_some(device)
    }

    fn uuid(&self, device: c_int) -> Option<u128> {
        let mut uuid = [0; _];
        ((self.uuid)(&mut uuid, device) == 0).then(|| u128::from_be_bytes(uuid))
    }

    fn describe(&self, ordinal: c_int) -> Option<Description> {
        let device = self.device(ordinal)?;
        let attribute = |which| {
            let mut value = 0;
            ((self.attribute)(&mut value, which, device) == 0 && value > 0).then_some(f64::from(value))
        };
        let kilohertz = attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?;
        let cycles_per_second = kilohertz * 1e3 * attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        Some(Description { uuid: self.uuid(device)?, cycles_per_second })
    }

    fn host_number(&self, nvml: &Nvml, ordinal: c_int) -> Option<u32> {
        let device = self.device(ordinal)?;
        let by_address = || {
            let mut address = [0; _];
            ((self.pci_address)(&mut address, 32, device) == 0).then_some(())?;
            nvml.card_at(CStr::from_bytes_until_nul(&address).ok()?)
        };
        // Second, since NVML wakes other cards in its search for a UUID.
        let by_uuid = || {
            let digits = format!("{:032x}", self.uuid(device)?);
            let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]);
            nvml.card_with(&CString::new(format!("GPU-{}", groups.join("-"))).ok()?)
        };
        by_address().or_else(by_uuid)?.number()
    }
}

/// The host's numbers of the cards that CUDA would show a process with our environment. It may start the
/// driver, so it is not for a process that will fork, or that has a library to inject.
pub fn visible(nvml: &Nvml) -> Vec<u32> {
    let usable = (0..nvml.count().unwrap_or(0)).filter_map(|number| Some((number, nvml.card(number)?)));
    let usable: Vec<_> = usable.collect();
    let Some(list) = env::var_os("CUDA_VISIBLE_DEVICES") else {
        return usable.iter().map(|(number, _)| *number).collect();
    };
    // By default CUDA puts the fastest card first, and those that are alike in the order of the bus.
    let is_in_bus_order = env::var_os("CUDA_DEVICE_ORDER").is_some_and(|order| order == "PCI_BUS_ID")
        || usable.windows(2).all(|pair| pair[0].1.name() == pair[1].1.name());
    let cards: Vec<_> =
        usable.iter().map(|(number, card)| (*number, card.uuid().unwrap_or_default())).collect();
    select(&list.to_string_lossy(), &cards, is_in_bus_order).or_else(ask_driver).unwrap_or_default()
}

/// Follows CUDA's rules for the list. `None` where only the driver can tell what an entry means.
fn select(list: &str, cards: &[(u32, String)], is_in_bus_order: bool) -> Option<Vec<u32>> {
    let mut selected = Vec::new();
    for entry in list.split(',').map(str::trim) {
        let card = if entry.starts_with("MIG-") {
            return None;
        } else if entry.starts_with("GPU-") {
            let mut matches = cards.iter().filter(|(_, uuid)| uuid.starts_with(entry));
            matches.next().filter(|_| matches.next().is_none())
        } else {
            let digits = entry.strip_prefix('+').unwrap_or(entry).split(|c: char| !c.is_ascii_digit()).next();
            let card = digits.and_then(|digits| cards.get(digits.parse::<usize>().ok()?));
            if card.is_some() && !is_in_bus_order {
                return None;
            }
            card
        };
        match card {
            None => break,
            Some((number, _)) if selected.contains(number) => return Some(Vec::new()),
            Some((number, _)) => selected.push(*number),
        }
    }
    Some(selected)
}

fn ask_driver() -> Option<Vec<u32>> {
    let driver = Driver::resolve(Library::load(Path::new(DRIVER))?).ok()?;
    (driver.start)(0);
    Some(driver.host_numbers()?.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_cuda_reads_it() {
        // Card 1 is another job's.
        let cards = [(0, "GPU-aa11".into()), (2, "GPU-aa22".into()), (3, "GPU-bb33".into())];
        let lists: [(&str, &[u32]); 11] = [
            ("2,0", &[3, 0]),
            (" 1 , +0x", &[2, 0]),
            ("", &[]),
            ("NoDevFiles", &[]),
            ("0,-1,1", &[0]),
            ("0,,1", &[0]),
            ("1,3,0", &[2]),
            ("0,1,0", &[]),
            ("GPU-b,GPU-aa22", &[3, 2]),
            ("GPU-bb33,GPU-aa,GPU-aa11", &[3]),
            ("GPU-bb334", &[]),
        ];
        for (list, expected) in lists {
            assert_eq!(select(list, &cards, true).as_deref(), Some(expected), "{list}");
        }
        assert_eq!(select("GPU-b,-1", &cards, false), Some(vec![3]));
        assert_eq!(select("0", &cards, false), None);
        assert_eq!(select("MIG-cc44", &cards, true), None);
    }
}
