//! A process's rank, from the variables of whatever launched it.

/// The innermost launcher first: torchrun may run under mpirun, and either under Slurm.
const VARIABLES: [&str; 7] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "MV2_COMM_WORLD_RANK",
    "PALS_RANKID",
    "SLURM_PROCID",
];

pub fn rank_from<T: AsRef<[u8]>>(value_of: impl Fn(&str) -> Option<T>) -> Option<u32> {
    // By itself, so plain a name may mean anything.
    let variables = &VARIABLES[usize::from(value_of("WORLD_SIZE").is_none())..];
    variables.iter().find_map(|name| core::str::from_utf8(value_of(name)?.as_ref()).ok()?.parse().ok())
}
