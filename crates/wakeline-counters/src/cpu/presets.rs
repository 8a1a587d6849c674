//! The names of PAPI's presets, without their `PAPI_`, and what each means.

const CACHE_MEASURES: [(char, &str); 5] =
    [('M', "misses"), ('H', "hits"), ('A', "accesses"), ('R', "reads"), ('W', "writes")];
const CACHE_SIDES: [(char, &str); 3] = [('D', "data "), ('I', "instruction "), ('T', "")];

const OTHERS: &[(&str, &str)] = &[
    ("TOT_INS", "Instructions retired"),
    ("TOT_CYC", "Core cycles"),
    ("REF_CYC", "Cycles at the nominal frequency"),
    ("TOT_IIS", "Instructions issued"),
    ("INT_INS", "Integer instructions"),
    ("LD_INS", "Loads"),
    ("SR_INS", "Stores"),
    ("LST_INS", "Loads and stores"),
    ("SYC_INS", "Instructions that synchronise"),
    ("BR_INS", "Branches"),
    ("BR_UCN", "Unconditional branches"),
    ("BR_CN", "Conditional branches"),
    ("BR_TKN", "Branches taken"),
    ("BR_NTK", "Conditional branches not taken"),
    ("BR_MSP", "Mispredicted branches"),
    ("BR_PRC", "Branches predicted correctly"),
    ("BTAC_M", "Misses of the branch target cache"),
    ("FP_OPS", "Floating-point operations"),
    ("SP_OPS", "Single-precision operations"),
    ("DP_OPS", "Double-precision operations"),
    ("FP_INS", "Floating-point instructions"),
    ("FMA_INS", "Fused multiply-add instructions"),
    ("FML_INS", "Floating-point multiplications"),
    ("FAD_INS", "Floating-point additions"),
    ("FDV_INS", "Floating-point divisions"),
    ("FSQ_INS", "Floating-point square roots"),
    ("FNV_INS", "Floating-point reciprocals"),
    ("VEC_INS", "SIMD instructions"),
    ("VEC_SP", "Single-precision SIMD instructions"),
    ("VEC_DP", "Double-precision SIMD instructions"),
    ("TLB_DM", "Data TLB misses"),
    ("TLB_IM", "Instruction TLB misses"),
    ("TLB_TL", "TLB misses"),
    ("TLB_SD", "TLB shootdowns"),
    ("PRF_DM", "Data prefetches that missed"),
    ("CA_SNP", "Snoop requests"),
    ("CA_SHR", "Requests to own a shared cache line"),
    ("CA_CLN", "Requests to own a clean cache line"),
    ("CA_INV", "Requests to invalidate a cache line"),
    ("CA_ITV", "Requests to intervene in a cache line"),
    ("CSR_FAL", "Conditional stores that failed"),
    ("CSR_SUC", "Conditional stores that succeeded"),
    ("CSR_TOT", "Conditional stores"),
    ("RES_STL", "Cycles stalled on any resource"),
    ("FP_STAL", "Cycles with the floating-point units stalled"),
    ("MEM_SCY", "Cycles stalled on memory"),
    ("MEM_RCY", "Cycles stalled on memory reads"),
    ("MEM_WCY", "Cycles stalled on memory writes"),
    ("STL_ICY", "Cycles that issued nothing"),
    ("FUL_ICY", "Cycles that issued at full width"),
    ("STL_CCY", "Cycles that retired nothing"),
    ("FUL_CCY", "Cycles that retired at full width"),
    ("BRU_IDL", "Cycles with the branch units idle"),
    ("FXU_IDL", "Cycles with the integer units idle"),
    ("FPU_IDL", "Cycles with the floating-point units idle"),
    ("LSU_IDL", "Cycles with the load and store units idle"),
    ("HW_INT", "Hardware interrupts"),
];

pub fn all() -> Vec<(String, String)> {
    let mut all: Vec<_> =
        OTHERS.iter().map(|(name, meaning)| (name.to_string(), meaning.to_string())).collect();
    for level in 1..=3 {
        for (side, which) in CACHE_SIDES {
            all.extend(CACHE_MEASURES.map(|(measure, what)| {
                (format!("L{level}_{side}C{measure}"), format!("Level {level} {which}cache {what}"))
            }));
        }
        all.push((format!("L{level}_LDM"), format!("Level {level} cache misses by loads")));
        all.push((format!("L{level}_STM"), format!("Level {level} cache misses by stores")));
    }
    all
}
