//! How each preset is counted on each kind of core.
//!
//! An event is given by its name in libpfm4 and by its code, so that tests can compare the two.

use super::{Core, Event};
use perf_event_open_sys::bindings as perf;

#[derive(Clone, Copy)]
pub struct Native {
    pub name: &'static str,
    pub event: Event,
}

pub struct Encoding {
    /// Without its `PAPI_`.
    pub preset: &'static str,
    pub terms: &'static [(i8, Native)],
}

macro_rules! events {
    ($kind:ident: $($constant:ident = $config:expr, $name:literal;)*) => {
        $(const $constant: Native = Native { name: $name, event: Event::new(perf::$kind, $config as u64) };)*
    };
}

macro_rules! presets {
    ($table:ident: $($preset:ident = $($factor:literal * $event:ident),+;)*) => {
        const $table: &[Encoding] = &[$(Encoding { preset: stringify!($preset), terms: &[$(($factor, $event)),+] }),*];
    };
}

events! { PERF_TYPE_HARDWARE:
    CYCLES = perf::PERF_COUNT_HW_CPU_CYCLES, "perf::CYCLES";
    INSTRUCTIONS = perf::PERF_COUNT_HW_INSTRUCTIONS, "perf::INSTRUCTIONS";
    REF_CYCLES = perf::PERF_COUNT_HW_REF_CPU_CYCLES, "perf::REF-CYCLES";
    BRANCHES = perf::PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "perf::BRANCHES";
    BRANCH_MISSES = perf::PERF_COUNT_HW_BRANCH_MISSES, "perf::BRANCH-MISSES";
}

presets! { ANY_CORE:
    TOT_CYC = 1 * CYCLES;
    TOT_INS = 1 * INSTRUCTIONS;
    REF_CYC = 1 * REF_CYCLES;
    BR_INS = 1 * BRANCHES;
    BR_MSP = 1 * BRANCH_MISSES;
}

mod intel {
    use super::*;

