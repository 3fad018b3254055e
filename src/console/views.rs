//! The nine views, the screens that open from them, and the parts of a list that `f` offers.

use strum::IntoEnumIterator;

use super::panes::{columns::Shape, item::Id, item::Item, list::List};
use super::screen::{Pane, Screen};
use crate::model::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
pub enum View {
    Overview,
    Cases,
    Queues,
    Failures,
    Jobs,
    Schedules,
    Ingestion,
    Disputes,
    Audit,
}

const NO_QUEUES: &str = "No queues. Add a [visa.NAME] or [queues.NAME] section to the configuration.";
const NO_FAILURES: &str = "No failed records. One that runs out of attempts is listed here, by its cause.";

impl View {
    /// Its name where the nine must fit in 80 columns.
    pub fn short_name(self) -> String {
        match self {
            Self::Failures => "Failed".into(),
            Self::Schedules => "Sched".into(),
            Self::Ingestion => "Ingest".into(),
            _ => self.to_string(),
        }
    }

    pub fn screen(self) -> Screen {
        Screen::of_lists(match self {
            Self::Overview => return overview(),
            Self::Cases => {
                let empty = "No cases. Each read of a Visa queue, each Batch Job and each manifest opens one.";
                vec![List::new("Cases", Listing::Cases(CaseFilter::default()), empty)]
            }
            Self::Queues => vec![
                List::new("Queues", Listing::Queues, NO_QUEUES),
                List::new("Nodes", Listing::Nodes, "No nodes. Start one with batchq serve."),
            ],
            Self::Failures => vec![
                List::new("Failures", Listing::Failures, NO_FAILURES),
                List::new("Requeues", Listing::Receipts, "No requeues. R on a cause leaves its receipt here."),
            ],
            Self::Jobs => vec![cases("Batch Job cases", CaseKind::Job, "No Batch Job cases. N creates one.")],
            Self::Schedules => {
                let empty = "No schedules. Each Visa queue type has one, and so has each [schedules.NAME] section.";
                vec![List::new("Schedules", Listing::Schedules, empty)]
            }
            Self::Ingestion => vec![
                cases("Ingestion cases", CaseKind::Ingest, "No cases. A manifest in a listener's folder opens one."),
                List::new("Listeners", Listing::Listeners, "No listeners. Add [listeners.NAME] to the configuration."),
            ],
            Self::Disputes => vec![disputes(DisputeFilter::default())],
            Self::Audit => {
                vec![List::new("Audit log", Listing::Audit(None), "No entries. Every operator's action leaves one.")]
            }
        })
    }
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
        List::new("Needs attention", Listing::Attention, "Nothing needs attention."),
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
    Reads(ScheduleName),
    Disputes(DisputeFilter),
    Page(Box<Request>),
}

impl Place {
    pub fn page(request: Request) -> Self {
        Self::Page(request.into())
    }

    pub fn of_target(target: &Target) -> Option<Self> {
        Some(match target.clone() {
            Target::Failures(cause) => Self::Row(View::Failures, 0, cause.map(Id::Failure)),
            Target::Case(case) => Self::page(Request::Case(case)),
            Target::Queue(name) => Self::Row(View::Queues, 0, Some(Id::Queue(name))),
            Target::Schedule(name) => Self::Row(View::Schedules, 0, Some(Id::Schedule(name))),
            Target::Listener(name) => Self::Row(View::Ingestion, 1, Some(Id::Listener(name))),
            Target::Disputes(filter) => Self::Disputes(filter),
            Target::Nodes => Self::Row(View::Queues, 1, None),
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
            Item::Failure(group) => records(failed_with(Some(group.cause.clone()))),
            Item::Case(case) if case.kind == CaseKind::Ingest => ("open", Self::page(Request::Case(case.id))),
            Item::Case(case) => records(RecordFilter { case: Some(case.id), ..any }),
            Item::Schedule(schedule) => match schedule.last_run.as_ref()?.case {
                Some(CaseId { kind: CaseKind::Visa, .. }) => ("cases", Self::Reads(schedule.name.clone())),
                Some(case) => ("last case", Self::page(Request::Case(case))),
                None => records(RecordFilter { queue: Some(QueueName::of_schedule(&schedule.name)), ..any }),
            },
            Item::Record(record) => ("open", Self::page(Request::Record(record.id))),
            Item::Dispute(_) => ("story", Self::page(Request::Find(item.name()))),
            Item::Node(_) | Item::Listener(_) | Item::Receipt(_) | Item::Audit(_) => return None,
        })
    }

    /// The screen to open, unless the place is in a view.
    pub fn screen(self) -> Option<Screen> {
        let list = match self {
            Self::Row(..) => return None,
            Self::Page(request) => return Some(Screen::page(*request)),
            Self::Records(title, filter) => List::new(title, Listing::Records(filter), "No records here now."),
            Self::Disputes(filter) => disputes(filter),
            Self::Reads(schedule) => {
                let mut list = cases("BatchQ cases", CaseKind::Visa, "No cases. Each run of the schedule opens one.");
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

/// The named parts of a list.
pub fn scopes(listing: &Listing) -> Vec<(String, Listing)> {
    match listing {
        Listing::Cases(all) => {
            let part = |name: &dyn ToString, filter| (name.to_string(), Listing::Cases(filter));
            let kinds = [("BatchQ", CaseKind::Visa), ("Batch Job", CaseKind::Job), ("Ingestion", CaseKind::Ingest)];
            let kinds = kinds.into_iter().filter(|_| all.kind.is_none());
            let statuses = CaseStatus::iter().filter(|status| !(all.open && status.is_resolved()));
            std::iter::once(part(&"Not resolved", CaseFilter { open: true, ..all.clone() }))
                .chain(kinds.map(|(name, kind)| part(&name, CaseFilter { kind: Some(kind), ..all.clone() })))
                .chain(statuses.map(|status| part(&status, CaseFilter { status: Some(status), ..all.clone() })))
                .collect()
        }
        Listing::Records(all) if !all.failed => {
            let tracker =
                all.case.is_some_and(|case| case.kind == CaseKind::Job) || all.queue == Some(QueueName::jobs());
            let applies = |status: &Status| match status {
                Status::Queued | Status::Failed => tracker,
                Status::New | Status::InProgress | Status::Error | Status::RetryLimitExceeded => !tracker,
                _ => true,
            };
            let part = |status: Status| Listing::Records(RecordFilter { status: Some(status), ..all.clone() });
            Status::iter().filter(applies).map(|status| (status.to_string(), part(status))).collect()
        }
        Listing::Disputes(all) => [
            ("Nearest deadline first", DisputeFilter { due: true, ..all.clone() }),
            ("Flagged", DisputeFilter { flagged: true, ..all.clone() }),
            ("Issuer", DisputeFilter { role: Some(Role::Issuer), ..all.clone() }),
            ("Acquirer", DisputeFilter { role: Some(Role::Acquirer), ..all.clone() }),
        ]
        .map(|(name, filter)| (name.to_owned(), Listing::Disputes(filter)))
        .into(),
        _ => Vec::new(),
    }
}
