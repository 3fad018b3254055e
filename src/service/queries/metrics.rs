//! The figures for Prometheus, in its text format. They describe the whole database, so every node gives the same.

use std::{fmt::Display, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    engine::{cluster::nodes, counters::times::Times, records::failures},
    model::{Activity, Listener, Measure, Queue, ScheduleName, Severity, Switch},
    service::Service,
    visa::{self, VisaEndpoint},
};

#[derive(Default)]
struct MetricsText(String);

impl MetricsText {
    fn family<L: Display>(&mut self, name: &str, help: &str, label: &str, samples: impl IntoIterator<Item = (L, i64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP batchq_{name} {help}\n# TYPE batchq_{name} {kind}\n");
        for (value, number) in samples {
            self.0 += &format!("batchq_{name}{{{}}} {number}\n", labelled(label, value));
        }
    }

    fn histograms(&mut self, name: &str, help: &str, times: &Times, measure: Measure) {
        self.0 += &format!("# HELP batchq_{name} {help}\n# TYPE batchq_{name} histogram\n");
        for ((queue, _), histogram) in times.0.iter().filter(|((_, own), _)| *own == measure) {
            let label = match queue.schedule().filter(|_| measure == Measure::Run) {
                Some(schedule) => labelled("schedule", schedule),
                None => labelled("queue", queue),
            };
            let count = histogram.count();
            for bound in BOUNDS_MILLIS.map(Duration::from_millis) {
                let within = histogram.count_up_to(bound);
                self.0 += &format!("batchq_{name}_bucket{{{label},le=\"{}\"}} {within}\n", bound.as_secs_f64());
            }
            self.0 += &format!("batchq_{name}_bucket{{{label},le=\"+Inf\"}} {count}\n");
            self.0 += &format!("batchq_{name}_sum{{{label}}} {}\n", histogram.sum().as_secs_f64());
            self.0 += &format!("batchq_{name}_count{{{label}}} {count}\n");
        }
    }
}

/// Each is a bound of the stored histograms too, so the counts are exact.
const BOUNDS_MILLIS: [u64; 15] =
    [1, 5, 25, 100, 250, 1000, 2500, 10_000, 30_000, 60_000, 300_000, 1_000_000, 3_000_000, 10_000_000, 30_000_000];

fn labelled(label: &str, value: impl Display) -> String {
    let value = value.to_string().replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    format!("{label}=\"{value}\"")
}

impl Service {
    pub async fn metrics(&self) -> Result<String> {
        let health = self.health().await?;
        let mut tx = self.db.read().await?;
        let queues = self.queues(&mut tx).await?;
        let failures = failures::groups(&mut tx).await?;
        let reads = visa::case::last_reads(&mut tx).await?;
        let mut page = MetricsText::default();
        let mut per_queue = |name, help, value: &dyn Fn(&Queue) -> i64| {
            page.family(name, help, "queue", queues.iter().map(|queue| (&queue.name, value(queue))))
        };
        per_queue("queue_backlog", "Records that wait.", &|queue| queue.waiting);
        per_queue("queue_running", "Records that a worker has.", &|queue| queue.running);
        let is_stopped = |queue: &Queue| queue.stopped.is_some().into();
        per_queue("queue_stopped", "1 while an operator has stopped the queue.", &is_stopped);
        per_queue("queue_completed_total", "Records completed.", &|queue| queue.completed);
        let age = |queue: &Queue| queue.oldest.map_or(0, |oldest| health.now.since(oldest).as_secs() as i64);
        per_queue("queue_oldest_age_seconds", "Age of the oldest waiting record.", &age);
        let times = Times::ever(&mut tx).await?;
        page.histograms(
            "queue_waiting_seconds",
            "From when a record was due until it was taken.",
            &times,
            Measure::Waiting,
        );
        page.histograms("queue_running_seconds", "A record's time in its handler.", &times, Measure::Running);
        page.histograms("schedule_run_seconds", "From a schedule's firing until its work ended.", &times, Measure::Run);
        let causes = failures.iter().map(|group| (&group.cause, group.count));
        page.family("failed_records", "Records that have failed for good.", "cause", causes);
        let listeners = self.listeners(&mut tx).await?;
        let mut per_listener = |name, help, value: &dyn Fn(&Listener) -> i64| {
            page.family(name, help, "listener", listeners.iter().map(|listener| (&listener.name, value(listener))))
        };
        let is_up = |listener: &Listener| {
            let is_run = health.nodes.iter().any(|node| node.runs(&Switch::Listener(listener.name.clone())));
            (is_run && listener.status == Activity::Active && listener.error.is_none()).into()
        };
        let help = "1 while a node runs it, and it is neither stopped, in off hours nor failing.";
        per_listener("listener_up", help, &is_up);
        per_listener("listener_received_total", "Records queued, or cases opened.", &|listener| listener.received);
        per_listener("listener_refused_total", "Requests turned away.", &|listener| listener.refused);
        let last_at = |listener: &Listener| listener.last_at.map_or(0, |at| at.0 / 1000);
        let help = "When something last came; 0 if nothing has.";
        per_listener("listener_last_delivery_timestamp_seconds", help, &last_at);
        let help = "When a queue type was last read to its end; 0 if it never was.";
        let read_at = |name: &ScheduleName| reads.iter().find(|read| read.0 == *name).map_or(0, |read| read.1.0 / 1000);
        let schedules: Vec<_> =
            VisaEndpoint::all(&self.config).flat_map(|connection| Vec::from_iter(connection.schedules())).collect();
        let last_reads = schedules.iter().map(|name| (name, read_at(name)));
        page.family("visa_last_read_timestamp_seconds", help, "schedule", last_reads);
        let nodes = |alive| health.nodes.iter().filter(|node| node.alive == alive).count() as i64;
        let states = [("alive", nodes(true)), ("dead", nodes(false))];
        page.family("nodes", "Nodes, by the state of their heartbeat.", "state", states);
        let items = |severity| health.attention.iter().filter(|item| item.severity == severity).count() as i64;
        let severities = [Severity::Critical, Severity::Warning].map(|severity| (severity, items(severity)));
        page.family("attention_items", "Items that need attention.", "severity", severities);
        Ok(page.0)
    }

    /// Fails unless the database answers and has a recent heartbeat of the node.
    pub async fn is_alive(&self, node: &str) -> Result<()> {
        let nodes = nodes::list(&mut self.db.read().await?).await?;
        ensure!(nodes.iter().any(|listed| listed.alive && listed.name == node), "this node's heartbeat has lapsed");
        Ok(())
    }
}