    events! { PERF_TYPE_RAW:
        LOADS = 0x81d0, "MEM_INST_RETIRED:ALL_LOADS";
        STORES = 0x82d0, "MEM_INST_RETIRED:ALL_STORES";
        L1D_FILLS = 0x0151, "L1D:REPLACEMENT";
        L2_CODE = 0xe424, "L2_RQSTS:ALL_CODE_RD";
        L2_CODE_MISSES = 0x2424, "L2_RQSTS:CODE_RD_MISS";
        L2_CODE_HITS = 0xc424, "L2_RQSTS:CODE_RD_HIT";
        L2_LOADS = 0xe124, "L2_RQSTS:ALL_DEMAND_DATA_RD";
        L2_LOAD_MISSES = 0x2124, "L2_RQSTS:DEMAND_DATA_RD_MISS";
        L2_STORES = 0xe224, "L2_RQSTS:ALL_RFO";
        L2_STORE_MISSES = 0x2224, "L2_RQSTS:RFO_MISS";
        L3_ACCESSES = 0x4f2e, "LONGEST_LAT_CACHE:REFERENCE";
        L3_MISSES = 0x412e, "LONGEST_LAT_CACHE:MISS";
        L3_LOAD_MISSES = 0x20d1, "MEM_LOAD_RETIRED:L3_MISS";
        DOUBLE_1 = 0x01c7, "FP_ARITH_INST_RETIRED:SCALAR_DOUBLE";
        DOUBLE_2 = 0x04c7, "FP_ARITH_INST_RETIRED:128B_PACKED_DOUBLE";
        DOUBLE_4 = 0x10c7, "FP_ARITH_INST_RETIRED:256B_PACKED_DOUBLE";
        DOUBLE_8 = 0x40c7, "FP_ARITH_INST_RETIRED:512B_PACKED_DOUBLE";
        SINGLE_1 = 0x02c7, "FP_ARITH_INST_RETIRED:SCALAR_SINGLE";
        SINGLE_4 = 0x08c7, "FP_ARITH_INST_RETIRED:128B_PACKED_SINGLE";
        SINGLE_8 = 0x20c7, "FP_ARITH_INST_RETIRED:256B_PACKED_SINGLE";
        SINGLE_16 = 0x80c7, "FP_ARITH_INST_RETIRED:512B_PACKED_SINGLE";
        EITHER_1 = 0x03c7, "FP_ARITH_INST_RETIRED:SCALAR_DOUBLE:SCALAR_SINGLE";
        EITHER_4 = 0x18c7, "FP_ARITH_INST_RETIRED:256B_PACKED_DOUBLE:128B_PACKED_SINGLE";
        EITHER_8 = 0x60c7, "FP_ARITH_INST_RETIRED:512B_PACKED_DOUBLE:256B_PACKED_SINGLE";
        DOUBLES = 0x55c7, "FP_ARITH_INST_RETIRED:SCALAR_DOUBLE:128B_PACKED_DOUBLE:256B_PACKED_DOUBLE:512B_PACKED_DOUBLE";
        SINGLES = 0xaac7, "FP_ARITH_INST_RETIRED:SCALAR_SINGLE:128B_PACKED_SINGLE:256B_PACKED_SINGLE:512B_PACKED_SINGLE";
        PACKED_DOUBLES = 0x54c7, "FP_ARITH_INST_RETIRED:128B_PACKED_DOUBLE:256B_PACKED_DOUBLE:512B_PACKED_DOUBLE";
        PACKED_SINGLES = 0xa8c7, "FP_ARITH_INST_RETIRED:128B_PACKED_SINGLE:256B_PACKED_SINGLE:512B_PACKED_SINGLE";

        SKX_CONDITIONAL = 0x01c4, "BR_INST_RETIRED:CONDITIONAL";
        SKX_NOT_TAKEN = 0x10c4, "BR_INST_RETIRED:NOT_TAKEN";
        SKX_MISPREDICTED = 0x01c5, "BR_MISP_RETIRED:CONDITIONAL";
        SKX_STALLS = 0x01a2, "RESOURCE_STALLS:ANY";
        CONDITIONAL = 0x11c4, "BR_INST_RETIRED:COND";
        TAKEN = 0x01c4, "BR_INST_RETIRED:COND_TAKEN";
        NOT_TAKEN = 0x10c4, "BR_INST_RETIRED:COND_NTAKEN";
        MISPREDICTED = 0x11c5, "BR_MISP_RETIRED:COND";

        LOAD_WALKS = 0x0e08, "DTLB_LOAD_MISSES:WALK_COMPLETED";
        STORE_WALKS = 0x0e49, "DTLB_STORE_MISSES:WALK_COMPLETED";
        CODE_WALKS = 0x0e85, "ITLB_MISSES:WALK_COMPLETED";
        SPR_LOAD_WALKS = 0x0e12, "DTLB_LOAD_MISSES:WALK_COMPLETED";
        SPR_STORE_WALKS = 0x0e13, "DTLB_STORE_MISSES:WALK_COMPLETED";
        SPR_CODE_WALKS = 0x0e11, "ITLB_MISSES:WALK_COMPLETED";
    }

