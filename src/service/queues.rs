//! The state of each queue.

use std::collections::BTreeMap;

use anyhow::Result;
use humantime::format_duration;

use super::Service;
use crate::{
    engine::{
        Policy, nodes,
        stops::Stops,
        tallies::{self, Tally, Throughput},
        throttle,
    },
    handlers, ingest, jobs,
    model::{Activity, Node, Queue, QueueName, QueueSettings, State, Switch, Time},
    store::{Tx, rows, sql},
    visa::Connection,
};

/// The rate is taken over this many spans of throughput.
const RATE_SPANS: usize = 3;

/// What both the queues' view and the attention rules start from.
pub(super) struct Books {
    pub tallies: Vec<Tally>,
    pub nodes: Vec<Node>,
    pub stops: Stops,
}

impl Books {
    pub async fn read(tx: &mut Tx) -> Result<Self> {
        Ok(Self { tallies: tallies::all(tx).await?, nodes: nodes::list(tx).await?, stops: Stops::read(tx).await? })
    }
}

impl Service {
    /// The policy and threads of every queue that the configuration gives rise to.
    pub(super) fn configured_queues(&self) -> BTreeMap<QueueName, (Policy, usize)> {
        let config = &self.config;
        let names = config.queues.keys().cloned().chain(config.schedules.keys().map(QueueName::of_schedule));
        let users = names.filter_map(|name| Some((name.clone(), handlers::policy(config, &name)?)));
        let visa = Connection::all(config).map(|connection| (connection.queue(), connection.policy()));
        let jobs = (!config.jobs.is_empty()).then(|| (QueueName::jobs(), jobs::policy(config)));
        let mail = config.smtp.as_ref().map(|_| {
            let queue = config.queue(&QueueName::mail());
            (QueueName::mail(), (ingest::MAIL_POLICY.with(&queue, config.timezone), queue.threads.unwrap_or(1)))
        });
        users.chain(visa).chain(jobs).chain(mail).collect()
    }

    pub(super) async fn queues(&self, tx: &mut Tx) -> Result<Vec<Queue>> {
        let books = Books::read(tx).await?;
        self.queues_from(tx, &books).await
    }

    pub(super) async fn queues_from(&self, tx: &mut Tx, books: &Books) -> Result<Vec<Queue>> {
        let (now, configured) = (tx.now(), self.configured_queues());
        let (throughput, breakers) = (Throughput::read(tx).await?, throttle::open_breakers(tx).await?);
        let oldest = oldest_waiting(tx, &books.tallies).await?;
        let in_use = books.tallies.iter().filter(|tally| tally.present > 0).map(|tally| &tally.queue);
        let mut names: Vec<_> = configured.keys().chain(in_use).filter(|name| !name.is_steps()).collect();
        names.sort_by_key(|name| (!name.as_str().starts_with("visa-"), *name));
        names.dedup();
        let view = |name: &QueueName| {
            let own = || books.tallies.iter().filter(|tally| tally.queue == *name);
            let count =
                |is: fn(State) -> bool| own().filter(|tally| is(tally.state)).map(|tally| tally.present).sum::<i64>();
            let policy = configured.get(name).map(|(policy, _)| policy);
            let stopped = books.stops.of(&Switch::Queue(name.clone())).cloned();
            let paused = breakers
                .iter()
                .find(|(queue, _)| queue == name && policy.is_some_and(|policy| policy.breaker.is_some()));
            let nodes = books.nodes.iter().filter(|node| node.alive && node.queues.contains(name)).count() as i64;
            let (status, resumes_at) = match (policy.and_then(|policy| policy.off_until(now)), paused) {
                _ if stopped.is_some() => (Activity::Stopped, None),
                (Some(end), _) => (Activity::OffHours, Some(end)),
                (_, Some((_, probe))) => (Activity::Paused, Some(*probe)),
                _ if nodes == 0 => (Activity::Unserved, None),
                _ => (Activity::Active, None),
            };
            let (waiting, rate) = (count(State::is_waiting), throughput.rate(name, None, RATE_SPANS));
            Queue {
                name: name.clone(),
                running: count(|state| state == State::Running),
                held: count(|state| matches!(state, State::Held | State::Shelved)),
                failed: count(|state| state == State::Failed),
                completed: own()
                    .filter(|tally| tally.state == State::Completed)
                    .map(|tally| tally.present + tally.pruned)
                    .sum(),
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

/// When the first record of each waiting group was queued.
async fn oldest_waiting(tx: &mut Tx, tallies: &[Tally]) -> Result<Vec<(QueueName, Option<Time>)>> {
    let waiting = tallies.iter().filter(|tally| tally.state.is_waiting() && tally.present > 0);
    let select = "SELECT v.queue, (SELECT created_at FROM bq_records WHERE id = (SELECT t.id FROM bq_tickets t
                  WHERE t.queue = v.queue AND t.state = v.state AND t.lane BETWEEN v.lane AND v.lane ORDER BY t.lane, t.id LIMIT 1)) FROM @rows";
    Ok(tx
        .all(sql!(select).with(rows!(waiting, |tally| { queue: tally.queue, state: tally.state, lane: tally.lane })))
        .await?)
}

fn settings(policy: &Policy, threads: usize) -> QueueSettings {
    QueueSettings {
        threads,
        max_attempts: policy.max_attempts,
        retry_delay: format_duration(policy.retry_delay).to_string(),
        timeout: Some(format_duration(policy.timeout).to_string()),
        off_hours: policy.off_hours.map(|(hours, _)| hours),
        rate: policy.rate,
    }
}
