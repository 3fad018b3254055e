//! Whose limits they are.

use crate::{
    config::Config,
    model::{LimitKind, Limits, QueueName, Tuning},
};

/// Limits, with the name under which their use is stored.
#[derive(Clone, Debug)]
pub struct NamedLimits {
    pub name: String,
    pub limits: Limits,
    /// Several queues draw on them, so they take turns.
    pub(super) is_shared: bool,
}

impl NamedLimits {
    pub fn of_lane(queue: &QueueName, lane: i64, limits: Limits) -> Self {
        let name = if lane == 0 { format!("queue {queue}") } else { format!("queue {queue}, lane {lane}") };
        Self { name, limits, is_shared: false }
    }

    pub fn of_group(group: &str, limits: Limits) -> Self {
        Self { name: format!("access group {group}"), limits, is_shared: true }
    }

    /// The words that complete "waiting", unless there is no such limit.
    pub fn waited_for(&self, kind: LimitKind) -> Option<String> {
        let limit = match kind {
            LimitKind::Rate => format!("rate of {} a second", self.limits.rate?),
            LimitKind::MaxRunning => format!("max_running of {}", self.limits.max_running?),
        };
        Some(format!("for {}, which is at its {limit}", self.name))
    }
}

/// An access group's, as they are configured.
#[derive(Clone, Debug)]
pub struct GroupLimits {
    pub name: String,
    pub limits: Limits,
}

impl GroupLimits {
    pub fn of(config: &Config, name: &str) -> Option<Self> {
        Some(Self { name: name.into(), limits: config.access_groups.get(name)?.limits() })
    }

    pub fn under(&self, tuning: Option<&Tuning>) -> NamedLimits {
        NamedLimits::of_group(&self.name, self.limits.under(tuning))
    }
}