    presets! { COMMON:
        LD_INS = 1 * LOADS;
        SR_INS = 1 * STORES;
        LST_INS = 1 * LOADS, 1 * STORES;
        L1_DCM = 1 * L1D_FILLS;
        L1_ICM = 1 * L2_CODE;
        L1_TCM = 1 * L1D_FILLS, 1 * L2_CODE;
        L1_LDM = 1 * L2_LOADS;
        L1_STM = 1 * L2_STORES;
        L2_DCA = 1 * L2_LOADS, 1 * L2_STORES;
        L2_DCR = 1 * L2_LOADS;
        L2_DCM = 1 * L3_ACCESSES, -1 * L2_CODE_MISSES;
        L2_ICA = 1 * L2_CODE;
        L2_ICM = 1 * L2_CODE_MISSES;
        L2_ICH = 1 * L2_CODE_HITS;
        L2_TCA = 1 * L2_LOADS, 1 * L2_STORES, 1 * L2_CODE;
        L2_TCM = 1 * L3_ACCESSES;
        L2_LDM = 1 * L2_LOAD_MISSES;
        L2_STM = 1 * L2_STORE_MISSES;
        L3_TCA = 1 * L3_ACCESSES;
        L3_TCM = 1 * L3_MISSES;
        L3_LDM = 1 * L3_LOAD_MISSES;
        DP_OPS = 1 * DOUBLE_1, 2 * DOUBLE_2, 4 * DOUBLE_4, 8 * DOUBLE_8;
        SP_OPS = 1 * SINGLE_1, 4 * SINGLE_4, 8 * SINGLE_8, 16 * SINGLE_16;
        FP_OPS = 1 * EITHER_1, 2 * DOUBLE_2, 4 * EITHER_4, 8 * EITHER_8, 16 * SINGLE_16;
        FP_INS = 1 * DOUBLES, 1 * SINGLES;
        VEC_DP = 1 * PACKED_DOUBLES;
        VEC_SP = 1 * PACKED_SINGLES;
    }

    presets! { SKYLAKE_ONLY:
        BR_CN = 1 * SKX_CONDITIONAL;
        BR_UCN = 1 * BRANCHES, -1 * SKX_CONDITIONAL;
        BR_TKN = 1 * SKX_CONDITIONAL, -1 * SKX_NOT_TAKEN;
        BR_NTK = 1 * SKX_NOT_TAKEN;
        BR_MSP = 1 * SKX_MISPREDICTED;
        BR_PRC = 1 * SKX_CONDITIONAL, -1 * SKX_MISPREDICTED;
        RES_STL = 1 * SKX_STALLS;
    }

    presets! { SINCE_ICE_LAKE:
        BR_CN = 1 * CONDITIONAL;
        BR_UCN = 1 * BRANCHES, -1 * CONDITIONAL;
        BR_TKN = 1 * TAKEN;
        BR_NTK = 1 * NOT_TAKEN;
        BR_MSP = 1 * MISPREDICTED;
        BR_PRC = 1 * CONDITIONAL, -1 * MISPREDICTED;
    }

    presets! { UNTIL_ICE_LAKE:
        TLB_DM = 1 * LOAD_WALKS, 1 * STORE_WALKS;
        TLB_IM = 1 * CODE_WALKS;
    }

    presets! { SINCE_SAPPHIRE_RAPIDS:
        TLB_DM = 1 * SPR_LOAD_WALKS, 1 * SPR_STORE_WALKS;
        TLB_IM = 1 * SPR_CODE_WALKS;
    }

    pub const SKYLAKE: &[&[Encoding]] = &[SKYLAKE_ONLY, UNTIL_ICE_LAKE, COMMON];
    pub const ICE_LAKE: &[&[Encoding]] = &[SINCE_ICE_LAKE, UNTIL_ICE_LAKE, COMMON];
    pub const SAPPHIRE_RAPIDS: &[&[Encoding]] = &[SINCE_ICE_LAKE, SINCE_SAPPHIRE_RAPIDS, COMMON];
}

mod amd {
    use super::*;

