//! Everything that a configuration has nodes run.

use std::sync::Arc;

use super::{Duty, QueueSpec, schedules::ScheduleSpec};
use crate::model::NodeConfig;

#[derive(Clone, Default)]
pub struct Workloads {
    pub queues: Vec<QueueSpec>,
    pub schedules: Vec<ScheduleSpec>,
    pub duties: Vec<Arc<dyn Duty>>,
    pub config: NodeConfig,
}

impl Workloads {
    pub fn add(&mut self, other: Workloads) {
        self.queues.extend(other.queues);
        self.schedules.extend(other.schedules);
        self.duties.extend(other.duties);
    }
}

/// Whether a node of these types runs what is `tied_to` those. What is tied to none runs everywhere.
pub fn serves(node_types: &[String], tied_to: &[String]) -> bool {
    tied_to.is_empty() || tied_to.iter().any(|wanted| node_types.contains(wanted))
}
