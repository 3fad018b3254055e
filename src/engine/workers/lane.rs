//! How a queue is worked. Most queues are one lane; a queue may also have a lane for each case.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::Semaphore;

use crate::{
    config::{AfterFailure, Breaker, Config, QueueConfig},
    engine::{
        Apis, Handler,
        cluster::{stops::StopTarget, tunings::Tunings},
        limits::{GroupLimits, NamedLimits},
    },
    model::{Backoff, DAY, Limits, NodeId, OffHours, QueueName, Switch, Time, Zone},
    rules::Calendar,
};

#[derive(Clone, Debug)]
pub struct Policy {
    pub max_attempts: u32,
    pub retry_delay: Duration,
    pub retry_factor: f64,
    pub timeout: Duration,
    pub off_hours: Option<(OffHours, Zone)>,
    pub calendar: Option<(Arc<Calendar>, Zone)>,
    /// Records a second, over all nodes.
    pub rate: Option<f64>,
    /// Over all nodes, and all of the queue's lanes.
    pub max_running: Option<usize>,
    /// The access group whose limits a record counts against from its claim on.
    pub group: Option<GroupLimits>,
    pub breaker: Option<Breaker>,
    pub after_failure: AfterFailure,
}

impl Policy {
    pub const USERS: Self = Self {
        max_attempts: 3,
        retry_delay: Duration::from_secs(60),
        retry_factor: 2.0,
        timeout: Duration::from_secs(300),
        off_hours: None,
        calendar: None,
        rate: None,
        max_running: None,
        group: None,
        breaker: None,
        after_failure: AfterFailure::Continue,
    };

    /// A step takes as long as its case needs, and reports its own failures on the case.
    pub const STEPS: Self = Self::with_attempts(1, Duration::from_secs(365 * 24 * 3600));

    pub const fn with_attempts(max_attempts: u32, timeout: Duration) -> Self {
        let mut policy = Self::USERS;
        policy.max_attempts = max_attempts;
        policy.timeout = timeout;
        policy
    }

    /// These defaults, with whatever the configuration sets.
    pub fn with(self, config: &QueueConfig, all: &Config) -> Self {
        let zone = all.timezone;
        Self {
            max_attempts: config.max_attempts.unwrap_or(self.max_attempts),
            retry_delay: config.retry_delay.unwrap_or(self.retry_delay),
            retry_factor: config.retry_factor.unwrap_or(self.retry_factor),
            timeout: config.timeout.unwrap_or(self.timeout),
            off_hours: config.off_hours.map(|hours| (hours, zone)),
            calendar: all.calendar(config.calendar.as_ref()).map(|calendar| (calendar.clone().into(), zone)),
            rate: config.rate,
            max_running: config.max_running,
            group: self.group,
            breaker: config.breaker,
            after_failure: config.after_failure(),
        }
    }

    pub(super) fn backoff(&self) -> Backoff {
        Backoff { first: self.retry_delay, factor: self.retry_factor, max: DAY }
    }

    pub(super) fn is_throttled(&self) -> bool {
        let is_shared = self.group.as_ref().is_some_and(|group| group.limits != Limits::NONE);
        self.limits() != Limits::NONE || is_shared || self.breaker.is_some()
    }

    /// Its own.
    pub fn limits(&self) -> Limits {
        Limits { rate: self.rate, max_running: self.max_running }
    }

    pub fn under(mut self, tunings: &Tunings, queue: &QueueName) -> Self {
        Limits { rate: self.rate, max_running: self.max_running } = self.limits().under(tunings.of(queue, 0));
        if let Some(group) = &mut self.group {
            group.limits = group.limits.under(tunings.of_group(&group.name));
        }
        self
    }

    /// When `work` would be done if it ran in the open hours alone.
    pub fn finish(&self, now: Time, work: Duration) -> Option<Time> {
        let by_hours = self.off_hours.map_or(Some(now + work), |(hours, zone)| hours.finish(now, work, zone))?;
        Some(self.calendar.as_ref().map_or(by_hours, |(calendar, zone)| calendar.after(now, work, *zone).max(by_hours)))
    }

