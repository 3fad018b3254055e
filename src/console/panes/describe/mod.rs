//! What a detail pane says about each kind of item.

mod figures;
mod records;

pub use super::kinds::tracker_card;

use super::{
    cells::{listed, time},
    columns::{drain, outcome, pulse, rate},
    item::Item,
    kinds::look,
};
use crate::{
    console::{
        theme::Tone,
        widgets::{
            charts::{progress, sparkline},
            clock::Clock,
            grid::column,
            sheet::Sheet,
            text::{plain, status, strong, toned},
        },
    },
    model::*,
};

pub fn title(item: &Item) -> String {
    match item {
        Item::Attention(attention) => attention.rule.to_string(),
        Item::Case(case) => look(case).title(case),
        Item::Receipt(receipt) => format!("Requeue {}", receipt.id),
        Item::Record(record) => format!("Record {}", record.id),
        Item::Dispute(dispute) => format!("Dispute {} ({})", dispute.key.visa_case_number, dispute.key.role),
        Item::Audit(entry) => format!("Audit entry {}", entry.id),
        Item::Approval(approval) => format!("Approval {}", approval.id),
        Item::Error(group) => group.cause.to_string(),
        Item::Work(_)
        | Item::Hit(_)
        | Item::Touched(_)
        | Item::Step(_)
        | Item::Flow(_)
        | Item::Node(_)
        | Item::Queue(_)
        | Item::Listener(_)
        | Item::Schedule(_)
        | Item::Failure(_) => item.name(),
    }
}

/// An item's remedy, with the console's keys where the service names a command that they stand for.
pub fn remedy(attention: &Attention) -> &str {
    attention.keys.unwrap_or(&attention.remedy)
}

pub fn item(sheet: &mut Sheet, item: &Item, clock: Clock) {
    match item {
        Item::Attention(item) => {
            sheet
                .remark(item.severity.into(), Some(&item.message))
                .field("Remedy", remedy(item))
                .field("Id", &item.id)
                .field("Since", clock.full(item.standing.since))
                .maybe("Standing", item.standing.in_words(clock.now, clock.zone));
        }
        Item::Error(group) => {
            sheet.remark(Tone::Bad, Some(&group.example)).field("Records", thousands(group.count));
        }
        Item::Work(WorkItem { why: words, .. }) | Item::Hit(Hit { summary: words, .. }) => {
            sheet.text(plain(words));
        }
        Item::Touched(record) => {
            sheet.field("Was", record.was);
        }
        Item::Approval(item) => approval(sheet, item, &[], clock),
        Item::Node(item) => node(sheet, item, clock),
        Item::Queue(item) => queue(sheet, item, clock),
        Item::Listener(item) => listener(sheet, item, clock),
        Item::Schedule(item) => schedule(sheet, item, clock),
        Item::Failure(item) => failure(sheet, item, clock),
        Item::Receipt(item) => receipt(sheet, item, clock),
        Item::Step(step) => {
            sheet
                .field("Does", &step.does)
                .field("Cases", thousands(step.cases))
                .maybe("Oldest came", step.oldest.map(|at| clock.full(at)));
        }
        Item::Flow(flow) => {
            sheet
                .field("From", flow.sources.join(", "))
                .maybe("Parameters", (!flow.parameters.is_empty()).then(|| flow.parameters.join(", ")));
            for (number, step) in (1..).zip(&flow.steps) {
                sheet.field(&format!("Step {number}"), step);
            }
            for to in &flow.to {
                sheet.field("To", to);
            }
        }
        Item::Case(item) => case(sheet, item, clock),
        Item::Record(item) => records::record(sheet, item, clock),
        Item::Dispute(item) => records::dispute(sheet, item, clock),
        Item::Audit(item) => audit(sheet, item, clock),
    }
}

pub fn reply(sheet: &mut Sheet, reply: &Reply, clock: Clock) {
    match reply {
        Reply::Schedule(item) => schedule(sheet, item, clock),
        Reply::Case(item) => case(sheet, item, clock),
        Reply::Record(detail) => records::record_in_full(sheet, detail, clock),
        Reply::Dispute(detail) => records::dispute_in_full(sheet, detail, clock),
        Reply::Approval(item, plan) => approval(sheet, item, plan, clock),
        Reply::Report(report) => figures::report(sheet, report, clock),
        Reply::Graphs(graphs) => figures::graphs(sheet, graphs, clock),
        Reply::Found(found) => story(sheet, found, clock),
        _ => {}
    }
}

