//! The views, and the screens that open from them.

use super::panes::{columns::Shape, describe, item::Id, item::Item, list::List};
use super::screen::{Pane, Screen};
use crate::model::*;

/// One of the screens that an operator can go to from anywhere.
#[derive(Clone, Copy, Debug)]
pub struct View {
    pub name: &'static str,
    /// For tabs that must fit in 80 columns.
    pub short_name: &'static str,
    pub screen: fn() -> Screen,
}

/// This gives the tabs, their keys, the help and the names for the `:` prompt.
static VIEWS: &[View] = &[
    View::OVERVIEW,
    View::new("Cases", || {
        let empty = "No cases. Each read of a Visa queue, each Batch Job and each manifest opens one.";
        Screen::of_lists(vec![List::new("Cases", Listing::Cases(CaseFilter::default()), empty)])
    }),
    View::QUEUES,
    View::FAILURES,
    View::JOBS,
    View::SCHEDULES,
    View::INGESTION,
    View::new("Disputes", || Screen::of_lists(vec![disputes(DisputeFilter::default())])),
    View::new("Audit", || {
        Screen::of_lists(vec![List::new(
            "Audit log",
            Listing::Audit(AuditFilter::default()),
            "No entries. Every operator's action leaves one.",
        )])
    }),
    View::new("Steps", || {
        let steps = List::new("Steps", Listing::Steps, "No types of your own. Add [cases.NAME] to the configuration.");
        Screen::of_lists(vec![
            steps,
            cases("Your own cases", CaseKind::User, "No cases. batchq case open TYPE JSON opens one."),
        ])
    }),
    View::new("Flows", || {
        let flows = List::new("Flows", Listing::Flows, "No flows. Add [flows.NAME] to the configuration.");
        Screen::of_lists(vec![cases("Flow runs", CaseKind::Flow, "No runs. R on a flow below starts one."), flows])
    }),
    View::new("Listeners", || Screen::of_lists(vec![listeners()])),
    View::new("Nodes", || Screen::of_lists(vec![nodes()])),
    View::new("Requeues", || Screen::of_lists(vec![requeues()])),
    View::WORK,
    View::new("Alerts", || Screen::of_lists(vec![attention()])),
    View::new("Approvals", || {
        Screen::of_lists(vec![List::new(
            "Approvals",
            Listing::Approvals,
            "No proposals. [access] approve asks for them.",
        )])
    }),
    View::new("Report", || Screen::page(Request::Report(Period::default()))),
    View::new("Graphs", || Screen::page(Request::Graphs(Reach::Hour, None))),
];

const NO_QUEUES: &str = "No queues. Add a [visa.NAME] or [queues.NAME] section to the configuration.";
const NO_FAILURES: &str = "No failed records. One that runs out of attempts is listed here, by its cause.";

impl View {
    /// The first so many have the digits as their keys.
    pub const KEYED: usize = 9;
    pub const OVERVIEW: Self = Self::new("Overview", overview);
    pub const WORK: Self = Self::new("Work", || {
        Screen::of_lists(vec![List::new("Needs a person", Listing::Work, "Nothing waits for a person.")])
    });
    const QUEUES: Self =
        Self::new("Queues", || Screen::of_lists(vec![List::new("Queues", Listing::Queues, NO_QUEUES), nodes()]));
    const FAILURES: Self = Self::new("Failures", || {
        Screen::of_lists(vec![List::new("Failures", Listing::Failures, NO_FAILURES), requeues()])
    })
    .or("Failed");
    pub const JOBS: Self = Self::new("Jobs", || {
        Screen::of_lists(vec![cases("Batch Job cases", CaseKind::Job, "No Batch Job cases. N creates one.")])
    });
    const SCHEDULES: Self = Self::new("Schedules", || {
        let empty = "No schedules. Each Visa queue type has one, and so has each [schedules.NAME] section.";
        Screen::of_lists(vec![List::new("Schedules", Listing::Schedules, empty)])
    })
    .or("Sched");
    const INGESTION: Self = Self::new("Ingestion", || {
        let empty = "No cases. A manifest in a listener's folder opens one.";
        Screen::of_lists(vec![cases("Ingestion cases", CaseKind::Ingest, empty), listeners()])
    })
    .or("Ingest");

