//! Everything that a configuration has nodes run.

use std::sync::Arc;

use crate::{
    engine::{PeriodicTask, QueueSpec, schedules::ScheduleSpec},
    model::NodeConfig,
};

#[derive(Clone, Default)]
pub struct Workloads {
    pub queues: Vec<QueueSpec>,
    pub schedules: Vec<ScheduleSpec>,
    pub tasks: Vec<Arc<dyn PeriodicTask>>,
    pub config: NodeConfig,
}

impl Workloads {
    pub fn add(&mut self, other: Workloads) {
        self.queues.extend(other.queues);
        self.schedules.extend(other.schedules);
        self.tasks.extend(other.tasks);
    }
}

/// Whether a node of these types runs what is `tied_to` those. What is tied to none runs everywhere.
pub fn serves(node_types: &[String], tied_to: &[String]) -> bool {
    tied_to.is_empty() || tied_to.iter().any(|wanted| node_types.contains(wanted))
}