fn story(sheet: &mut Sheet, story: &Story, clock: Clock) {
    for detail in &story.disputes {
        sheet.heading(title(&Item::Dispute(detail.dispute.clone())));
        records::dispute_in_full(sheet, detail, clock);
    }
    for detail in &story.records {
        sheet.heading(format_args!("Record {}", detail.record.id));
        records::record_and_its_history(sheet, detail, clock);
    }
    if let Some(item) = &story.case {
        sheet.heading(format_args!("Case {}", item.id));
        case(sheet, item, clock);
    }
}

pub fn has_records(case: &Case) -> bool {
    look(case).has_records()
}

fn case(sheet: &mut Sheet, case: &Case, clock: Clock) {
    records::notes(sheet, &case.notes, clock);
    look(case).describe(sheet, case, clock);
    sheet
        .field_line("Status", Some(status(case.status)))
        .field("Opened", format_args!("{} by {}", clock.exact(case.created_at), case.created_by))
        .maybe("Resolved", case.resolved_at.map(|at| clock.exact(at)));
}

fn stopped(stop: Option<&Stop>, clock: Clock) -> Option<String> {
    stop.map(|stop| format!("Stopped at {} by {}", clock.full(stop.at), stop.signature()))
}

fn node(sheet: &mut Sheet, node: &Node, clock: Clock) {
    let queues: Vec<&QueueName> = node.queues.iter().filter(|queue| !queue.is_steps()).collect();
    for trouble in &node.troubles {
        sheet.remark(Tone::Warning, Some(format!("{}: {}", trouble.what, trouble.error)));
    }
    sheet
        .field_line("Status", Some(pulse(node)))
        .field("Heartbeat", clock.full(node.heartbeat_at))
        .field("Started", clock.full(node.started_at))
        .field("Version", &node.version)
        .maybe("Config", node.config.fingerprint.as_ref())
        .maybe("From", node.config.file.as_ref())
        .maybe("Types", (!node.types.is_empty()).then(|| listed(&node.types)))
        .field("Serves", listed(&queues));
}

fn queue(sheet: &mut Sheet, queue: &Queue, clock: Clock) {
    let chart = sparkline(&queue.recent, sheet.width.saturating_sub(16));
    sheet
        .remark(Tone::Stopped, stopped(queue.stopped.as_ref(), clock))
        .field_line("Status", Some(status(queue.status)))
        .maybe("Resumes", queue.resumes_at.map(|at| clock.full(at)))
        .field("Waiting", thousands(queue.waiting))
        .maybe("Oldest", queue.oldest.map(|at| clock.full(at)))
        .field("Rate", format_args!("{} a second", rate(queue.rate)))
        .field_line("Lately", (!queue.recent.is_empty()).then_some(chart))
        .maybe("Drains in", drain(queue))
        .field("Running", format_args!("{} on {}", thousands(queue.running), counted(queue.nodes, "node")))
        .field("Failed", thousands(queue.failed))
        .field("Held", thousands(queue.held))
        .field("Completed", thousands(queue.completed));
    let Some(settings) = &queue.settings else {
        sheet.remark(Tone::Warning, Some("It has records, and is no longer in the configuration."));
        return;
    };
    sheet
        .heading("Settings")
        .field("Threads", format_args!("{} per node", settings.threads))
        .field("Attempts", settings.max_attempts)
        .field("Retry delay", &settings.retry_delay)
        .maybe("Time-out", settings.timeout.as_ref())
        .maybe("Off hours", settings.off_hours)
        .maybe("Rate limit", settings.rate.map(|limit| format!("{limit} a second")));
}

fn listener(sheet: &mut Sheet, listener: &Listener, clock: Clock) {
    sheet
        .remark(Tone::Bad, listener.error.as_ref())
        .remark(Tone::Stopped, stopped(listener.stopped.as_ref(), clock))
        .field_line("Status", Some(status(listener.status)))
        .field("Kind", &listener.kind)
        .field("Source", &listener.folder)
        .maybe("Queue", listener.queue.as_ref())
        .field("Received", thousands(listener.received))
        .maybe("Last came", listener.last_at.map(|at| clock.full(at)))
        .maybe("Next due by", listener.expected_by.map(|at| clock.full(at)))
        .maybe(
            "Refused",
            listener.last_refusal.as_ref().map(|why| format!("{}; the last with {why}", thousands(listener.refused))),
        );
}

