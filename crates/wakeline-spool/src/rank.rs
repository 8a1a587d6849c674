//! A process's rank, from the variables of whatever launched it.

/// The innermost launcher first: torchrun may run under mpirun, and either under Slurm.
pub const RANK_VARIABLES: [&str; 7] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "MV2_COMM_WORLD_RANK",
    "PALS_RANKID",
    "SLURM_PROCID",
];

/// Slurm numbers its batch and interactive shells from here, as steps that have no tasks.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

pub fn rank_from<T: AsRef<[u8]>>(value_of: impl Fn(&str) -> Option<T>) -> Option<u32> {
    let number = |name: &str| core::str::from_utf8(value_of(name)?.as_ref()).ok()?.parse::<u32>().ok();
    // By itself, so plain a name may mean anything.
    let first = usize::from(value_of("WORLD_SIZE").is_none());
    // A batch script has SLURM_PROCID too.
    let is_outside_step = value_of("SLURM_JOB_NODELIST").is_some()
        && number("SLURM_STEP_ID").is_none_or(|step| step >= FIRST_SPECIAL_STEP);
    RANK_VARIABLES
        .iter()
        .take(RANK_VARIABLES.len() - usize::from(is_outside_step))
        .skip(first)
        .find_map(|name| number(name))
}
