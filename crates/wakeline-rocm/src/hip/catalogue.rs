//! Chooses HIP's functions by name, which also finds those that later versions add.

use super::arguments::{self, Signature};
use wakeline_spool::plugin::Function;
use wakeline_spool::{Family, Op};

const MOVES_MEMORY: [&str; 4] = ["Memcpy", "Memset", "MemPrefetch", "DrvMemcpy"];
const ALLOCATES_OR_FREES: [&str; 13] = [
    "Malloc",
    "ExtMalloc",
    "Free",
    "HostAlloc",
    "HostMalloc",
    "HostFree",
    "HostRegister",
    "HostUnregister",
    "MemAlloc",
    "MemCreate",
    "MemRelease",
    "MemMap",
    "MemUnmap",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// It works the gate, and makes no row.
    Switches(bool),
    /// If it copies to the host, it returns after its work.
    Blocks,
    WaitsForDevice,
    WaitsForStream,
    WaitsForEvent,
    RecordsEvent,
    SetsDevice,
    Resets,
    CreatesStream,
    DestroysStream,
    BeginsCapture,
    EndsCapture,
    Allocates,
    Frees,
}

pub struct Api {
    pub function: Function,
    /// Whether it makes a row by default.
    pub is_main: bool,
    pub(super) effect: Option<Effect>,
    pub(super) signature: Signature,
}

impl Api {
    /// `None` unless its calls must be followed.
    pub fn named(name: &'static str, wants_every_call: bool) -> Option<Self> {
        // As the source spells it: the headers add these.
        let name = ["_spt", "R0600", "R0000"].iter().fold(name, |name, suffix| name.trim_end_matches(suffix));
        let verb = name.strip_prefix("hip")?;
        let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| verb.starts_with(prefix));
        let op = match verb {
            "LaunchHostFunc" => Op::Other,
            _ if verb.contains("Launch") || starts_with_any(&MOVES_MEMORY) => Op::Launch,
            _ if verb.ends_with("Synchronize") => Op::Wait,
            _ => Op::Other,
        };
        let effect = match verb {
            "ProfilerStart" | "ProfilerStop" => Some(Effect::Switches(verb == "ProfilerStart")),
            "Memcpy" | "MemcpyDtoH" | "MemcpyWithStream" => Some(Effect::Blocks),
            "DeviceSynchronize" => Some(Effect::WaitsForDevice),
            "StreamSynchronize" => Some(Effect::WaitsForStream),
            "EventSynchronize" => Some(Effect::WaitsForEvent),
            "EventRecord" | "EventRecordWithFlags" => Some(Effect::RecordsEvent),
            "SetDevice" => Some(Effect::SetsDevice),
            "DeviceReset" => Some(Effect::Resets),
            "StreamDestroy" => Some(Effect::DestroysStream),
            "StreamEndCapture" => Some(Effect::EndsCapture),
            "Free" | "FreeAsync" => Some(Effect::Frees),
            "Malloc" | "MallocAsync" | "MallocFromPoolAsync" | "MallocManaged" | "ExtMallocWithFlags" => {
                Some(Effect::Allocates)
            }
            _ if verb.starts_with("StreamBeginCapture") => Some(Effect::BeginsCapture),
            _ if verb.contains("StreamCreate") => Some(Effect::CreatesStream),
            _ => None,
        };
        let is_main = op != Op::Other || starts_with_any(&ALLOCATES_OR_FREES);
        let function = Function { name, family: Family::Hip, op };
        let signature = arguments::signature_of(name);
        (is_main || effect.is_some() || wants_every_call).then_some(Self {
            function,
            is_main,
            effect,
            signature,
        })
    }

    /// Whether it takes device memory, at its answer.
    pub fn allocates(&self) -> bool {
        self.effect == Some(Effect::Allocates)
    }

    pub fn creates_stream(&self) -> bool {
        self.effect == Some(Effect::CreatesStream)
    }

    pub fn resets(&self) -> bool {
        self.effect == Some(Effect::Resets)
    }

    /// Whether it gives up the device memory at its handle.
    pub fn frees(&self) -> bool {
        self.effect == Some(Effect::Frees)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_are_chosen_by_name() {
        for (name, expected) in [
            ("hipLaunchKernel_spt", Some(("hipLaunchKernel", Op::Launch))),
            ("hipExtModuleLaunchKernel", Some(("hipExtModuleLaunchKernel", Op::Launch))),
            ("hipGraphLaunch", Some(("hipGraphLaunch", Op::Launch))),
            ("hipMemcpy3DBatchAsync", Some(("hipMemcpy3DBatchAsync", Op::Launch))),
            ("hipEventSynchronize", Some(("hipEventSynchronize", Op::Wait))),
            ("hipHostMalloc", Some(("hipHostMalloc", Op::Other))),
            ("hipLaunchHostFunc", None),
            ("hipGraphAddMemcpyNode", None),
            ("__hipPushCallConfiguration", None),
        ] {
            let chosen = Api::named(name, false).map(|api| (api.function.name, api.function.op));
            assert_eq!(chosen, expected, "{name}");
        }
    }
}
