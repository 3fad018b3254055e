//! The state of each queue and listener.

use std::collections::BTreeMap;

use anyhow::Result;
use humantime::format_duration;

use crate::{
    engine::{
        Policy,
        cluster::{nodes, stops::Stops},
        counters::tallies::{self, Tally, Throughput},
        records,
        workers::throttle,
    },
    model::{Activity, Listener, Node, Queue, QueueName, QueueSettings, State, Switch},
    service::Service,
    store::Tx,
};

/// The rate is taken over this many spans of throughput.
const RATE_SPANS: usize = 3;

/// What both the queues' view and the attention rules start from.
pub(in crate::service) struct QueueSnapshot {
    pub tallies: Vec<Tally>,
    pub nodes: Vec<Node>,
    pub stops: Stops,
}

impl QueueSnapshot {
    pub async fn read(tx: &mut Tx) -> Result<Self> {
        Ok(Self { tallies: tallies::all(tx).await?, nodes: nodes::list(tx).await?, stops: Stops::read(tx).await? })
    }
}

impl Service {
    pub fn runs_queue(&self, name: &QueueName) -> bool {
        self.work.queues.iter().any(|spec| spec.name == *name)
    }

    pub async fn listeners(&self, tx: &mut Tx) -> Result<Vec<Listener>> {
        let stops = Stops::read(tx).await?;
        let nodes = nodes::list(tx).await?;
        let mut listeners = Vec::new();
        for intake in &self.intakes {
            listeners.push(intake.view(tx, &stops, &nodes).await?);
        }
        Ok(listeners)
    }

    pub async fn queues(&self, tx: &mut Tx) -> Result<Vec<Queue>> {
        let books = QueueSnapshot::read(tx).await?;
        self.queues_from(tx, &books).await
    }

    pub(in crate::service) async fn queues_from(&self, tx: &mut Tx, books: &QueueSnapshot) -> Result<Vec<Queue>> {
        let configured =
            self.work.queues.iter().filter_map(|spec| Some((&spec.name, (spec.policy.as_ref()?, spec.threads))));
        let configured = BTreeMap::from_iter(configured);
        let now = tx.now();
        let throughput = Throughput::read(tx).await?;
        let breakers = throttle::open_breakers(tx).await?;
        let pauses = throttle::pauses(tx).await?;
        let oldest = records::oldest_waiting(tx, &books.tallies).await?;
        let in_use = books.tallies.iter().filter(|tally| tally.present > 0).map(|tally| &tally.queue);
        let mut names: Vec<_> = configured.keys().copied().chain(in_use).filter(|name| !name.is_steps()).collect();
        names.sort_by_key(|name| (!name.as_str().starts_with("visa-"), *name));
        names.dedup();
        let view = |name: &QueueName| {
            let own = || books.tallies.iter().filter(|tally| tally.queue == *name);
            let count =
                |is: fn(State) -> bool| own().filter(|tally| is(tally.state)).map(|tally| tally.present).sum::<i64>();
            let policy = configured.get(name).map(|(policy, _)| policy);
            let stopped = books.stops.of(&Switch::Queue(name.clone())).cloned();
            let probe = breakers
                .iter()
                .find(|(queue, _)| queue == name && policy.is_some_and(|policy| policy.breaker.is_some()));
            let asked = pauses.iter().filter(|pause| pause.queue == *name).map(|pause| pause.until);
            let paused = asked.chain(probe.map(|(_, at)| *at)).max();
            let nodes = books.nodes.iter().filter(|node| node.serves(name)).count() as i64;
            let (status, resumes_at) = match (policy.and_then(|policy| policy.off_until(now)), paused) {
                _ if stopped.is_some() => (Activity::Stopped, None),
                (Some(end), _) => (Activity::OffHours, Some(end)),
                (_, Some(until)) => (Activity::Paused, Some(until)),
                _ if nodes == 0 => (Activity::Unserved, None),
                _ => (Activity::Active, None),
            };
            let completed = own().filter(|tally| tally.state == State::Completed);
            let waiting = count(State::is_waiting);
            let rate = throughput.rate(name, None, RATE_SPANS);
            Queue {
                name: name.clone(),
                running: count(|state| state == State::Running),
                held: count(|state| matches!(state, State::Held | State::Shelved)),
                failed: count(|state| state == State::Failed),
                completed: completed.map(|tally| tally.present + tally.pruned).sum(),
                oldest: oldest.iter().filter(|(queue, _)| queue == name).filter_map(|(_, time)| *time).min(),
                recent: throughput.spans(name, None),
                rate: (rate * 10.0).round() / 10.0,
                seconds_to_drain: (status == Activity::Active && waiting > 0 && rate > 0.0)
                    .then(|| (waiting as f64 / rate).ceil() as i64),
                settings: configured.get(name).map(|(policy, threads)| settings(policy, *threads)),
                status,
                stopped,
                resumes_at,
                waiting,
                nodes,
            }
        };
        Ok(names.into_iter().map(view).collect())
    }
}

fn settings(policy: &Policy, threads: usize) -> QueueSettings {
    QueueSettings {
        threads,
        max_attempts: policy.max_attempts,
        retry_delay: format_duration(policy.retry_delay).to_string(),
        timeout: format_duration(policy.timeout).to_string(),
        off_hours: policy.off_hours.map(|(hours, _)| hours),
        rate: policy.rate,
    }
}
