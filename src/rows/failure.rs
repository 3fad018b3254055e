//! Failed records, grouped by their cause and then by their error.

use super::{record::records, *};
use crate::engine::records::failures;

pub const FAILURES: ShortList = ShortList {
    noun: "failures",
    fetch: |service| {
        Box::pin(async move { items(failures::groups(&mut service.db.read().await?).await?, Item::Failure) })
    },
};

impl RowKind for FailureGroup {
    fn name(&self) -> String {
        self.cause.to_string()
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        let others = if self.queues.len() > 1 { format!(" +{}", self.queues.len() - 1) } else { String::new() };
        let queue = self.queues.first().map(|queue| format!("{queue}{others}"));
        let trend = if self.growing { toned(Tone::Warning, "growing") } else { muted("steady").into() };
        vec![
            column("Count").trouble(self.count),
            column("Cause").text(&self.cause),
            column("Queue").maybe(queue).printed(listed(&self.queues)).clips_to(16).spare(3),
            time("First", self.first_seen, clock).spare(4),
            time("Last", self.last_seen, clock).spare(2),
            column("Trend").line(trend).spare(1),
            due(self.nearest_deadline, clock),
            column("Example").error(Some(&self.example)).clips_to(22),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let trend = if self.growing { "still growing" } else { "no longer growing" };
        sheet
            .remark(Tone::Bad, Some(&self.example))
            .field("Records", format_args!("{}, {trend}", thousands(self.count)))
            .field_line("Nearest due", self.nearest_deadline.map(|day| clock.due_on(day)))
            .field("First seen", clock.full(self.first_seen))
            .field("Last seen", clock.full(self.last_seen))
            .field("Queues", listed(&self.queues));
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        let cause = &self.cause;
        let errors = ListLink::new(format!("Errors of {cause}"), ErrorsOf(cause.clone()), "None now.");
        let records = records(format!("Records of {cause}"), failed_with(Some(cause.clone())));
        Some(("records", RowLink::Lists(vec![errors, records])))
    }
}

#[derive(Debug, PartialEq)]
pub struct ErrorsOf(pub Cause);

impl Query for ErrorsOf {
    fn info(&self) -> QueryInfo {
        QueryInfo { length: ListLength::Capped, is_heavy: true, is_a_way_in: true, ..QueryInfo::new("errors") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move { items(failures::errors(&mut service.db.read().await?, &self.0).await?, Item::Error) })
    }
}

impl RowKind for ErrorGroup {
    fn name(&self) -> String {
        self.error.clone()
    }

    fn title(&self) -> String {
        self.cause.to_string()
    }

    fn cells(&self, _: ListStyle, _: ScreenClock) -> Vec<GridCell> {
        vec![column("Count").trouble(self.count), column("Error").error(Some(&self.error)).clips_to(20)]
    }

    fn describe(&self, sheet: &mut DetailSheet, _: ScreenClock) {
        sheet.remark(Tone::Bad, Some(&self.example)).field("Records", thousands(self.count));
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        let title = format!("Records of {}: {}", self.cause, self.error);
        Some(("records", RowLink::Lists(vec![records(title, failed_alike(self))])))
    }

    fn narrowing(&self) -> Option<(String, Listing)> {
        Some(("with the selected error".into(), failed_alike(self).into()))
    }
}

pub fn failed_with(cause: Option<Cause>) -> RecordFilter {
    RecordFilter { cause, failed: true, ..RecordFilter::default() }
}

pub fn failed_alike(group: &ErrorGroup) -> RecordFilter {
    RecordFilter { error: Some(group.error.clone()), ..failed_with(Some(group.cause.clone())) }
}
