//! The limits of queues and access groups as they are in force, and whom they hold back.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::{
    engine::{
        cluster::tunings::Tunings,
        counters::tallies,
        limits::{CALLS, GroupLimits, NamedLimits, Usage},
    },
    model::{GroupUse, Limits, QueueName, State},
    service::Service,
    store::Tx,
};

/// For each queue that a limit is holding back, the words that complete "waiting".
type LimitWaits = BTreeMap<QueueName, String>;

impl Service {
    fn group_limits(&self, tunings: &Tunings) -> Vec<NamedLimits> {
        let groups = self.config.access_groups.keys().filter_map(|name| GroupLimits::of(&self.config, name));
        groups.map(|group| group.under(tunings.of_group(&group.name))).collect()
    }

    /// See [`AccessGroups::apply_limits`](crate::outside::AccessGroups::apply_limits).
    pub fn apply_limits(&self) {
        self.groups.apply_limits();
    }

    pub async fn group_uses(&self, tx: &mut Tx) -> Result<Vec<GroupUse>> {
        let tunings = Tunings::read(tx).await?;
        let all = self.group_limits(&tunings);
        let usages = Usage::read(tx, &all).await?;
        let now = tx.now();
        // A queue asks before it knows whether it has any work.
        let ready = tallies::in_state(tx, State::Ready).await?;
        let has_work = |asker: &str| asker == CALLS || ready.iter().any(|tally| tally.queue.as_str() == asker);
        let view = |((name, of), usage): ((&String, NamedLimits), Usage)| {
            let tuning = tunings.of_group(name).cloned();
            let refused = usage.refusals(now).filter(|(asker, kind)| has_work(asker) && of.waited_for(*kind).is_some());
            let mut waiting = Vec::from_iter(refused.map(|(asker, _)| asker.to_owned()));
            waiting.sort();
            waiting.dedup();
            GroupUse {
                name: name.clone(),
                limits: of.limits,
                running: of.limits.max_running.map(|_| usage.held()),
                waiting,
                tuned_until: tuning.as_ref().map(|tuning| tuning.until),
                tuning,
            }
        };
        Ok(self.config.access_groups.keys().zip(all).zip(usages).map(view).collect())
    }

    /// What else than its threads and its own rate keeps a queue from going faster.
    pub(in crate::service) fn limits_beside_rate(&self, queue: &QueueName, tunings: &Tunings) -> Limits {
        let mut specs = self.work.queues.iter().filter(|spec| spec.name == *queue);
        let Some(policy) = specs.find_map(|spec| spec.policy.clone()) else { return Limits::NONE };
        let policy = policy.under(tunings, queue);
        let group = policy.group.map(|group| group.limits).unwrap_or_default();
        Limits { max_running: policy.max_running.into_iter().chain(group.max_running).min(), ..group }
    }

    pub(in crate::service) async fn limit_waits(&self, tx: &mut Tx, tunings: &Tunings) -> Result<LimitWaits> {
        let mut all = self.group_limits(tunings);
        for spec in &self.work.queues {
            let limits = spec.policy.as_ref().map(|policy| policy.limits().under(tunings.of(&spec.name, 0)));
            all.extend(limits.map(|limits| NamedLimits::of_lane(&spec.name, 0, limits)));
        }
        all.retain(|of| of.limits != Limits::NONE);
        let mut waits = LimitWaits::new();
        for (of, usage) in all.iter().zip(Usage::read(tx, &all).await?) {
            waits.extend(
                usage.refusals(tx.now()).filter_map(|(asker, kind)| Some((asker.into(), of.waited_for(kind)?))),
            );
        }
        Ok(waits)
    }
}
