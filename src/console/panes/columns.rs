//! The columns of each kind of row.

use std::time::Duration;

use super::{
    cells::{brief_status, time},
    item::Item,
    kinds::{self, Usual},
};
use crate::{
    console::{
        theme::Tone,
        widgets::{
            charts::sparkline,
            clock::Clock,
            grid::{Cell, column},
            text::{Line, muted, plain, status, toned},
        },
    },
    model::*,
};

/// How a list shows its rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Full,
    /// Cases of one kind, with that kind's own columns.
    OneKind,
    /// Batch Job cases, a few lines each.
    Trackers,
}

pub fn cells(item: &Item, shape: Shape, clock: Clock) -> Vec<Cell> {
    match item {
        Item::Attention(item) => vec![
            column("Severity").text(item.severity),
            column("Rule").text(item.rule),
            column("Message").text(&item.message),
        ],
        Item::Node(item) => node(item, clock),
        Item::Queue(item) => queue(item, clock),
        Item::Listener(item) => listener(item, clock),
        Item::Schedule(item) => schedule(item, clock),
        Item::Failure(item) => failure(item, clock),
        Item::Receipt(item) => receipt(item, clock),
        Item::Step(item) => vec![
            column("Type").text(&item.name),
            column("Step").text(&item.step),
            column("Cases").count(item.cases),
            age("Oldest", item.oldest, clock),
            column("Does").text(&item.does).clips_to(16).spare(1),
        ],
        Item::Flow(item) => vec![
            column("Flow").text(&item.name),
            column("From").text(item.sources.join(", ")).clips_to(10),
            column("Steps").count(item.steps.len() as i64).spare(1),
            column("To").text(item.to.join(", ")).clips_to(16),
        ],
        Item::Case(item) => case(item, shape, clock),
        Item::Record(item) => record(item, clock),
        Item::Dispute(item) => dispute(item, clock),
        Item::Audit(item) => audit(item, clock),
        Item::Error(item) => vec![column("Count").trouble(item.count), column("Error").text(&item.error).clips_to(20)],
        Item::Work(item) => work(item, clock),
        Item::Approval(item) => vec![
            column("Id").text(item.id).right(),
            column("Status").text(item.status),
            column("By").text(&item.proposed_by).clips_to(10),
            time("When", item.proposed_at, clock).spare(1),
            column("Answered by").maybe(item.decided_by.as_ref()).spare(2),
            column("What").text(&item.what).clips_to(24).explains(),
        ],
        Item::Hit(item) => vec![
            column("Kind").text(item.topic.kind()),
            column("Id").text(item.topic.id()),
            column("Status").text(&item.status).clips_to(14),
            column("By its").text(&item.matched).spare(1),
            column("What").text(&item.summary).clips_to(24).explains(),
        ],
        Item::Touched(item) => vec![
            column("Record").text(item.id).by(item.id.0).right(),
            column("Key").maybe(item.key.as_ref()).clips_to(12),
            column("Queue").maybe(item.queue.as_ref()).spare(1),
            column("Was").text(item.was),
            column("Is").line(item.status.map_or_else(|| muted("pruned").into(), status)),
        ],
    }
}

fn age(title: &'static str, since: Option<Time>, clock: Clock) -> Cell {
    column(title).maybe(since.map(|time| clock.age(time))).by(since.map(|time| -time.0)).right()
}

fn due(last_day: Option<Time>, clock: Clock) -> Cell {
    let shown = last_day.map(|day| clock.due(day)).unwrap_or_default();
    column("Due in").line(shown).by(last_day.map(|day| day.0)).right()
}

pub fn pulse(node: &Node) -> Line {
    if node.alive { toned(Tone::Busy, "Alive") } else { toned(Tone::Bad, "Dead") }
}

fn node(node: &Node, clock: Clock) -> Vec<Cell> {
    vec![
        column("Node").text(&node.name).clips_to(20),
        column("Status").line(pulse(node)),
        age("Heartbeat", Some(node.heartbeat_at), clock),
        time("Started", node.started_at, clock).spare(1),
        column("Version").text(&node.version).spare(2),
        column("Config").maybe(node.config.fingerprint.as_ref()).spare(4),
        column("Types").text(node.types.join(", ")).clips_to(10).spare(3),
    ]
}

