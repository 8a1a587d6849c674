//! rocprofv3 numbers CPUs and GPUs together, and we number the GPUs alone.

use std::collections::BTreeMap;

const MOST_AGENTS: usize = 1024;

/// From `agent_info.csv`: by logical number, which the other tables have by default, the node and whether it is a GPU.
#[derive(Default)]
pub struct Agents(BTreeMap<i64, (i64, bool)>);

impl Agents {
    pub fn add(&mut self, logical: i64, node: i64, is_gpu: bool) {
        if self.0.len() < MOST_AGENTS {
            self.0.insert(logical, (node, is_gpu));
        }
    }

    /// An agent that is not listed keeps its number. The first is a CPU, which matters where one may be meant.
    pub fn device(&self, agent: i64, may_be_cpu: bool) -> Option<i64> {
        let gpus = || self.0.iter().filter(|(_, (_, is_gpu))| *is_gpu);
        let place = gpus().position(|(&logical, _)| logical == agent);
        match place.or_else(|| gpus().position(|(_, &(node, _))| node == agent)) {
            Some(place) => Some(place as i64),
            None if self.0.contains_key(&agent) || (may_be_cpu && agent == 0) => None,
            None => Some(agent),
        }
    }
}