fn schedule(sheet: &mut Sheet, schedule: &Schedule, clock: Clock) {
    let later: Vec<_> = schedule.next_runs.iter().skip(1).map(|at| clock.exact(*at)).collect();
    let missed = schedule.runs.iter().flatten().find(|run| !run.missed_slots.is_empty());
    let missed = missed.map(|run| Vec::from_iter(run.missed_slots.iter().map(|at| clock.exact(*at))));
    let row = |run: &Run| {
        let missed = (run.missed > 0).then(|| toned(Tone::Warning, counted(run.missed, "slot")));
        vec![
            column("Fired").text(clock.exact(run.fired_at)),
            time("Slot", run.slot, clock).spare(3),
            column("Case").maybe(run.case),
            column("Record").maybe(run.record).spare(4),
            column("Result").line(outcome(run)).clips_to(13),
            column("Missed").line(missed.unwrap_or_default()),
            column("Asked by").maybe(run.requested_by.as_ref()).spare(2),
            column("Error").maybe(run.error.as_ref()).clips_to(16).spare(1),
        ]
    };
    sheet
        .remark(Tone::Stopped, stopped(schedule.stopped.as_ref(), clock))
        .remark(Tone::Bad, schedule.last_run.as_ref().and_then(|run| run.error.as_ref()))
        .remark(Tone::Warning, schedule.warning.as_ref())
        .field("Timing", &schedule.timing)
        .maybe("In words", Some(&schedule.in_words).filter(|words| **words != schedule.timing))
        .maybe("Next run", schedule.next_run.map(|at| clock.full(at)))
        .maybe("Last missed", missed.map(|slots| listed(&slots)))
        .maybe("Then", (!later.is_empty()).then(|| listed(&later)))
        .gap()
        .table(schedule.runs.iter().flatten().map(row));
}

fn failure(sheet: &mut Sheet, group: &FailureGroup, clock: Clock) {
    let trend = if group.growing { "still growing" } else { "no longer growing" };
    sheet
        .remark(Tone::Bad, Some(&group.example))
        .field("Records", format_args!("{}, {trend}", thousands(group.count)))
        .field_line("Nearest due", group.nearest_deadline.map(|day| clock.due_on(day)))
        .field("First seen", clock.full(group.first_seen))
        .field("Last seen", clock.full(group.last_seen))
        .field("Queues", listed(&group.queues));
}

fn receipt(sheet: &mut Sheet, receipt: &Receipt, clock: Clock) {
    let tone = match (receipt.pending, receipt.failed_again) {
        (1.., _) => Tone::Busy,
        (_, 1..) => Tone::Warning,
        _ => Tone::Good,
    };
    let done = progress(receipt.total - receipt.pending, receipt.total, tone, sheet.width);
    sheet
        .text(plain(&receipt.what))
        .lines([done])
        .gap()
        .table([vec![
            column("Pending").count(receipt.pending),
            column("Completed").count(receipt.completed),
            column("Failed again").trouble(receipt.failed_again),
            column("Skipped").count(receipt.skipped),
        ]])
        .gap()
        .field("Requeued", format_args!("{} by {}", clock.exact(receipt.at), receipt.by))
        .maybe("Not before", receipt.not_before.map(|at| clock.full(at)))
        .maybe("Pace", receipt.rate.map(|rate| format!("{rate} a second")));
}

fn approval(sheet: &mut Sheet, approval: &Approval, plan: &[String], clock: Clock) {
    sheet.text(strong(&approval.what));
    for line in plan {
        sheet.text(plain(line));
    }
    let answer =
        approval.decided_by.as_ref().zip(approval.decided_at).map(|(by, at)| format!("{} by {by}", clock.exact(at)));
    sheet
        .field("Status", approval.status)
        .field("Proposed", format_args!("{} by {}", clock.exact(approval.proposed_at), approval.proposed_by))
        .maybe("Reason", approval.reason.as_ref())
        .maybe("Expires", answer.is_none().then(|| clock.full(approval.expires_at)))
        .maybe("Answered", answer);
}

fn audit(sheet: &mut Sheet, entry: &AuditEntry, clock: Clock) {
    sheet
        .field("When", clock.full(entry.at))
        .field("Who", &entry.user)
        .field("Action", &entry.action)
        .field("Target", &entry.target)
        .maybe("Reason", entry.reason.as_ref())
        .field("Result", &entry.result);
}