pub fn rate(per_second: f64) -> String {
    if per_second > 0.0 && per_second < 9.95 {
        format!("{per_second:.1}")
    } else {
        thousands(per_second.round() as i64)
    }
}

pub fn drain(queue: &Queue) -> Option<String> {
    queue.seconds_to_drain.map(|seconds| span(Duration::from_secs(seconds.unsigned_abs())))
}

fn queue(queue: &Queue, clock: Clock) -> Vec<Cell> {
    // A queue that is not working says so where its chart would be, which keeps a narrow pane complete.
    let activity = if queue.status == Activity::Active { sparkline(&queue.recent, 10) } else { status(queue.status) };
    vec![
        column("Queue").text(&queue.name).clips_to(13),
        column("Waiting").count(queue.waiting),
        age("Oldest", queue.oldest, clock).spare(1),
        column("Rate/s").text(rate(queue.rate)).by((queue.rate * 1000.0) as i64).right().spare(2),
        column("Activity").line(activity),
        column("Drains").maybe(drain(queue)).by(queue.seconds_to_drain).right().spare(4),
        column("Failed").trouble(queue.failed).spare(3),
        column("Running").count(queue.running).spare(5),
        column("Held").count(queue.held).spare(7),
        column("Completed").count(queue.completed).spare(6),
        column("Nodes").count(queue.nodes).spare(8),
    ]
}

fn listener(listener: &Listener, clock: Clock) -> Vec<Cell> {
    let error = listener.error.as_ref().map(|error| toned(Tone::Bad, error));
    vec![
        column("Listener").text(&listener.name),
        column("Kind").text(&listener.kind).spare(2),
        column("Status").line(status(listener.status)),
        column("Received").count(listener.received),
        age("Last", listener.last_at, clock),
        column("Source").text(&listener.folder).clips_to(16).spare(1),
        column("Error").line(error.unwrap_or_default()).clips_to(16).explains(),
    ]
}

/// A run's status is that of a case or of a record.
pub fn outcome(run: &Run) -> Line {
    let Some(text) = &run.status else { return Line::default() };
    text.parse()
        .map(brief_status)
        .or_else(|_| text.parse::<Status>().map(status))
        .unwrap_or_else(|_| plain(text).into())
}

fn schedule(schedule: &Schedule, clock: Clock) -> Vec<Cell> {
    let last = schedule.last_run.as_ref();
    vec![
        column("Schedule").text(&schedule.name).clips_to(32),
        column("Status").line(status(schedule.status)),
        column("Timing").text(&schedule.timing).clips_to(18).spare(2),
        time("Last", last.map(|run| run.fired_at), clock),
        column("Result").line(last.map(outcome).unwrap_or_default()).clips_to(11).spare(1),
        time("Next", schedule.next_run, clock),
        column("Error").maybe(last.and_then(|run| run.error.as_ref())).clips_to(16).spare(3),
    ]
}

fn failure(group: &FailureGroup, clock: Clock) -> Vec<Cell> {
    let others = if group.queues.len() > 1 { format!(" +{}", group.queues.len() - 1) } else { String::new() };
    let trend = if group.growing { toned(Tone::Warning, "growing") } else { muted("steady").into() };
    vec![
        column("Count").trouble(group.count),
        column("Cause").text(&group.cause),
        column("Queue").maybe(group.queues.first().map(|queue| format!("{queue}{others}"))).clips_to(16).spare(3),
        time("First", group.first_seen, clock).spare(4),
        time("Last", group.last_seen, clock).spare(2),
        column("Trend").line(trend).spare(1),
        due(group.nearest_deadline, clock),
        column("Example").text(&group.example).clips_to(22),
    ]
}

fn receipt(receipt: &Receipt, clock: Clock) -> Vec<Cell> {
    vec![
        time("When", receipt.at, clock),
        column("By").text(&receipt.by).spare(2),
        column("Total").count(receipt.total),
        column("Pending").count(receipt.pending),
        column("Completed").count(receipt.completed),
        column("Failed again").trouble(receipt.failed_again),
        column("Skipped").count(receipt.skipped),
        time("Starts", receipt.not_before.filter(|start| *start > clock.now && receipt.pending > 0), clock),
        column("What").text(&receipt.what).clips_to(14).spare(1),
    ]
}