    pub fn off_until(&self, now: Time) -> Option<Time> {
        let end = |time: &Time| {
            let closed = || self.calendar.as_ref().and_then(|(calendar, zone)| calendar.closed_until(*time, *zone));
            self.off_hours.and_then(|(hours, zone)| hours.end(*time, zone)).or_else(closed)
        };
        std::iter::successors(end(&now), end).take(20).last()
    }
}

#[derive(Clone)]
pub struct Lane {
    pub queue: QueueName,
    pub number: i64,
    pub policy: Policy,
    pub handler: Arc<dyn Handler>,
    /// Nothing is claimed while any of these is stopped.
    pub stops: Vec<StopTarget>,
}

impl Lane {
    /// The one lane of an ordinary queue.
    pub fn whole(queue: QueueName, policy: Policy, handler: Arc<dyn Handler>) -> Self {
        let stops = vec![(&Switch::Queue(queue.clone())).into()];
        Self { queue, number: 0, policy, handler, stops }
    }

    pub fn under(&self, tunings: &Tunings) -> Self {
        Self { policy: self.policy.clone().under(tunings, &self.queue), ..self.clone() }
    }

    /// Its name among a node's troubles.
    pub fn title(queue: &QueueName, number: i64) -> String {
        NamedLimits::of_lane(queue, number, Limits::NONE).name
    }

    /// Each lane has a rate of its own.
    pub(super) fn limits(&self) -> Vec<NamedLimits> {
        let Policy { rate, max_running, ref group, .. } = self.policy;
        let named = |lane, rate, max_running| NamedLimits::of_lane(&self.queue, lane, Limits { rate, max_running });
        let mut all = match self.number {
            0 => vec![named(0, rate, max_running)],
            lane => vec![named(lane, rate, None), named(0, None, max_running)],
        };
        all.extend(group.iter().map(|group| NamedLimits::of_group(&group.name, group.limits)));
        all
    }
}

#[async_trait]
pub trait Lanes: Send + Sync {
    /// The lanes that `node` should work now. It is asked before each round of claims.
    async fn lanes(&self, node: NodeId, tunings: &Tunings) -> Result<Vec<Lane>>;
}

#[async_trait]
impl Lanes for Lane {
    async fn lanes(&self, _: NodeId, tunings: &Tunings) -> Result<Vec<Lane>> {
        Ok(vec![self.under(tunings)])
    }
}

#[derive(Clone)]
pub struct QueueSpec {
    pub name: QueueName,
    /// As operators are shown it. `None` keeps a queue out of their lists while it has no records.
    pub policy: Option<Policy>,
    /// On each node that serves it.
    pub threads: usize,
    pub node_types: Vec<String>,
    pub lanes: Arc<dyn Lanes>,
    /// A limit that this queue's threads share with other queues'.
    pub permits: Option<Arc<Semaphore>>,
    pub apis: Option<Apis>,
}

impl QueueSpec {
    pub fn new(lane: Lane, threads: usize) -> Self {
        let name = lane.queue.clone();
        let policy = Some(lane.policy.clone()).filter(|_| !lane.queue.is_steps());
        Self { name, policy, threads, node_types: Vec::new(), lanes: Arc::new(lane), permits: None, apis: None }
    }

    /// A queue of one lane, with these defaults and whatever its section of the configuration sets.
    pub fn configured(name: QueueName, defaults: Policy, config: &Config, handler: Arc<dyn Handler>) -> Self {
        let settings = config.queue(&name);
        let lane = Lane::whole(name, defaults.with(&settings, config), handler);
        Self::new(lane, settings.threads.unwrap_or(1)).on(&settings.node_types)
    }

    /// The queue of the steps that move cases on.
    pub fn of_steps(name: QueueName, threads: usize, handler: Arc<dyn Handler>) -> Self {
        Self::new(Lane::whole(name, Policy::STEPS, handler), threads)
    }

    pub fn on(self, node_types: &[String]) -> Self {
        Self { node_types: node_types.into(), ..self }
    }
}
