//! Listeners.

use super::{record::records_of, *};

pub const LISTENERS: ShortList = ShortList {
    noun: "listeners",
    fetch: |service| {
        Box::pin(async move { items(service.listeners(&mut service.db.read().await?).await?, Item::Listener) })
    },
};

impl RowKind for Listener {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        let error = self.error.as_ref().map(|error| toned(Tone::Bad, error));
        vec![
            column("Listener").text(&self.name),
            column("Kind").text(&self.kind).spare(2),
            column("Status").line(status(self.status)),
            column("Received").count(self.received),
            age("Last", self.last_at, clock),
            column("Source").text(&self.source).clips_to(16).spare(1),
            column("Error").line(error.unwrap_or_default()).clips_to(16).explains(),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let refused = self.last_refusal.as_ref().map(|why| format!("{}; the last with {why}", thousands(self.refused)));
        sheet
            .remark(Tone::Bad, self.error.as_ref())
            .remark(Tone::Stopped, stopped(self.stopped.as_ref(), clock))
            .field_line("Status", Some(status(self.status)))
            .field("Kind", &self.kind)
            .field("Source", &self.source)
            .maybe("Queue", self.queue.as_ref())
            .field("Received", thousands(self.received))
            .maybe("Last came", self.last_at.map(|at| clock.full(at)))
            .maybe("Next due by", self.expected_by.map(|at| clock.full(at)))
            .maybe("Refused", refused);
    }

    fn part(&self) -> Option<PartName> {
        Some(PartKind::Listener.named(&self.name))
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        Some(records_of(self, RecordFilter { queue: Some(self.queue.clone()?), ..RecordFilter::default() }))
    }
}
