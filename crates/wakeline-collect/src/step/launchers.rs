//! What each launcher tells its ranks.

use super::{Step, digest, hostlist};
use wakeline_proc::{Field, Task};
use wakeline_spool::rank_from;

#[derive(Clone, Copy)]
struct Launcher {
    name: &'static str,
    rank: &'static str,
    size: &'static str,
    local_size: &'static str,
    /// Together they tell one launch from another.
    identity: &'static [&'static str],
}

const SLURM_STEP: &[&str] = &["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT", "SLURM_SRUN_COMM_PORT"];

/// The innermost first, as in [`rank_from`].
const LAUNCHERS: [Launcher; 5] = [
    Launcher {
        name: "torchrun",
        rank: "RANK",
        size: "WORLD_SIZE",
        local_size: "LOCAL_WORLD_SIZE",
        identity: &["TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"],
    },
    Launcher {
        name: "mpi",
        rank: "OMPI_COMM_WORLD_RANK",
        size: "OMPI_COMM_WORLD_SIZE",
        local_size: "OMPI_COMM_WORLD_LOCAL_SIZE",
        identity: &["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"],
    },
    // Hydra has no variable for it. See `hydra_control_port`.
    Launcher {
        name: "mpi",
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        local_size: "MPI_LOCALNRANKS",
        identity: &[],
    },
    Launcher {
        name: "mpi",
        rank: "PALS_RANKID",
        size: "PMI_SIZE",
        local_size: "PALS_LOCAL_SIZE",
        identity: &["PALS_APID"],
    },
    Launcher {
        name: "slurm",
        rank: "SLURM_PROCID",
        size: "SLURM_STEP_NUM_TASKS",
        local_size: "",
        identity: &["SLURM_STEP_ID"],
    },
];

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn number(name: &str) -> Option<u32> {
    variable(name)?.parse().ok()
}

impl Step {
    /// `None` unless this process is one of several ranks, and can tell of which launch.
    pub fn of_this_process() -> Option<Self> {
        let rank = rank_from(variable)?;
        let launchers = LAUNCHERS.iter().filter(|launcher| number(launcher.rank) == Some(rank));
        let step = launchers.filter_map(|launcher| launcher.step(rank)).next()?;
        step.size.is_none_or(|size| size > 1 && rank < size).then_some(step)
    }
}

impl Launcher {
    fn step(&self, rank: u32) -> Option<Step> {
        let (size, local_size) = (number(self.size), number(self.local_size));
        let mut identity: Vec<String> = self.identity.iter().filter_map(|name| variable(name)).collect();
        let mut step = Step {
            key: String::new(),
            is_key_unique: true,
            label: String::new(),
            rank,
            size,
            local_size,
            node: None,
            nodes: Vec::new(),
        };
        match self.rank {
            "PMI_RANK" => {
                identity.extend(local_size.and_then(|_| hydra_control_port()));
                step.is_key_unique = false;
            }
            "RANK" if size.is_none() || identity.is_empty() => return None,
            // With a static rendezvous every job has the same three. One agent has a folder to itself.
            "RANK" => match variable("TORCHELASTIC_ERROR_FILE").filter(|_| size == local_size) {
                Some(file) => identity.extend(file.rsplitn(4, '/').last().map(String::from)),
                None => step.is_key_unique = false,
            },
            // A shell on a terminal is the step's only task that does anything.
            "SLURM_PROCID" if variable("SLURM_PTY_PORT").is_some() => return None,
            // The task is Hydra's proxy, and we are one of its children.
            "SLURM_PROCID" if variable("MPI_LOCALNRANKS").is_some() => return None,
            _ => {}
        }
        if identity.is_empty() {
            return None;
        }
        // Other launchers may run in a step of their own on each host.
        let of_slurm = if self.name == "slurm" { SLURM_STEP } else { &SLURM_STEP[..1] };
        identity.extend(of_slurm.iter().filter_map(|name| variable(name)));
        step.key = digest((&identity, size));
        step.label = format!("{}-{}", self.name, &step.key[..8]);
        if self.name == "slurm" {
            step.label = format!("slurm-{}.{}", number("SLURM_JOB_ID")?, number("SLURM_STEP_ID")?);
            let tasks = variable("SLURM_STEP_TASKS_PER_NODE").zip(number("SLURM_NODEID"));
            step.local_size = tasks.and_then(|(counts, host)| hostlist::tasks_on(&counts, host));
            step.node = variable("SLURMD_NODENAME");
            let nodes = step.node.as_ref().and(variable("SLURM_STEP_NODELIST"));
            step.nodes = nodes.and_then(|list| hostlist::expand(&list)).unwrap_or_default();
        }
        Some(step)
    }
}

/// Where MPICH's `mpirun` listens. The proxy that starts a host's ranks has it among its arguments.
fn hydra_control_port() -> Option<String> {
    let parent =
        |pid: &u32| Some(Task::process(*pid).stat()?.get(Field::Parent)? as u32).filter(|pid| *pid > 1);
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent).find_map(|pid| {
        let arguments = Task::process(pid).read("cmdline").ok()?;
        let mut words = arguments.split(|byte| *byte == 0);
        words.next().filter(|program| program.ends_with(b"pmi_proxy"))?;
        let address = words.skip_while(|word| *word != b"--control-port").nth(1)?;
        Some(String::from_utf8_lossy(address).into_owned())
    })
}

/// How many ranks the launcher of a running process has started.
pub fn size_told_to(pid: u32) -> Option<u32> {
    let environment = Task::process(pid).read("environ").ok()?;
    let number = |name: &str| {
        let mut entries = environment.split(|byte| *byte == 0);
        let value = entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        std::str::from_utf8(value).ok()?.parse::<u32>().ok()
    };
    LAUNCHERS.iter().find_map(|launcher| number(launcher.rank).and(number(launcher.size)))
}
