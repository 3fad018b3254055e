//! Queues.

use std::{cmp::Reverse, time::Duration};

use super::{graphs::GraphsOf, record::records_of, *};
use crate::widgets::charts::sparkline;

pub const QUEUES: ShortList = ShortList {
    noun: "queues",
    fetch: |service| Box::pin(async move { items(service.queues(&mut service.db.read().await?).await?, Item::Queue) }),
};

/// The same, worst first.
pub const BACKLOG: ShortList = ShortList {
    noun: "backlog",
    fetch: |service| {
        Box::pin(async move {
            let mut queues = service.queues(&mut service.db.read().await?).await?;
            let now = service.db.now();
            queues.sort_by_key(|queue| {
                let is_halted = !matches!(queue.status, Activity::Active | Activity::OffHours) && queue.waiting > 0;
                // By its digits, so that like backlogs do not keep changing places.
                let size = |count: i64| count.checked_ilog10().map_or(0, |digits| digits + 1);
                Reverse((
                    is_halted,
                    size(queue.waiting),
                    queue.hangs_since(now).is_some(),
                    size(queue.failed),
                    queue.stopped.is_some(),
                ))
            });
            items(queues, Item::Queue)
        })
    },
};

impl RowKind for Queue {
    fn name(&self) -> String {
        self.name.to_string()
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        // A queue that is not working says so where its chart would be, which keeps a narrow pane complete.
        let activity = match (self.status, self.hangs_since(clock.now)) {
            (Activity::Active, Some(since)) => toned(Tone::Warning, format_args!("runs {}", clock.age(since))),
            (Activity::Active, None) => sparkline(&self.recent, 10),
            (other, _) => status(other),
        };
        vec![
            column("Queue").text(&self.name).clips_to(13),
            column("Waiting").count(self.waiting),
            age("Oldest", self.oldest, clock).spare(1),
            column("Rate/s").text(rate(self.rate)).printed(self.rate).by((self.rate * 1000.0) as i64).right().spare(2),
            column("Activity").line(activity).printed(self.status),
            column("Drains").maybe(drain(self)).by(self.seconds_to_drain).right().spare(4),
            column("Failed").trouble(self.failed).spare(3),
            column("Running").count(self.running).spare(5),
            column("Held").count(self.held).spare(7),
            column("Completed").count(self.completed).spare(6),
            column("Nodes").count(self.nodes).spare(8),
            took("Wait p95", self.waiting_time.map(Percentiles::p95)).spare(10),
            took("Run p95", self.running_time.map(Percentiles::p95)).spare(9),
            time("Tuned until", self.tuned_until, clock).spare(4),
            column("Stopped by").maybe(self.stopped.as_ref().map(Stop::signature)).print_only(),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let chart = sparkline(&self.recent, sheet.width.saturating_sub(16));
        sheet
            .remark(Tone::Stopped, stopped(self.stopped.as_ref(), clock))
            .remark(Tone::Busy, tuned(self.tuning.as_ref(), clock))
            .remark(Tone::Idle, self.waits.as_ref().map(|why| format!("Waiting: {why}")))
            .field_line("Status", Some(status(self.status)))
            .maybe("Resumes", self.resumes_at.map(|at| clock.full(at)))
            .field("Waiting", thousands(self.waiting))
            .maybe("Oldest", self.oldest.map(|at| clock.full(at)))
            .field("Rate", format_args!("{} a second", rate(self.rate)))
            .field_line("Lately", (!self.recent.is_empty()).then_some(chart))
            .maybe("Drains in", drain(self))
            .field("Running", format_args!("{} on {}", thousands(self.running), counted(self.nodes, "node")))
            .maybe("Running since", self.running_since.map(|at| clock.full(at)))
            .maybe("Waits", percentiles(self.waiting_time))
            .maybe("Runs", percentiles(self.running_time))
            .field("Failed", thousands(self.failed))
            .field("Held", thousands(self.held))
            .field("Completed", thousands(self.completed));
        let Some(settings) = &self.settings else {
            sheet.remark(Tone::Warning, Some("It has records, and is no longer in the configuration."));
            return;
        };
        sheet
            .heading("Settings")
            .field("Threads", format_args!("{} per node", settings.threads))
            .field("Attempts", settings.max_attempts)
            .field("Retry delay", &settings.retry_delay)
            .field("Time-out", &settings.timeout)
            .maybe("Off hours", settings.off_hours)
            .maybe("Max running", settings.max_running)
            .maybe("Rate limit", settings.rate.map(|limit| format!("{limit} a second")));
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        Some(records_of(self, RecordFilter { queue: Some(self.name.clone()), ..RecordFilter::default() }))
    }

    fn further_links(&self) -> Vec<(String, RowLink)> {
        vec![("Its graphs".into(), RowLink::page(GraphsOf(Reach::Hour, Some(self.name.clone()))))]
    }

    fn part(&self) -> Option<PartName> {
        Some(PartName::of_queue(&self.name))
    }

    fn is_quiet(&self, _: ScreenClock) -> bool {
        let is_untouched = self.stopped.is_none() && self.tuning.is_none();
        self.waiting + self.running + self.failed + self.held == 0 && self.rate == 0.0 && is_untouched
    }
}

fn rate(per_second: f64) -> String {
    if per_second > 0.0 && per_second < 9.95 {
        format!("{per_second:.1}")
    } else {
        thousands(per_second.round() as i64)
    }
}

fn drain(queue: &Queue) -> Option<String> {
    queue.seconds_to_drain.map(|seconds| span(Duration::from_secs(seconds.unsigned_abs())))
}
