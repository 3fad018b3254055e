//! Records.

use strum::IntoEnumIterator;

use super::*;
use crate::engine::records::search;

impl Query for RecordFilter {
    fn info(&self) -> QueryInfo {
        QueryInfo { length: ListLength::Paged, is_heavy: self.error.is_some(), ..QueryInfo::new("records") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, paging: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            let paging = paging.keyed(|id| if let RowId::Subject(Subject::Record(id)) = id { Some(id) } else { None });
            items(service.records(self, paging).await?, Item::Record)
        })
    }

    fn count<'a>(&'a self, service: &'a Service) -> Fetching<'a, i64> {
        Box::pin(async move { Ok(search::count(&mut service.db.read().await?, self).await?) })
    }

    fn containing(&self, text: &str) -> Option<Listing> {
        Some(Self { search: Some(text.into()), ..self.clone() }.into())
    }

    fn scopes(&self, _: ScreenClock, _: &Session) -> Vec<(String, Listing)> {
        let tracker = self.case.is_some_and(|case| case.tracker().is_some()) || self.queue == Some(QueueName::jobs());
        let applies = |status: &Status| match status {
            _ if self.failed => false,
            Status::Queued | Status::Failed => tracker,
            Status::InProgress | Status::Error | Status::RetryLimitExceeded => !tracker,
            _ => true,
        };
        let part = |status: Status| (status.to_string(), Self { status: Some(status), ..self.clone() }.into());
        Status::iter().filter(applies).map(part).collect()
    }
}

pub fn records(title: String, filter: RecordFilter) -> ListLink {
    ListLink::new(title, filter, "No records here now.")
}

/// The link from a row to its records.
pub fn records_of(row: &dyn RowKind, filter: RecordFilter) -> (&'static str, RowLink) {
    ("records", RowLink::Lists(vec![records(format!("Records of {}", row.name()), filter)]))
}

impl RowKind for Record {
    fn name(&self) -> String {
        self.id.to_string()
    }

    fn title(&self) -> String {
        format!("Record {}", self.id)
    }

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Record(self.id))
    }

    fn part(&self) -> Option<PartName> {
        (self.kind != RecordKind::Tracker).then(|| PartName::of_queue(&self.queue))
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        let why = self.waiting.as_ref().or(self.error.as_ref()).or(self.note.as_ref());
        vec![
            column("Record").text(self.id).right(),
            column("Key").maybe(self.key.as_ref()).clips_to(12),
            column("Queue").text(&self.queue).clips_to(13).spare(4),
            column("Case").maybe(self.case).spare(5),
            column("SID").maybe(self.sid).spare(7),
            column("Status").line(status(self.status)).clips_to(13),
            column("Tries").count(self.attempts).spare(2),
            time("Updated", self.updated_at, clock).spare(3),
            due(self.deadline, clock).spare(1),
            column("Cause").maybe(self.cause.as_ref()).spare(6),
            column("Why").error(why).clips_to(28).explains(),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let case = self.case.map(|case| self.page.map_or_else(|| case.to_string(), |n| format!("{case}, page {n}")));
        sheet
            .remark(Tone::Idle, self.waiting.as_ref().map(|why| format!("Waiting: {why}")))
            .remark(Tone::Bad, self.error.as_ref())
            .field_line("Status", Some(status(self.status)))
            .maybe("Cause", self.cause.as_ref())
            .maybe("Note", self.note.as_ref())
            .maybe("Key", self.key.as_ref())
            .field("Queue", &self.queue)
            .maybe("Priority", self.priority.if_set())
            .maybe("Case", case)
            .maybe("SID", self.sid)
            .field_line("Marked read", self.marked_as_read.map(status))
            .field_line("Respond by", self.deadline.map(|day| clock.due_on(day)))
            .maybe("Attempts", (self.state != State::Running || self.attempts > 0).then_some(self.attempts))
            .maybe("Edits", (self.edits > 0).then_some(self.edits))
            .maybe("Queued by", self.queued_by.as_ref())
            .maybe("Access group", self.access_group.as_ref())
            .field("Created", clock.full(self.created_at))
            .field("Updated", clock.full(self.updated_at));
    }
}

impl RowKind for RecordDetail {
    fn name(&self) -> String {
        self.record.title()
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        with_its_history(sheet, self, clock);
        json(sheet, "Payload", &self.payload, format_args!("record show {}", self.record.id));
        if let Some(original) = &self.original_payload {
            json(sheet, "Original payload", original, format_args!("record show {}", self.record.id));
        }
    }

    fn parts(&self) -> Vec<Item> {
        vec![Item::Record(self.record.clone())]
    }
}

/// Its details without its payload.
pub fn with_its_history(sheet: &mut DetailSheet, detail: &RecordDetail, clock: ScreenClock) {
    notes(sheet, &detail.notes, clock);
    if let Some(running) = &detail.running {
        running.describe(sheet, clock);
        last_output(sheet, detail);
    }
    detail.record.describe(sheet, clock);
    let named = |id: &RecordId| format!("record {id}");
    sheet
        .maybe("Came from", detail.came_from.as_ref().map(named).or(detail.origin.as_ref().map(Provenance::to_string)))
        .list("Followed by", &Vec::from_iter(detail.followed_by.iter().map(named)));
    attempts(sheet, &detail.failed_attempts, clock);
    json(sheet, "Result", &detail.result, format_args!("record show {}", detail.record.id));
}

fn last_output(sheet: &mut DetailSheet, detail: &RecordDetail) {
    let width = sheet.width;
    sheet.lines(detail.last_output.iter().map(|line| clip(vec![muted("│ "), plain(line)].into(), width)));
}

fn attempts(sheet: &mut DetailSheet, history: &[Attempt], clock: ScreenClock) {
    let width = sheet.width;
    sheet.gap();
    for attempt in history {
        let name = attempt.attempt.map_or_else(|| "Crash".into(), |number| format!("Attempt {number}"));
        let when = muted(format_args!("  {} on {}  ", clock.exact(attempt.at), attempt.node));
        sheet.text(vec![strong(name), when, plain(&attempt.cause)]);
        sheet.lines(hang(spaces(2).into(), plain(&attempt.error).into(), width));
    }
}