    const fn new(name: &'static str, screen: fn() -> Screen) -> Self {
        Self { name, short_name: name, screen }
    }

    const fn or(self, short_name: &'static str) -> Self {
        Self { short_name, ..self }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        VIEWS.iter().copied()
    }

    /// The first whose name starts so, in any letter case.
    pub fn named(text: &str) -> Option<Self> {
        Self::all().find(|view| {
            [view.name, view.short_name].iter().any(|name| name.to_lowercase().starts_with(&text.to_lowercase()))
        })
    }

    pub fn position(self) -> usize {
        Self::all().position(|view| view == self).unwrap_or(0)
    }
}

impl PartialEq for View {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

fn attention() -> List {
    List::new("Needs attention", Listing::Attention, "Nothing needs attention.")
}

fn listeners() -> List {
    List::new("Listeners", Listing::Listeners, "No listeners. Add [listeners.NAME] to the configuration.")
}

fn nodes() -> List {
    List::new("Nodes", Listing::Nodes, "No nodes. Start one with batchq serve.")
}

fn requeues() -> List {
    List::new("Requeues", Listing::Receipts, "No requeues. R on a cause leaves its receipt here.")
}

fn cases(title: &str, kind: CaseKind, empty: &'static str) -> List {
    let mut list = List::new(title, Listing::Cases(CaseFilter { kind: Some(kind), ..CaseFilter::default() }), empty);
    list.shape = Shape::OneKind;
    list
}

fn disputes(filter: DisputeFilter) -> List {
    let title = if filter.due { "Disputes by deadline" } else { "Disputes" };
    List::new(title, Listing::Disputes(filter), "No disputes. Load them with batchq dispute import FILE.")
}

fn overview() -> Screen {
    use Pane::{Detail, List as At};
    let open_jobs = CaseFilter { kind: Some(CaseKind::Job), open: true, ..CaseFilter::default() };
    let mut trackers = List::new("Trackers", Listing::Cases(open_jobs), "No open Batch Job cases. N creates one.");
    trackers.shape = Shape::Trackers;
    let mut lists = vec![
        attention(),
        cases("BatchQ cases", CaseKind::Visa, "No cases. Each read of a Visa queue opens one."),
        List::new("Queue backlog", Listing::Queues, NO_QUEUES),
        trackers,
        List::new("Failed records", Listing::Failures, NO_FAILURES),
    ];
    lists.iter_mut().for_each(|list| list.stays_on_top = true);
    let rows: &[&[Pane]] = &[&[At(0)], &[At(1), Detail], &[At(2), At(3)], &[At(4)]];
    Screen { followed: 1, dashboard: Some(rows), ..Screen::of_lists(lists) }
}

/// Somewhere that `Enter` leads.
#[derive(Clone)]
pub enum Place {
    /// One of a view's lists, and perhaps a row of it.
    Row(View, usize, Option<Id>),
    Records(String, RecordFilter),
    /// The cases of a schedule of batchq's own, which are named after it.
    Runs(CaseKind, ScheduleName),
    Disputes(DisputeFilter),
    Step(StepCount),
    Errors(Cause),
    Search(String),
    Touched(AuditId),
    Page(Box<Request>),
}

impl Place {
    pub fn page(request: Request) -> Self {
        Self::Page(request.into())
    }

    pub fn of_target(target: &Target) -> Option<Self> {
        Some(match target.clone() {
            Target::Failures(cause) => Self::Row(View::FAILURES, 0, cause.map(Id::Failure)),
            Target::Case(case) => Self::page(Request::Case(case)),
            Target::Queue(name) => Self::Row(View::QUEUES, 0, Some(Id::Queue(name))),
            Target::Schedule(name) => Self::Row(View::SCHEDULES, 0, Some(Id::Schedule(name))),
            Target::Listener(name) => Self::Row(View::INGESTION, 1, Some(Id::Listener(name))),
            Target::Disputes(filter) => Self::Disputes(filter),
            Target::Nodes => Self::Row(View::QUEUES, 1, None),
            Target::Elsewhere => return None,
        })
    }