    events! { PERF_TYPE_RAW:
        TAKEN = 0xc4, "RETIRED_TAKEN_BRANCH_INSTRUCTIONS";
        CONDITIONAL = 0xd1, "RETIRED_CONDITIONAL_BRANCH_INSTRUCTIONS";
        ACCESSES = 0x0729, "LS_DISPATCH:LD_DISPATCH:STORE_DISPATCH:LD_ST_DISPATCH";
        L2_DATA = 0xe860, "REQUESTS_TO_L2_GROUP1:RD_BLK_L:RD_BLK_X:LS_RD_BLK_C_S:CHANGE_TO_X";
        ZEN5_L2_DATA = 0xe060, "REQUESTS_TO_L2_GROUP1:RD_BLK_L:RD_BLK_X:LS_RD_BLK_C_S";
        L2_CODE = 0x1060, "REQUESTS_TO_L2_GROUP1:CACHEABLE_IC_READ";
        L2_DATA_MISSES = 0x0864, "CORE_TO_L2_CACHEABLE_REQUEST_ACCESS_STATUS:LS_RD_BLK_C";
        L2_DATA_HITS = 0xf064, "CORE_TO_L2_CACHEABLE_REQUEST_ACCESS_STATUS:LS_RD_BLK_C_S:LS_RD_BLK_L_HIT_X:LS_RD_BLK_L_HIT_S:LS_RD_BLK_X";
        L2_CODE_MISSES = 0x0164, "CORE_TO_L2_CACHEABLE_REQUEST_ACCESS_STATUS:IC_FILL_MISS";
        L2_CODE_HITS = 0x0664, "CORE_TO_L2_CACHEABLE_REQUEST_ACCESS_STATUS:IC_FILL_HIT_X:IC_FILL_HIT_S";
        DATA_TLB = 0xff45, "L1_DTLB_MISS:TLB_RELOAD_1G_L2_MISS:TLB_RELOAD_2M_L2_MISS:TLB_RELOAD_COALESCED_PAGE_MISS:TLB_RELOAD_4K_L2_MISS:TLB_RELOAD_1G_L2_HIT:TLB_RELOAD_2M_L2_HIT:TLB_RELOAD_COALESCED_PAGE_HIT:TLB_RELOAD_4K_L2_HIT";
        CODE_TLB_RELOADS = 0x84, "L1_ITLB_MISS_L2_ITLB_HIT";
        ZEN2_CODE_WALKS = 0x0785, "L1_ITLB_MISS_L2_ITLB_MISS:IF1G:IF2M:IF4K";
        CODE_WALKS = 0x0f85, "L1_ITLB_MISS_L2_ITLB_MISS:COALESCED4K:IF1G:IF2M:IF4K";
        FLOPS = 0x0f03, "RETIRED_SSE_AVX_FLOPS:ADD_SUB_FLOPS:MULT_FLOPS:DIV_FLOPS:MAC_FLOPS";
        ZEN4_FLOPS = 0x1f03, "RETIRED_SSE_AVX_FLOPS:ANY";
    }

    presets! { COMMON:
        BR_TKN = 1 * TAKEN;
        BR_NTK = 1 * BRANCHES, -1 * TAKEN;
        BR_CN = 1 * CONDITIONAL;
        BR_UCN = 1 * BRANCHES, -1 * CONDITIONAL;
        L1_DCA = 1 * ACCESSES;
        L1_DCM = 1 * L2_DATA;
        L1_ICM = 1 * L2_CODE;
        L1_TCM = 1 * L2_DATA, 1 * L2_CODE;
        L2_DCA = 1 * L2_DATA;
        L2_DCM = 1 * L2_DATA_MISSES;
        L2_DCH = 1 * L2_DATA_HITS;
        L2_ICA = 1 * L2_CODE;
        L2_ICM = 1 * L2_CODE_MISSES;
        L2_ICH = 1 * L2_CODE_HITS;
        L2_TCM = 1 * L2_DATA_MISSES, 1 * L2_CODE_MISSES;
        TLB_DM = 1 * DATA_TLB;
        TLB_IM = 1 * CODE_TLB_RELOADS, 1 * CODE_WALKS;
        FP_OPS = 1 * FLOPS;
    }

    presets! { ZEN2_ONLY:
        TLB_IM = 1 * CODE_TLB_RELOADS, 1 * ZEN2_CODE_WALKS;
    }

    presets! { SINCE_ZEN4:
        BR_TKN = 1 * TAKEN, 1 * CONDITIONAL, -1 * BRANCHES;
        BR_PRC = 1 * CONDITIONAL, -1 * BRANCH_MISSES;
    }

