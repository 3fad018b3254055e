//! The rules that say what needs attention. The console, `status`, the metrics and the alerts all share them.

mod deadlines;

use std::time::Duration;

use anyhow::Result;

use super::{Service, failures, queues::Books};
use crate::{
    config::Timing,
    engine::cases::{AnyCase, COLUMNS},
    ingest,
    model::{Severity::*, *},
    store::{Tx, sql},
    visa,
};

pub(super) const CERTIFICATE_NOTICE: Duration = DAY.saturating_mul(30);
/// A failed ingestion that nobody retries is shown for this long.
const FAILED_INGESTION_SHOWN: Duration = DAY.saturating_mul(3);

/// The items found so far.
struct Findings {
    now: Time,
    items: Vec<Attention>,
}

impl Findings {
    fn add(
        &mut self,
        (severity, rule): (Severity, Rule),
        subject: impl ToString,
        message: String,
        remedy: impl Into<String>,
        target: Target,
    ) {
        self.items.push(Attention {
            severity,
            rule,
            subject: subject.to_string(),
            message,
            remedy: remedy.into(),
            target,
        });
    }

    fn ago(&self, time: Time) -> String {
        span(self.now.since(time))
    }

    fn stopped(&mut self, rule: Rule, switch: &Switch, stop: Option<&Stop>, target: Target) {
        if let Some(stop) = stop {
            let message = format!("{switch} has been stopped for {} ({})", self.ago(stop.at), stop.signature());
            self.add(
                (Warning, rule),
                switch.name(),
                message,
                format!("batchq {} reactivate {}", switch.noun(), switch.name()),
                target,
            );
        }
    }

    /// A deadline is a whole day, in UTC.
    fn due(&self, deadline: Time) -> String {
        match (deadline.0 - self.now.0).div_euclid(DAY.as_millis() as i64) + 1 {
            0 => "is today".into(),
            days @ 1.. => format!("is in {}", counted(days, "day")),
            days => format!("passed {} ago", counted(-days, "day")),
        }
    }
}

impl Service {
    pub async fn health(&self) -> Result<Health> {
        let mut tx = self.db.read().await?;
        let mut found = Findings { now: tx.read_clock().await?, items: Vec::new() };
        let books = Books::read(&mut tx).await?;
        failed_records(&mut tx, &books, &mut found).await?;
        self.queue_rules(&mut tx, &books, &mut found).await?;
        self.schedule_rules(&mut tx, &mut found).await?;
        self.case_rules(&mut tx, &books, &mut found).await?;
        self.visa_rules(&mut tx, &mut found).await?;
        self.dispute_rules(&mut tx, &mut found).await?;
        for node in books.nodes.iter().filter(|node| !node.alive) {
            let message =
                format!("node {} is dead: its last heartbeat was {} ago", node.name, found.ago(node.heartbeat_at));
            found.add((Warning, Rule::DeadNode), &node.name, message, "start batchq on that host again", Target::Nodes);
        }
        found.items.sort_by_key(|item| (item.severity, item.rule));
        Ok(Health { now: found.now, attention: found.items, nodes: books.nodes })
    }

