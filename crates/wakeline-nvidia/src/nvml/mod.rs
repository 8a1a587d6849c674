//! NVML, the library behind `nvidia-smi`. Its start can take seconds, and a call several milliseconds.
//!
//! Whatever a card or an older driver does not support is `None`.

mod abi;

use crate::Library;
use abi::*;
use std::ffi::{CStr, c_char};
use std::path::Path;

type Handle = usize;

/// Why a card's clocks are held down. Being idle is no such reason.
const THROTTLING: [(&str, u64); 6] = [
    ("power_cap", nvmlClocksEventReasonSwPowerCap),
    ("thermal", nvmlClocksEventReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown),
    ("power_brake", nvmlClocksThrottleReasonHwPowerBrakeSlowdown),
    ("hardware", nvmlClocksThrottleReasonHwSlowdown),
    ("sync_boost", nvmlClocksEventReasonSyncBoost),
    ("setting", nvmlClocksEventReasonApplicationsClocksSetting | nvmlClocksEventReasonDisplayClockSetting),
];

wakeline_gpu::functions! {
    struct Basics {
        safe start = nvmlInit_v2();
        safe stop = nvmlShutdown();
        safe count = nvmlDeviceGetCount_v2(&mut u32);
        safe find = nvmlDeviceGetHandleByIndex_v2(u32, &mut Handle);
    }
}

/// NVML counts its starts and stops, so ours do not disturb a program that uses it too.
pub struct Nvml {
    library: Library,
    basics: Basics,
}

#[derive(Clone, Copy)]
pub struct Card<'a> {
    nvml: &'a Nvml,
    handle: Handle,
}

fn load() -> Option<Library> {
    Library::load(Path::new("libnvidia-ml.so.1"))
}

impl Nvml {
    /// Quick, since it does not start it.
    pub fn is_installed() -> bool {
        load().is_some()
    }

    pub fn start() -> Option<Self> {
        let library = load()?;
        let basics = Basics::resolve(library).ok()?;
        ((basics.start)() == NVML_SUCCESS).then(|| Self { library, basics })
    }

    /// Including the cards that we may not use.
    pub fn count(&self) -> Option<u32> {
        answer(0, |count| (self.basics.count)(count))
    }

    pub fn card(&self, number: u32) -> Option<Card<'_>> {
        answer(0, |handle| (self.basics.find)(number, handle)).map(|handle| Card { nvml: self, handle })
    }

    pub fn card_at(&self, pci_address: &CStr) -> Option<Card<'_>> {
        // SAFETY: it takes a text and gives a handle.
        let handle = unsafe { self.ask("nvmlDeviceGetHandleByPciBusId_v2", pci_address.as_ptr(), 0) }?;
        Some(Card { nvml: self, handle })
    }

    pub fn card_with(&self, uuid: &CStr) -> Option<Card<'_>> {
        // SAFETY: it takes a text and gives a handle.
        let handle = unsafe { self.ask("nvmlDeviceGetHandleByUUID", uuid.as_ptr(), 0) }?;
        Some(Card { nvml: self, handle })
    }

    /// The function must take a `Subject` and the place of an `Answer`.
    unsafe fn ask<Subject, Answer>(&self, name: &str, subject: Subject, blank: Answer) -> Option<Answer> {
        // SAFETY: the caller's promise.
        let function = unsafe { self.library.function::<extern "C" fn(Subject, &mut Answer) -> u32>(name) }?;
        answer(blank, |place| function(subject, place))
    }
}

impl Drop for Nvml {
    fn drop(&mut self) {
        (self.basics.stop)();
    }
}

fn answer<Answer>(mut place: Answer, ask: impl FnOnce(&mut Answer) -> u32) -> Option<Answer> {
    (ask(&mut place) == NVML_SUCCESS).then_some(place)
}