fn case(case: &Case, shape: Shape, clock: Clock) -> Vec<Cell> {
    let look = kinds::look(case);
    if shape != Shape::Full {
        return look.columns(case, clock);
    }
    let (name, by) = (column("Name").text(&case.name), column("By").text(&case.created_by));
    let Usual { id, started, error, .. } = Usual::of(case, clock);
    let status = column("Status").line(brief_status(case.status)).clips_to(14);
    vec![
        id,
        name.clips_to(20),
        started,
        column("Items").count(look.size()).spare(1),
        status,
        by.spare(10),
        error.spare(0).explains(),
    ]
}

fn record(record: &Record, clock: Clock) -> Vec<Cell> {
    let why = record.waiting.as_ref().or(record.error.as_ref()).or(record.note.as_ref());
    vec![
        column("Record").text(record.id).right(),
        column("Key").maybe(record.key.as_ref()).clips_to(12),
        column("Queue").text(&record.queue).clips_to(13).spare(4),
        column("Case").maybe(record.case).spare(5),
        column("SID").maybe(record.sid).spare(7),
        column("Status").line(status(record.status)).clips_to(13),
        column("Tries").count(record.attempts).spare(2),
        time("Updated", record.updated_at, clock).spare(3),
        due(record.deadline, clock).spare(1),
        column("Cause").maybe(record.cause.as_ref()).spare(6),
        column("Why").maybe(why).clips_to(28).explains(),
    ]
}

fn amount(amount: &Option<String>, currency: &Option<String>) -> Cell {
    let thousandths = amount
        .as_deref()
        .and_then(exact_amount)
        .and_then(|amount| i64::try_from(amount.checked_mul(1000.into())?).ok());
    column("Amount").maybe(money(amount, currency)).by(thousandths).right()
}

fn work(item: &WorkItem, clock: Clock) -> Vec<Cell> {
    let due = match (item.topic, item.due) {
        (Topic::Dispute(_), _) | (_, None) => due(item.due, clock),
        (_, Some(time)) if time <= clock.now => {
            due(item.due, clock).line(toned(Tone::Bad, format_args!("{} late", clock.age(time))))
        }
        (_, Some(time)) => due(item.due, clock).text(span(time.since(clock.now))),
    };
    vec![
        due,
        column("Kind").text(item.topic.kind()).spare(3),
        column("Id").text(item.topic.id()),
        amount(&item.amount, &item.currency).spare(1),
        age("Age", Some(item.since), clock).spare(2),
        column("Owner").maybe(item.owner.as_ref()).clips_to(8),
        column("Why").text(&item.why).clips_to(28).explains(),
    ]
}

fn dispute(dispute: &Dispute, clock: Clock) -> Vec<Cell> {
    let flag = dispute.flagged.then(|| toned(Tone::Warning, "yes"));
    vec![
        column("Visa case").text(dispute.key.visa_case_number),
        column("Role").text(dispute.key.role),
        column("Condition").maybe(dispute.condition.as_ref()).clips_to(9).spare(3),
        column("Assignment").text(&dispute.assignment).clips_to(22),
        due(dispute.respond_by.filter(|_| !dispute.assignment.is_resolved()), clock),
        column("Flag").line(flag.unwrap_or_default()),
        amount(&dispute.amount, &dispute.currency).spare(1),
        time("Since", dispute.assigned_at, clock).spare(4),
        time("Updated", dispute.updated_at, clock).spare(5),
        column("Merchant").maybe(dispute.merchant.as_ref()).clips_to(14).spare(2),
    ]
}

fn audit(entry: &AuditEntry, clock: Clock) -> Vec<Cell> {
    vec![
        column("When").text(clock.exact(entry.at)),
        column("Who").text(&entry.user).clips_to(10),
        column("Action").text(&entry.action),
        column("Target").text(&entry.target).clips_to(16),
        column("Reason").maybe(entry.reason.as_ref()).clips_to(12),
        column("Result").text(&entry.result).clips_to(24).spare(1),
    ]
}
