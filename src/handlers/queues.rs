//! Users' queues, as the engine is to run them.

use std::sync::Arc;

use super::UsersHandler;
use crate::{
    engine::{Policy, QueueSpec, USUAL_PAUSE, Workloads, task_fn},
    model::StubName,
    outside::AccessGroups,
};

pub fn queues(groups: &Arc<AccessGroups>) -> Workloads {
    let config = groups.config();
    let queues = config.queues.iter().filter_map(|(name, queue)| {
        let handler = UsersHandler::new(groups, queue.handler.as_ref()?, StubName::of("queues", name))
            .in_group(queue.access_group.as_deref());
        let handler = handler
            .then(&queue.on_completed, &queue.on_failed)
            .with_other_groups(!queue.allowed_access_groups.is_empty());
        let policy = Policy { group: handler.claimed_group(), ..Policy::USERS };
        Some(QueueSpec::configured(name.clone(), policy, config, Arc::new(handler)))
    });
    let swept = groups.clone();
    let sweep = task_fn("sweeping receipts", USUAL_PAUSE, groups.own(), move |_| swept.clone().sweep_receipts());
    Workloads { queues: queues.collect(), tasks: vec![sweep], ..Workloads::default() }
}
