//! What an analysis must know of a host, and cannot see in its rows.

use serde::{Deserialize, Serialize};

const NETWORK_FILE_SYSTEMS: &str = "nfs nfs4 lustre gpfs beegfs ceph cifs smb3 panfs wekafs dvs 9p virtiofs";

pub fn this_host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Machine {
    pub cpus: Option<u32>,
    pub network_mounts: Vec<String>,
}

impl Machine {
    /// A run inside a launcher has only its own rank's CPUs, and speaks for the whole host.
    pub fn here(is_one_rank: bool) -> Self {
        let cpus = match is_one_rank {
            // SAFETY: takes no pointer.
            true => u32::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).ok(),
            false => std::thread::available_parallelism().ok().map(|count| count.get() as u32),
        };
        let mounts = std::fs::read("/proc/self/mounts").unwrap_or_default();
        Self { cpus, network_mounts: network_mounts(&String::from_utf8_lossy(&mounts)) }
    }
}

fn network_mounts(mounts: &str) -> Vec<String> {
    let remote = mounts.lines().filter_map(|line| {
        let [_, folder, kind, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        NETWORK_FILE_SYSTEMS.split(' ').any(|known| known == kind).then(|| folder.replace("\\040", " "))
    });
    remote.collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_network_file_systems_are_listed() {
        let mounts =
            "/dev/sda / ext4 rw 0 0\nnas:/h /my\\040home nfs4 rw 0 0\nmds:/s /scratch lustre rw 0 0\n";
        assert_eq!(super::network_mounts(mounts), ["/my home", "/scratch"]);
    }
}