    presets! { ZEN4_ONLY:
        FP_OPS = 1 * ZEN4_FLOPS;
    }

    presets! { ZEN5_ONLY:
        L1_DCM = 1 * ZEN5_L2_DATA;
        L1_TCM = 1 * ZEN5_L2_DATA, 1 * L2_CODE;
        L2_DCA = 1 * ZEN5_L2_DATA;
    }

    pub const ZEN2: &[&[Encoding]] = &[ZEN2_ONLY, COMMON];
    pub const ZEN3: &[&[Encoding]] = &[COMMON];
    pub const ZEN4: &[&[Encoding]] = &[ZEN4_ONLY, SINCE_ZEN4, COMMON];
    pub const ZEN5: &[&[Encoding]] = &[ZEN5_ONLY, SINCE_ZEN4, COMMON];
}

mod arm {
    use super::*;

    events! { PERF_TYPE_RAW:
        L1I_FILLS = 0x01, "L1I_CACHE_REFILL";
        L1D_FILLS = 0x03, "L1D_CACHE_REFILL";
        L1D = 0x04, "L1D_CACHE";
        L1I = 0x14, "L1I_CACHE";
        L2 = 0x16, "L2D_CACHE";
        L2_FILLS = 0x17, "L2D_CACHE_REFILL";
        RETIRED_BRANCHES = 0x21, "BR_RETIRED";
        MISPREDICTED = 0x22, "BR_MIS_PRED_RETIRED";
        STALLS = 0x24, "STALL_BACKEND";
        DATA_WALKS = 0x34, "DTLB_WALK";
        CODE_WALKS = 0x35, "ITLB_WALK";
        LOADS = 0x70, "LD_SPEC";
        STORES = 0x71, "ST_SPEC";
    }

    presets! { COMMON:
        BR_INS = 1 * RETIRED_BRANCHES;
        BR_MSP = 1 * MISPREDICTED;
        BR_PRC = 1 * RETIRED_BRANCHES, -1 * MISPREDICTED;
        LD_INS = 1 * LOADS;
        SR_INS = 1 * STORES;
        LST_INS = 1 * LOADS, 1 * STORES;
        L1_DCA = 1 * L1D;
        L1_DCM = 1 * L1D_FILLS;
        L1_ICA = 1 * L1I;
        L1_ICM = 1 * L1I_FILLS;
        L1_TCM = 1 * L1D_FILLS, 1 * L1I_FILLS;
        L2_DCA = 1 * L2;
        L2_DCM = 1 * L2_FILLS;
        L2_TCA = 1 * L2;
        L2_TCM = 1 * L2_FILLS;
        TLB_DM = 1 * DATA_WALKS;
        TLB_IM = 1 * CODE_WALKS;
        RES_STL = 1 * STALLS;
    }

    pub const NEOVERSE: &[&[Encoding]] = &[COMMON];
}

impl Encoding {
    /// One for each preset that `core` has. A core that we do not know has those of the kernel's generic events.
    pub fn all_for(core: Option<Core>) -> Vec<&'static Self> {
        let tables = match core {
            Some(Core::Skylake) => intel::SKYLAKE,
            Some(Core::IceLake) => intel::ICE_LAKE,
            Some(Core::SapphireRapids) => intel::SAPPHIRE_RAPIDS,
            Some(Core::Zen2) => amd::ZEN2,
            Some(Core::Zen3) => amd::ZEN3,
            Some(Core::Zen4) => amd::ZEN4,
            Some(Core::Zen5) => amd::ZEN5,
            Some(Core::Neoverse) => arm::NEOVERSE,
            None => &[],
        };
        let mut all: Vec<_> = tables.iter().copied().flatten().chain(ANY_CORE).collect();
        // The sort is stable, so the earliest table wins.
        all.sort_by_key(|encoding| encoding.preset);
        all.dedup_by_key(|encoding| encoding.preset);
        all
    }
}