    async fn queue_rules(&self, tx: &mut Tx, books: &Books, found: &mut Findings) -> Result<()> {
        for queue in self.queues_from(tx, books).await? {
            let (name, target) = (&queue.name, || Target::Queue(queue.name.clone()));
            found.stopped(Rule::QueueStopped, &Switch::Queue(name.clone()), queue.stopped.as_ref(), target());
            let own = || books.tallies.iter().filter(|tally| tally.queue == *name && tally.present > 0);
            let held_back = |lane: i64| {
                *name == QueueName::jobs() && books.stops.of(CaseId { kind: CaseKind::Job, number: lane }).is_some()
            };
            if queue.status == Activity::Unserved
                && own().any(|tally| matches!(tally.state, State::Ready | State::Running) && !held_back(tally.lane))
            {
                let message = format!(
                    "no running node serves {name}, which has {}",
                    counted(queue.waiting + queue.running, "waiting record")
                );
                found.add((Warning, Rule::UnservedBacklog), name, message, "start a node: batchq serve", target());
            }
            if queue.status == Activity::Paused {
                let message = format!(
                    "{name} is paused by its breaker after a run of failures, with {}",
                    counted(queue.waiting, "waiting record")
                );
                found.add(
                    (Warning, Rule::BreakerOpen),
                    name,
                    message,
                    "mend what its handler calls; it resumes by itself",
                    target(),
                );
            }
            if queue.held > 0 {
                let message = format!("{name} has {}", counted(queue.held, "held record"));
                found.add(
                    (Warning, Rule::HeldRecords),
                    name,
                    message,
                    format!("batchq record retry --queue {name} --status Held"),
                    target(),
                );
            }
        }
        for listener in ingest::listeners(tx, &self.config).await? {
            let target = || Target::Listener(listener.name.clone());
            found.stopped(
                Rule::ListenerStopped,
                &Switch::Listener(listener.name.clone()),
                listener.stopped.as_ref(),
                target(),
            );
            if let Some(error) = &listener.error {
                let message = format!("listener {}: {error}", listener.name);
                found.add(
                    (Warning, Rule::ListenerFailing),
                    &listener.name,
                    message,
                    "mend the folder or the file; it looks again by itself",
                    target(),
                );
            }
        }
        Ok(())
    }

    async fn schedule_rules(&self, tx: &mut Tx, found: &mut Findings) -> Result<()> {
        let (now, timings) = (found.now, self.timings());
        let (mut overdue, mut caught_up) = (Vec::new(), Vec::new());
        for schedule in self.schedules(tx).await? {
            let name = schedule.name;
            found.stopped(
                Rule::ScheduleStopped,
                &Switch::Schedule(name.clone()),
                schedule.stopped.as_ref(),
                Target::Schedule(name.clone()),
            );
            let grace = match timings.get(&name) {
                Some(Timing::Every(period) | Timing::After(period)) => *period,
                _ => Duration::MAX,
            };
            let grace = grace.clamp(Duration::from_secs(2), Duration::from_secs(300));
            match (schedule.next_run.filter(|next| *next + grace < now), schedule.last_run) {
                (Some(slot), _) => {
                    overdue.push((name, format!("missed its slot {} ago and has not run since", found.ago(slot))))
                }
                (_, Some(run)) if run.missed > 0 && now.since(run.fired_at) < DAY => {
                    caught_up.push((
                        name,
                        format!(
                            "missed {}, and caught up {} ago",
                            counted(run.missed, "slot"),
                            found.ago(run.fired_at)
                        ),
                    ));
                }
                _ => {}
            }
        }
        for (subject, list, remedy) in [
            ("overdue", overdue, "start a node, or see why its last run has not ended"),
            ("caught up", caught_up, "see why it did not run on time"),
        ] {
            if let Some((name, what)) = list.first() {
                let message = format!("schedule {name} {what}{}", and_others(list.len()));
                found.add((Warning, Rule::MissedSlot), subject, message, remedy, Target::Schedule(name.clone()));
            }
        }
        Ok(())
    }

