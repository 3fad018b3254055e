//! What is in flight.

use std::time::Duration;

use humantime::format_duration;

use super::*;

pub const RUNNING: ShortList = ShortList {
    noun: "running records",
    fetch: |service| Box::pin(async move { items(service.running().await?, Item::InFlight) }),
};

impl RowKind for InFlight {
    fn name(&self) -> String {
        self.id.to_string()
    }

    fn title(&self) -> String {
        format!("Record {}", self.id)
    }

    fn id(&self) -> RowId {
        RowId::Number(self.id.0)
    }

    /// Operators see a step's case, and not the step.
    fn subject(&self) -> Option<Subject> {
        if self.queue.is_steps() { self.case.map(Subject::Case) } else { Some(Subject::Record(self.id)) }
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        let seconds = |seconds: Option<f64>| seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let time = lasted(self, clock);
        let time = if self.is_overdue() { toned(Tone::Warning, time) } else { plain(time).into() };
        vec![
            column("For").line(time).by(-self.started_at.0).right(),
            column("Time-out").maybe(seconds(self.timeout_seconds).map(format_duration)).right().spare(1),
            took("Usual", seconds(self.usual_seconds)).spare(5),
            column("Record").text(self.id).right(),
            column("Queue").text(&self.queue).clips_to(12),
            column("Key").maybe(self.key.as_ref()).clips_to(8).spare(4),
            column("Case").maybe(self.case).spare(3),
            column("Node").text(&self.node).clips_to(12).spare(2),
            column("Doing").text(&self.doing).clips_to(22).explains(),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let limit = self.timeout_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let limit = limit.map(|limit| format!(", of {} allowed", format_duration(limit))).unwrap_or_default();
        let words = format!("Attempt {} has run for {} on {}{limit}", self.attempt, lasted(self, clock), self.node);
        sheet.remark(Tone::Busy, Some(words)).field("Doing", &self.doing);
    }

    fn part(&self) -> Option<PartName> {
        (!self.queue.is_steps() && self.queue != QueueName::jobs()).then(|| PartName::of_queue(&self.queue))
    }
}

/// In whole seconds, which do not flicker.
fn lasted(running: &InFlight, clock: ScreenClock) -> String {
    match clock.now.since(running.started_at) {
        time if time < MINUTE => span(time),
        time => fine_span(time),
    }
}
