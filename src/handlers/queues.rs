//! Users' queues, as the engine is to run them.

use std::sync::Arc;

use anyhow::Result;

use super::{AccessGroups, UsersHandler, receipts::Sweeper, schedules};
use crate::{
    config::Config,
    engine::{Lane, Policy, QueueSpec, Workloads},
    model::QueueName,
};

pub fn workloads(groups: &Arc<AccessGroups>, node_types: &[String]) -> Result<Workloads> {
    let config = groups.config();
    let mut work = schedules::workloads(groups, node_types)?;
    for (name, queue) in &config.queues {
        let Some((handler, (policy, threads))) = queue.handler.as_ref().zip(policy(config, name)) else { continue };
        let handler = UsersHandler::new(groups, handler)?.in_group(queue.access_group.as_deref());
        let threads = if serves(node_types, &queue.node_types) { threads } else { 0 };
        work.queues.push(QueueSpec::new(Lane::whole(name.clone(), policy, Arc::new(handler)), threads));
    }
    work.duties.push(Arc::new(Sweeper(groups.clone())));
    Ok(work)
}

/// The policy and the threads of a user's queue, or of a schedule's.
pub fn policy(config: &Config, queue: &QueueName) -> Option<(Policy, usize)> {
    if config.is_users_queue(queue) {
        let queue = config.queue(queue);
        return Some((Policy::USERS.with(&queue, config.timezone), queue.threads.unwrap_or(1)));
    }
    let mut running = config.schedules.iter().filter(|(_, schedule)| schedule.handler.is_some());
    running
        .find(|(name, _)| QueueName::of_schedule(name) == *queue)
        .map(|(_, schedule)| (schedules::policy(schedule), 1))
}

/// Whether a node of these types runs what is `tied_to` those. What is tied to none runs everywhere.
pub fn serves(node_types: &[String], tied_to: &[String]) -> bool {
    tied_to.is_empty() || tied_to.iter().any(|wanted| node_types.contains(wanted))
}
