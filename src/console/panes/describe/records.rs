//! The details of records and disputes.

use crate::{
    console::{
        panes::cells::{json, listed},
        theme::Tone,
        widgets::{
            clock::Clock,
            grid::column,
            sheet::Sheet,
            text::{hang, muted, plain, spaces, status, strong},
        },
    },
    model::*,
};

pub fn record(sheet: &mut Sheet, record: &Record, clock: Clock) {
    let case = record.case.map(|case| record.page.map_or_else(|| case.to_string(), |n| format!("{case}, page {n}")));
    sheet
        .remark(Tone::Idle, record.waiting.as_ref().map(|why| format!("Waiting: {why}")))
        .remark(Tone::Bad, record.error.as_ref())
        .field_line("Status", Some(status(record.status)))
        .maybe("Cause", record.cause.as_ref())
        .maybe("Note", record.note.as_ref())
        .maybe("Key", record.key.as_ref())
        .field("Queue", &record.queue)
        .maybe("Case", case)
        .maybe("SID", record.sid)
        .field_line("Marked read", record.marked_as_read.map(status))
        .field_line("Respond by", record.deadline.map(|day| clock.due_on(day)))
        .field("Attempts", record.attempts)
        .maybe("Queued by", record.queued_by.as_ref())
        .maybe("Access group", record.access_group.as_ref())
        .field("Created", clock.full(record.created_at))
        .field("Updated", clock.full(record.updated_at));
}

/// Newest first.
pub fn notes(sheet: &mut Sheet, notes: &[Note], clock: Clock) {
    for Note { at, by, text } in notes.iter().rev() {
        sheet.text(vec![muted(format_args!("{by}, {}: ", clock.brief(*at))), plain(text)]);
    }
}

fn attempts(sheet: &mut Sheet, history: &[Attempt], clock: Clock) {
    let width = sheet.width;
    sheet.gap();
    for attempt in history {
        let name = attempt.attempt.map_or_else(|| "Crash".into(), |number| format!("Attempt {number}"));
        let when = muted(format_args!("  {} on {}  ", clock.exact(attempt.at), attempt.node));
        sheet.text(vec![strong(name), when, plain(&attempt.cause)]);
        sheet.lines(hang(spaces(2).into(), plain(&attempt.error).into(), width));
    }
}

pub fn record_and_its_history(sheet: &mut Sheet, detail: &RecordDetail, clock: Clock) {
    notes(sheet, &detail.notes, clock);
    record(sheet, &detail.record, clock);
    sheet.maybe("Came from", detail.came_from.map(|id| format!("record {id}"))).maybe(
        "Followed by",
        (!detail.followed_by.is_empty()).then(|| format!("record {}", listed(&detail.followed_by))),
    );
    attempts(sheet, &detail.failed_attempts, clock);
    json(sheet, "Result", &detail.result, format_args!("record show {}", detail.record.id));
}

pub fn record_in_full(sheet: &mut Sheet, detail: &RecordDetail, clock: Clock) {
    record_and_its_history(sheet, detail, clock);
    json(sheet, "Payload", &detail.payload, format_args!("record show {}", detail.record.id));
    if let Some(original) = &detail.original_payload {
        json(sheet, "Original payload", original, format_args!("record show {}", detail.record.id));
    }
}

pub fn dispute(sheet: &mut Sheet, dispute: &Dispute, clock: Clock) {
    let why = dispute.flag_reason.as_deref().unwrap_or("an item was attached that a person should read.");
    let respond_by = dispute.respond_by.filter(|_| !dispute.assignment.is_resolved());
    sheet
        .remark(Tone::Warning, dispute.flagged.then(|| format!("Flagged: {why}")))
        .field_line("Assignment", Some(strong(&dispute.assignment).into()))
        .field("Since", clock.full(dispute.assigned_at))
        .field_line("Respond by", respond_by.map(|day| clock.due_on(day)))
        .maybe("Amount", money(&dispute.amount, &dispute.currency))
        .maybe("Merchant", dispute.merchant.as_ref())
        .maybe("Card", dispute.last_four.as_ref().map(|digits| format!("****{digits}")))
        .maybe("Condition", dispute.condition.as_ref())
        .maybe("Reason", dispute.reason.as_ref())
        .maybe("Visa status", dispute.case_status.as_ref())
        .maybe("Member case", dispute.member_case_number.as_ref())
        .maybe("ARN", dispute.arn.as_ref())
        .maybe("Retrieval ref", dispute.retrieval_reference_number.as_ref());
    for (name, value) in &dispute.fields {
        sheet.field(name, value.as_str().map_or_else(|| value.to_string(), Into::into));
    }
}

pub fn dispute_in_full(sheet: &mut Sheet, detail: &DisputeDetail, clock: Clock) {
    let row = |step: &Move| {
        vec![
            column("When").text(clock.exact(step.at)),
            column("Action").text(&step.action),
            column("From").maybe(step.from.as_ref()).spare(2),
            column("To").text(&step.to),
            column("By").maybe(step.sid.map(|sid| format!("SID {sid}")).or_else(|| step.by.clone())).spare(1),
            column("Reason").maybe(step.reason.as_ref()).clips_to(12).spare(1),
        ]
    };
    notes(sheet, &detail.notes, clock);
    dispute(sheet, &detail.dispute, clock);
    sheet
        .maybe("Goal", detail.goal.map(|at| clock.full(at)))
        .maybe("Deadline", detail.deadline.map(|at| clock.full(at)))
        .maybe("Actions", (!detail.actions.is_empty()).then(|| listed(&detail.actions)))
        .gap()
        .table(detail.history.iter().map(row));
}
