//! The views, and the screens that open from them.

use super::panes::list::List;
use super::screen::{Pane, Screen};
use crate::{model::*, rows::*};

/// The screens that an operator can go to from anywhere. This gives the tabs, their keys, the help and the names for
/// the `:` prompt.
#[derive(Clone, Copy, Default, PartialEq, strum::Display, strum::EnumIter)]
pub enum View {
    #[default]
    Overview,
    Cases,
    Queues,
    Failures,
    Jobs,
    Schedules,
    Ingestion,
    Disputes,
    Audit,
    Steps,
    Flows,
    Listeners,
    Nodes,
    Requeues,
    Work,
    Alerts,
    Approvals,
    Report,
    Graphs,
    Running,
    Map,
    Tonight,
    Handover,
    Groups,
}

const NO_APPROVALS: &str = "No proposals. [access] approve asks for them.";
const NO_AUDIT: &str = "No entries. Every operator's action leaves one.";
const NO_CASES: &str = "No cases. Each read of a Visa queue, each Batch Job and each manifest opens one.";
const NO_FAILURES: &str = "No failed records. One that runs out of attempts is listed here, by its cause.";
const NO_INGESTIONS: &str = "No cases. A manifest in a listener's folder opens one.";
const NO_QUEUES: &str = "No queues. Add a [visa.NAME] or [queues.NAME] section to the configuration.";
const NO_SCHEDULES: &str = "No schedules. Each Visa queue type has one, and so has each [schedules.NAME] section.";

impl View {
    /// The first so many have the digits as their keys.
    pub const KEYED: usize = 9;

    pub fn screen(self) -> Screen {
        Screen::of_lists(match self {
            Self::Overview => return overview(),
            Self::Report => return Screen::page(ReportOn(Period::default()).into()),
            Self::Graphs => return Screen::page(GraphsOf(Reach::Hour, None).into()),
            Self::Handover => return Screen::page(HandoverSince(None).into()),
            Self::Running => vec![List::new("Running", RUNNING, "Nothing is in flight.")],
            Self::Map => vec![List::new("Map", Map::Tree, "The configuration has no parts yet.")],
            Self::Tonight => {
                vec![List::new("Tonight", Forecasts::TONIGHT, "Nothing is going, and nothing is due in a day.")]
            }
            Self::Cases => vec![List::new("Cases", CaseFilter::default(), NO_CASES)],
            Self::Queues => vec![List::new("Queues", QUEUES, NO_QUEUES), nodes()],
            Self::Failures => vec![List::new("Failures", FAILURES, NO_FAILURES), requeues()],
            Self::Jobs => vec![cases("Batch Job cases", CaseKind::Job, "No Batch Job cases. N creates one.")],
            Self::Schedules => vec![List::new("Schedules", SCHEDULES, NO_SCHEDULES)],
            Self::Ingestion => vec![cases("Ingestion cases", CaseKind::Ingest, NO_INGESTIONS), listeners()],
            Self::Disputes => vec![List::linked(disputes(DisputeFilter::default()))],
            Self::Audit => vec![List::new("Audit log", AuditFilter::default(), NO_AUDIT)],
            Self::Steps => vec![
                List::new("Steps", STEPS, "No types of your own. Add [cases.NAME] to the configuration."),
                cases("Your own cases", CaseKind::User, "No cases. batchq case open TYPE JSON opens one."),
            ],
            Self::Flows => vec![
                cases("Flow runs", CaseKind::Flow, "No runs. R on a flow below starts one."),
                List::new("Flows", FLOWS, "No flows. Add [flows.NAME] to the configuration."),
            ],
            Self::Listeners => vec![listeners()],
            Self::Nodes => vec![nodes()],
            Self::Groups => {
                vec![List::new("Access groups", GROUPS, "None. Add [access_groups.NAME] to the configuration.")]
            }
            Self::Requeues => vec![requeues()],
            Self::Work => vec![List::new("Needs a person", WorkList, "Nothing waits for a person.")],
            Self::Alerts => vec![attention()],
            Self::Approvals => vec![List::new("Approvals", Approvals, NO_APPROVALS)],
        })
    }

    /// For tabs that must fit in 80 columns.
    pub fn short_name(self) -> String {
        match self {
            Self::Failures => "Failed".into(),
            Self::Schedules => "Sched".into(),
            Self::Ingestion => "Ingest".into(),
            _ => self.to_string(),
        }
    }

    pub fn about(self) -> &'static str {
        match self {
            Self::Overview => "What needs attention, Visa's reads, the backlog, jobs and failures",
            Self::Cases => "Cases of every kind, newest first",
            Self::Queues => "Each queue's backlog, rate and times; and the nodes",
            Self::Failures => "Records that have failed for good, by their cause",
            Self::Jobs => "Batch Job cases and their trackers",
            Self::Schedules => "When each schedule last ran, and runs next",
            Self::Ingestion => "The files that have come, and their listeners",
            Self::Disputes => "Disputes, their deadlines and their history",
            Self::Audit => "Who did what, when and why",
            Self::Steps => "How many of your own cases stand at each step",
            Self::Flows => "Data flows and their runs",
            Self::Listeners => "What listens for files, mail, requests and messages",
            Self::Nodes => "The engines that run, and their logs",
            Self::Requeues => "What has become of the records that were retried",
            Self::Work => "What waits for a person",
            Self::Alerts => "All that needs attention",
            Self::Approvals => "Actions that wait for a second operator",
            Self::Report => "The figures of a period",
            Self::Graphs => "Throughput, backlog and failures over time",
            Self::Running => "What is in flight, longest first",
            Self::Map => "How the parts feed one another, with live counts",
            Self::Tonight => "What is going and what is due, and when each should end",
            Self::Groups => "Each access group's limits, and whom they hold back",
            Self::Handover => "What the next shift inherits",
        }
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
        List::new("BatchQ cases", LatestReads, "No cases. Each read of a Visa queue opens one."),
        List::new("Queue backlog", BACKLOG, NO_QUEUES),
        trackers,
        List::new("Failed records", FAILURES, NO_FAILURES),
    ];
    lists.iter_mut().for_each(|list| list.stays_on_top = true);
    let rows: &[&[Pane]] = &[&[At(0)], &[At(1), Detail], &[At(2), At(3)], &[At(4)]];
    Screen { followed: 1, dashboard: Some(rows), ..Screen::of_lists(lists) }
}
