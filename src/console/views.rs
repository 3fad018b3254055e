//! The views, and the screens that open from them.

use super::panes::list::List;
use super::screen::{Pane, Screen};
use crate::{model::*, rows::*};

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
        Screen::of_lists(vec![List::new("Cases", CaseFilter::default(), empty)])
    }),
    View::new("Queues", || Screen::of_lists(vec![List::new("Queues", QUEUES, NO_QUEUES), nodes()])),
    View::new("Failures", || Screen::of_lists(vec![List::new("Failures", FAILURES, NO_FAILURES), requeues()]))
        .or("Failed"),
    View::JOBS,
    View::new("Schedules", || {
        let empty = "No schedules. Each Visa queue type has one, and so has each [schedules.NAME] section.";
        Screen::of_lists(vec![List::new("Schedules", SCHEDULES, empty)])
    })
    .or("Sched"),
    View::new("Ingestion", || {
        let empty = "No cases. A manifest in a listener's folder opens one.";
        Screen::of_lists(vec![cases("Ingestion cases", CaseKind::Ingest, empty), listeners()])
    })
    .or("Ingest"),
    View::new("Disputes", || Screen::of_lists(vec![List::linked(disputes(DisputeFilter::default()))])),
    View::new("Audit", || {
        Screen::of_lists(vec![List::new(
            "Audit log",
            AuditFilter::default(),
            "No entries. Every operator's action leaves one.",
        )])
    }),
    View::new("Steps", || {
        let steps = List::new("Steps", STEPS, "No types of your own. Add [cases.NAME] to the configuration.");
        Screen::of_lists(vec![
            steps,
            cases("Your own cases", CaseKind::User, "No cases. batchq case open TYPE JSON opens one."),
        ])
    }),
    View::new("Flows", || {
        let flows = List::new("Flows", FLOWS, "No flows. Add [flows.NAME] to the configuration.");
        Screen::of_lists(vec![cases("Flow runs", CaseKind::Flow, "No runs. R on a flow below starts one."), flows])
    }),
    View::new("Listeners", || Screen::of_lists(vec![listeners()])),
    View::new("Nodes", || Screen::of_lists(vec![nodes()])),
    View::new("Requeues", || Screen::of_lists(vec![requeues()])),
    View::WORK,
    View::new("Alerts", || Screen::of_lists(vec![attention()])),
    View::new("Approvals", || {
        Screen::of_lists(vec![List::new("Approvals", Approvals, "No proposals. [access] approve asks for them.")])
    }),
    View::new("Report", || Screen::page(ReportOn(Period::default()).into())),
    View::new("Graphs", || Screen::page(GraphsOf(Reach::Hour, None).into())),
];

const NO_QUEUES: &str = "No queues. Add a [visa.NAME] or [queues.NAME] section to the configuration.";
const NO_FAILURES: &str = "No failed records. One that runs out of attempts is listed here, by its cause.";

impl View {
    /// The first so many have the digits as their keys.
    pub const KEYED: usize = 9;
    pub const OVERVIEW: Self = Self::new("Overview", overview);
    pub const WORK: Self = Self::new("Work", || {
        Screen::of_lists(vec![List::new("Needs a person", WorkList, "Nothing waits for a person.")])
    });
    pub const JOBS: Self = Self::new("Jobs", || {
        Screen::of_lists(vec![cases("Batch Job cases", CaseKind::Job, "No Batch Job cases. N creates one.")])
    });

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
    let mut list = List::new("Needs attention", ALERTS, "Nothing needs attention.");
    list.shape = ListStyle::Alerts;
    list
}

fn listeners() -> List {
    List::new("Listeners", LISTENERS, "No listeners. Add [listeners.NAME] to the configuration.")
}

fn nodes() -> List {
    List::new("Nodes", NODES, "No nodes. Start one with batchq serve.")
}

fn requeues() -> List {
    List::new("Requeues", Requeues, "No requeues. R on a cause leaves its receipt here.")
}

fn cases(title: &str, kind: CaseKind, empty: &'static str) -> List {
    List::new(title, CaseFilter { kind: Some(kind), ..CaseFilter::default() }, empty)
}

fn overview() -> Screen {
    use Pane::{Detail, List as At};
    let open_jobs = CaseFilter { kind: Some(CaseKind::Job), open: true, ..CaseFilter::default() };
    let mut trackers = List::new("Trackers", open_jobs, "No open Batch Job cases. N creates one.");
    trackers.shape = ListStyle::Trackers;
    let mut lists = vec![
        attention(),
        cases("BatchQ cases", CaseKind::Visa, "No cases. Each read of a Visa queue opens one."),
        List::new("Queue backlog", QUEUES, NO_QUEUES),
        trackers,
        List::new("Failed records", FAILURES, NO_FAILURES),
    ];
    lists.iter_mut().for_each(|list| list.stays_on_top = true);
    let rows: &[&[Pane]] = &[&[At(0)], &[At(1), Detail], &[At(2), At(3)], &[At(4)]];
    Screen { followed: 1, dashboard: Some(rows), ..Screen::of_lists(lists) }
}
