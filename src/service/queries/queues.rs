//! The state of each queue and listener.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use humantime::format_duration;

use crate::{
    engine::{
        Policy,
        cases::AnyCase,
        cluster::{nodes, stops::Stops, tunings::Tunings},
        counters::{
            tallies::{self, Tally},
            throughput::Throughput,
            times::Times,
        },
        records,
        workers::breaker,
    },
    model::*,
    service::Service,
    store::Tx,
};

/// The rate is taken over this many spans of throughput.
const RATE_SPANS: usize = 3;
const SLOW: Duration = Duration::from_secs(2);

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
        let mut queues = self.queues_from(tx, &books).await?;
        self.add_forecasts(tx, &mut queues).await?;
        Ok(queues)
    }

    /// Fills in the queues' times, and when each should be through the records that are due.
    pub(in crate::service) async fn add_forecasts(&self, tx: &mut Tx, queues: &mut [Queue]) -> Result<()> {
        let now = tx.now();
        let times = Times::lately(tx).await?;
        for queue in queues {
            let running = times.of(&queue.name, Measure::Running);
            queue.waiting_time = times.of(&queue.name, Measure::Waiting).and_then(Histogram::summary);
            queue.running_time = running.and_then(Histogram::summary);
            queue.speed.each = running.and_then(Histogram::mean);
            // A few seconds show no rate where one record takes as long.
            if let Some(each) = queue.speed.each.filter(|each| *each >= SLOW && queue.running > 0) {
                queue.speed.lately = queue.running as f64 / each.as_secs_f64();
            }
            queue.drains_at = if queue.name == QueueName::jobs() {
                // Its records are only the next few of each job's.
                let jobs = self.jobs_with(tx, CaseStatus::Active).await?;
                jobs.iter().filter_map(|case| case.job()?.forecast).max()
            } else {
                let spec = self.work.queues.iter().find(|spec| spec.name == queue.name);
                let policy = spec.and_then(|spec| spec.policy.as_ref()).filter(|_| !queue.name.is_schedule());
                // Nothing says when a record that hangs will end, but its time-out.
                let timed_out =
                    queue.hangs_since(now).zip(policy).map(|(since, policy)| now.max(since + policy.timeout));
                let after = |work| policy?.finish(timed_out.unwrap_or(now), work);
                queue.speed.rate().and_then(|rate| queue.speed.finish(queue.due, rate, after)).or(timed_out)
            };
            queue.drains_at.take_if(|_| !matches!(queue.status, Activity::Active | Activity::OffHours));
            let left = queue.drains_at.filter(|_| queue.waiting > 0).map(|at| at.since(now));
            queue.seconds_to_drain = left.map(|left| left.as_secs_f64().ceil() as i64);
        }
        Ok(())
    }

    pub(in crate::service) async fn jobs_with(&self, tx: &mut Tx, status: CaseStatus) -> Result<Vec<Case>> {
        let cases = AnyCase::with_status(tx, CaseKind::Job, status).await?;
        self.case_types.of(CaseKind::Job)?.views(tx, cases, false).await
    }

    /// Without their times and forecasts.
    pub(in crate::service) async fn queues_from(&self, tx: &mut Tx, books: &QueueSnapshot) -> Result<Vec<Queue>> {
        let configured =
            self.work.queues.iter().filter_map(|spec| Some((&spec.name, (spec.policy.as_ref()?, spec.threads))));
        let configured = BTreeMap::from_iter(configured);
        let now = tx.now();
        let throughput = Throughput::read(tx).await?;
        let breakers = breaker::open_breakers(tx).await?;
        let pauses = breaker::pauses(tx).await?;
        let firsts = records::firsts(tx, &books.tallies).await?;
        let tunings = Tunings::read(tx).await?;
        let waits = self.limit_waits(tx, &tunings).await?;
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
            let firsts = || firsts.iter().filter(|(queue, ..)| queue == name);
            let tuning = tunings.of(name, 0);
            let settings = configured.get(name).map(|(policy, threads)| settings(policy, *threads, tuning));
            let over_all_nodes = |threads: usize| threads * nodes.max(1) as usize;
            let own =
                |(policy, threads): &(&Policy, usize)| Pacing { threads: over_all_nodes(*threads), limit: policy.rate };
            let Pacing { threads, limit } = Pacing {
                threads: over_all_nodes(settings.as_ref().map_or(0, |settings| settings.threads)),
                limit: settings.as_ref().and_then(|settings| settings.rate),
            }
            .within(self.limits_beside_rate(name, &tunings));
            let speed = Speed {
                lately: throughput.pace(name, None, RATE_SPANS, tuning.map(|tuning| tuning.since)),
                each: None,
                threads,
                limit,
                then: tuning.map(|tuning| tuning.until).zip(configured.get(name).map(own)),
            };
            // What is blocked or parked moves only while something ahead of it does.
            let is_moving = count(|state| matches!(state, State::Ready | State::Running)) > 0 || rate > 0.0;
            Queue {
                name: name.clone(),
                running: count(|state| state == State::Running),
                held: count(|state| matches!(state, State::Held | State::Shelved)),
                failed: count(|state| state == State::Failed),
                completed: completed.map(|tally| tally.present + tally.pruned).sum(),
                oldest: firsts().filter(|(_, state, ..)| state.is_waiting()).map(|(_, _, queued, _)| *queued).min(),
                running_since: firsts()
                    .filter(|(_, state, ..)| *state == State::Running)
                    .map(|(.., taken)| *taken)
                    .min(),
                recent: throughput.spans(name, None),
                rate: (rate * 10.0).round() / 10.0,
                due: if is_moving {
                    count(|state| state.is_unfinished() && !matches!(state, State::Held | State::Delayed))
                } else {
                    0
                },
                speed,
                seconds_to_drain: None,
                drains_at: None,
                waiting_time: None,
                running_time: None,
                waits: waits.get(name).filter(|_| count(|state| state == State::Ready) > 0).cloned(),
                tuned_until: tuning.map(|tuning| tuning.until),
                tuning: tuning.cloned(),
                settings,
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

fn settings(policy: &Policy, threads: usize, tuning: Option<&Tuning>) -> QueueSettings {
    let Limits { rate, max_running } = policy.limits().under(tuning);
    QueueSettings {
        threads: tuning.and_then(|tuning| tuning.threads).unwrap_or(threads),
        max_attempts: policy.max_attempts,
        retry_delay: format_duration(policy.retry_delay).to_string(),
        timeout: format_duration(policy.timeout).to_string(),
        off_hours: policy.off_hours.map(|(hours, _)| hours),
        rate,
        max_running,
    }
}