    async fn case_rules(&self, tx: &mut Tx, books: &Books, found: &mut Findings) -> Result<()> {
        let stranded = visa::case::stranded(tx).await?;
        for (case, page, count) in &stranded {
            let message =
                format!("{case}: page {page} was not marked as read, which holds back {}", counted(*count, "record"));
            found.add(
                (Warning, Rule::StrandedRecords),
                case,
                message,
                format!("batchq case retry {case}"),
                Target::Case(*case),
            );
        }
        let mut failed = visa::case::failed_reads(tx, &self.config).await?;
        failed.retain(|case| stranded.iter().all(|stranded| stranded.0 != case.id));
        let ingestions = format!(
            "SELECT {COLUMNS} FROM bq_cases WHERE status = 'Resolved-Failed' AND kind = 'ingest' AND resolved_at > $1 ORDER BY position DESC"
        );
        failed.extend(tx.all(sql!(ingestions, found.now - FAILED_INGESTION_SHOWN)).await?);
        // One outage fails every queue type alike, and is one item.
        for alike in failed.chunk_by(|a, b| a.id.kind == CaseKind::Visa && a.error == b.error) {
            let AnyCase { id, name, error, .. } = &alike[0];
            let message =
                format!("{id} ({name}) failed{}: {}", and_others(alike.len()), error.as_deref().unwrap_or_default());
            let subject = if id.kind == CaseKind::Visa {
                name.split('/').next().unwrap_or(name).to_owned()
            } else {
                id.to_string()
            };
            found.add(
                (Warning, Rule::CaseFailed),
                subject,
                message,
                format!("mend the cause, then: batchq case retry {id}"),
                Target::Case(*id),
            );
        }
        let stuck = format!(
            "SELECT {COLUMNS} FROM bq_cases WHERE status = 'Open-Active' AND kind = 'job' AND error IS NOT NULL"
        );
        for AnyCase { id, name, error, .. } in tx.all(sql!(stuck)).await? {
            let message = format!("{id} ({name}) cannot go on: {}", error.unwrap_or_default());
            found.add(
                (Warning, Rule::CaseFailed),
                id,
                message,
                "mend the cause; it tries again by itself",
                Target::Case(id),
            );
        }
        let stopped = format!("SELECT {COLUMNS} FROM bq_cases WHERE status = 'Open-Stopped'");
        for case in tx.all::<AnyCase>(sql!(stopped)).await? {
            let stop = books.stops.of(case.id);
            let by = stop.map(|stop| format!(" ({})", stop.signature())).unwrap_or_default();
            let message = format!(
                "{} {} has been stopped for {}{by}",
                case.id,
                case.name,
                found.ago(stop.map_or(case.updated_at, |stop| stop.at))
            );
            found.add(
                (Warning, Rule::CaseStopped),
                case.id,
                message,
                format!("batchq case reactivate {}", case.id),
                Target::Case(case.id),
            );
        }
        Ok(())
    }
}

async fn failed_records(tx: &mut Tx, books: &Books, found: &mut Findings) -> Result<()> {
    let groups = failures::from_tallies(tx, &books.tallies).await?;
    let count = counted(groups.iter().map(|group| group.count).sum(), "failed record");
    let (causes, only) = match groups.as_slice() {
        [] => return Ok(()),
        [only] => (format!("with cause {}", only.cause), Some(only.cause.clone())),
        _ => (format!("in {} causes", groups.len()), None),
    };
    let deadline = groups.iter().filter_map(|group| group.nearest_deadline).min();
    let deadline =
        deadline.map(|deadline| format!("; the nearest dispute deadline {}", found.due(deadline))).unwrap_or_default();
    let subject = groups.iter().map(|group| group.cause.as_str()).collect::<Vec<_>>().join(",");
    let remedy = "batchq failures, then: batchq record retry --cause CAUSE";
    found.add(
        (Critical, Rule::FailedRecords),
        subject,
        format!("{count} {causes}{deadline}"),
        remedy,
        Target::Failures(only),
    );
    Ok(())
}

fn and_others(count: usize) -> String {
    if count > 1 { format!(", like {}", counted(count as i64 - 1, "other")) } else { String::new() }
}

pub(super) fn expires(expiry: Time, now: Time) -> String {
    let date = expiry.local(chrono_tz::UTC).format("%Y-%m-%d");
    if expiry <= now {
        format!("expired on {date}")
    } else {
        format!("expires in {}, on {date}", counted(expiry.since(now).as_secs() as i64 / 86_400, "day"))
    }
}