    /// What lies inside an item, and a word for it.
    pub fn inside(item: &Item) -> Option<(&'static str, Self)> {
        let any = RecordFilter::default();
        let records = |filter| ("records", Self::Records(format!("Records of {}", item.name()), filter));
        Some(match item {
            Item::Attention(attention) => ("go to", Self::of_target(&attention.target)?),
            Item::Queue(queue) => records(RecordFilter { queue: Some(queue.name.clone()), ..any }),
            Item::Failure(group) => ("records", Self::Errors(group.cause.clone())),
            Item::Error(group) => {
                ("records", Self::Records(format!("Records of {}: {}", group.cause, group.error), failed_alike(group)))
            }
            Item::Hit(Hit { story: Some(number), .. }) => ("story", Self::page(Request::Find(number.clone()))),
            Item::Work(WorkItem { topic: Topic::Dispute(_), .. }) => ("story", Self::page(Request::Find(item.name()))),
            Item::Hit(_) | Item::Work(_) | Item::Touched(_) | Item::Approval(_) => ("open", Self::page(item.more()?)),
            Item::Audit(entry) if entry.records.is_some() => ("records", Self::Touched(entry.id)),
            Item::Case(case) if !describe::has_records(case) => ("open", Self::page(Request::Case(case.id))),
            Item::Case(case) => records(RecordFilter { case: Some(case.id), ..any }),
            Item::Schedule(schedule) => match schedule.last_run.as_ref()?.case {
                Some(case) if schedule.name.is_batchqs_own() => ("cases", Self::Runs(case.kind, schedule.name.clone())),
                Some(case) => ("last case", Self::page(Request::Case(case))),
                None => records(RecordFilter { queue: Some(QueueName::of_schedule(&schedule.name)), ..any }),
            },
            Item::Step(step) => ("cases", Self::Step(step.clone())),
            Item::Record(record) => ("open", Self::page(Request::Record(record.id))),
            Item::Dispute(_) => ("story", Self::page(Request::Find(item.name()))),
            Item::Listener(listener) => records(RecordFilter { queue: Some(listener.queue.clone()?), ..any }),
            Item::Flow(_) | Item::Node(_) | Item::Receipt(_) | Item::Audit(_) => return None,
        })
    }

    /// The screen to open, unless the place is in a view.
    pub fn screen(self) -> Option<Screen> {
        let list = match self {
            Self::Row(..) => return None,
            Self::Page(request) => return Some(Screen::page(*request)),
            Self::Records(title, filter) => List::new(title, Listing::Records(filter), "No records here now."),
            Self::Errors(cause) => {
                let records = List::new(
                    format!("Records of {cause}"),
                    Listing::Records(failed_with(Some(cause.clone()))),
                    "No records here now.",
                );
                return Some(Screen::of_lists(vec![
                    List::new(format!("Errors of {cause}"), Listing::Errors(cause), "None now."),
                    records,
                ]));
            }
            Self::Touched(entry) => {
                List::new(format!("Records of audit entry {entry}"), Listing::Touched(entry), "No records.")
            }
            Self::Search(text) => {
                let empty = "Nothing is found. Try a case number, ARN, RRN, last four digits, amount, merchant, key or file name.";
                List::new(format!("Found by {}", mask_cards(&text)), Listing::Search(text), empty)
            }
            Self::Disputes(filter) => disputes(filter),
            Self::Step(StepCount { name, step, .. }) => {
                let (title, filter) = (
                    format!("{name} at {step}"),
                    CaseFilter { name: Some(name), step: Some(step), ..CaseFilter::default() },
                );
                let mut list = List::new(title, Listing::Cases(filter), "No case stands here now.");
                list.shape = Shape::OneKind;
                list
            }
            Self::Runs(kind, schedule) => {
                let mut list = cases(
                    &format!("{} cases", kind.facts().title),
                    kind,
                    "No cases. Each run of the schedule opens one.",
                );
                list.set_filter(schedule.as_str());
                list
            }
        };
        Some(Screen::of_lists(vec![list]))
    }
}

pub fn failed_with(cause: Option<Cause>) -> RecordFilter {
    RecordFilter { cause, failed: true, ..RecordFilter::default() }
}

pub fn failed_alike(group: &ErrorGroup) -> RecordFilter {
    RecordFilter { error: Some(group.error.clone()), ..failed_with(Some(group.cause.clone())) }
}