impl Card<'_> {
    /// As `nvidia-smi` shows it.
    pub fn number(self) -> Option<u32> {
        // SAFETY: here and below, the answer has the type that nvml.h gives it.
        unsafe { self.ask("nvmlDeviceGetIndex") }
    }

    pub fn name(self) -> Option<String> {
        // SAFETY: it gives a text.
        unsafe { self.text("nvmlDeviceGetName") }
    }

    pub fn uuid(self) -> Option<String> {
        // SAFETY: it gives a text.
        unsafe { self.text("nvmlDeviceGetUUID") }
    }

    pub fn memory_bytes(self) -> Option<u64> {
        self.memory().map(|memory| memory.total)
    }

    /// Like `nvidia-smi`, it leaves out what the driver reserves, if the driver tells that apart.
    pub fn used_bytes(self) -> Option<u64> {
        let blank = nvmlMemory_v2_t { version: nvmlMemory_v2, ..Default::default() };
        // SAFETY: as in `number`.
        let newer = unsafe { self.nvml.ask("nvmlDeviceGetMemoryInfo_v2", self.handle, blank) };
        newer.map(|memory| memory.used).or_else(|| Some(self.memory()?.used))
    }

    pub fn busy_percent(self) -> Option<u32> {
        // SAFETY: as in `number`.
        unsafe { self.ask::<nvmlUtilization_t>("nvmlDeviceGetUtilizationRates") }.map(|busy| busy.gpu)
    }

    pub fn milliwatts(self) -> Option<u32> {
        // SAFETY: as in `number`.
        unsafe { self.ask("nvmlDeviceGetPowerUsage") }
    }

    /// Since the driver was loaded. A total of zero is that of a counter that does not count.
    pub fn millijoules(self) -> Option<u64> {
        // SAFETY: as in `number`.
        unsafe { self.ask("nvmlDeviceGetTotalEnergyConsumption") }.filter(|total| *total != 0)
    }

    pub fn celsius(self) -> Option<u32> {
        // SAFETY: it takes a sensor.
        unsafe { self.ask_of("nvmlDeviceGetTemperature", NVML_TEMPERATURE_GPU) }
    }

    pub fn sm_megahertz(self) -> Option<u32> {
        // SAFETY: it takes a clock.
        unsafe { self.ask_of("nvmlDeviceGetClockInfo", NVML_CLOCK_SM) }
    }

    pub fn memory_megahertz(self) -> Option<u32> {
        // SAFETY: it takes a clock.
        unsafe { self.ask_of("nvmlDeviceGetClockInfo", NVML_CLOCK_MEM) }
    }

    /// Each reason, and whether it holds now.
    pub fn throttling(self) -> Option<[(&'static str, bool); THROTTLING.len()]> {
        let names = ["nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"];
        // SAFETY: as in `number`. These are one function's new and old names.
        let reasons: u64 = names.into_iter().find_map(|name| unsafe { self.ask(name) })?;
        Some(THROTTLING.map(|(reason, bits)| (reason, reasons & bits != 0)))
    }

    fn memory(self) -> Option<nvmlMemory_t> {
        // SAFETY: as in `number`.
        unsafe { self.ask("nvmlDeviceGetMemoryInfo") }
    }

    unsafe fn ask<Answer: Default>(self, name: &str) -> Option<Answer> {
        // SAFETY: the caller vouches for the answer's type.
        unsafe { self.nvml.ask(name, self.handle, Answer::default()) }
    }

    unsafe fn ask_of(self, name: &str, part: u32) -> Option<u32> {
        // SAFETY: the caller vouches that the function has this type.
        let function =
            unsafe { self.nvml.library.function::<extern "C" fn(Handle, u32, &mut u32) -> u32>(name) }?;
        answer(0, |place| function(self.handle, part, place))
    }

    unsafe fn text(self, name: &str) -> Option<String> {
        const BYTES: u32 = NVML_DEVICE_UUID_V2_BUFFER_SIZE;
        // SAFETY: the caller vouches that the function has this type.
        let function =
            unsafe { self.nvml.library.function::<extern "C" fn(Handle, *mut c_char, u32) -> u32>(name) }?;
        let text =
            answer([0u8; BYTES as usize], |text| function(self.handle, text.as_mut_ptr().cast(), BYTES))?;
        Some(CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy().into())
    }
}
