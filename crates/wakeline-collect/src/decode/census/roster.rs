//! Which ranks the job has had here, and how many it has in all.

use crate::decode::image::Image;
use crate::step::size_told_to;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use wakeline_proc::own_namespace;
use wakeline_trace::file_name;

const MAX_RANKS: usize = 1 << 16;
/// What `mpirun` has a remote shell start.
const DAEMONS: [&str; 3] = ["orted", "prted", "hydra_pmi_proxy"];

#[derive(Default, Serialize, Deserialize)]
pub struct Roster {
    pub ranks: BTreeSet<u32>,
    pub size: Option<u32>,
    pub has_launched_elsewhere: bool,
}

impl Roster {
    /// While it may still be running.
    pub(super) fn greet(&mut self, image: &Image) {
        let is_worth_asking = self.add(image) || self.size.is_none() && image.origin.rank.is_some();
        if is_worth_asking && image.pid.namespace == own_namespace() {
            self.size = self.size.max(size_told_to(image.pid.number));
        }
    }

    /// Says whether its rank is new.
    fn add(&mut self, image: &Image) -> bool {
        let rank = image.origin.rank.and_then(|rank| u32::try_from(rank).ok());
        rank.is_some_and(|rank| self.ranks.len() < MAX_RANKS && self.ranks.insert(rank))
    }

    /// By now MPI may have told its rank and the world's size.
    pub(super) fn take_leave(&mut self, image: &Image) {
        self.add(image);
        self.size = self.size.max(image.world_size);
        let mut words = image
            .command
            .get()
            .unwrap_or_default()
            .split([' ', ';'])
            .map(|word| file_name(word).trim_matches(['"', '\'']));
        self.has_launched_elsewhere |= match words.next() {
            Some("srun") => true,
            Some("ssh" | "rsh") => words.any(|word| DAEMONS.contains(&word)),
            _ => false,
        };
    }
}
