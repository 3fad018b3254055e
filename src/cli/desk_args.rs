//! The commands of an operator's shift: alerts, work, approvals, search and reports.

use clap::Subcommand;

use super::output::{List, PagedList};
use crate::model::{ApprovalId, AuditFilter, AuditId, Period, QueueName, Reach};

#[derive(Subcommand)]
pub enum DeskCommand {
    /// List, acknowledge and snooze what needs attention
    #[command(subcommand)]
    Alert(AlertCommand),
    /// List what waits for a person, take it, and act on it
    #[command(subcommand)]
    Work(WorkCommand),
    /// Add a note to a case, a dispute or a record
    Note {
        /// Where a number names several things: record/7, issuer/7 or acquirer/7
        id: String,
        text: String,
    },
    /// List, approve and reject the actions that wait for a second operator
    #[command(subcommand)]
    Approval(ApprovalCommand),
    /// Cancel a requeue, or bring a scheduled one forward
    #[command(subcommand)]
    Requeue(ActionsOnly),
    /// Find by any number, amount, merchant, key or file name; an id gives its whole story
    Find {
        #[arg(required = true, allow_negative_numbers = true)]
        text: Vec<String>,
    },
    /// Report on a period, by default the last 24 hours
    Report {
        #[command(flatten)]
        period: Period,
        /// Print CSV that is safe to open in a spreadsheet
        #[arg(long)]
        csv: bool,
    },
    /// List the points of the console's graphs: throughput, backlog and failures
    Graphs {
        #[arg(long, default_value = "hour")]
        last: Reach,
        /// Only this queue's
        #[arg(long)]
        queue: Option<QueueName>,
    },
    /// List who did what, when and why, newest first
    Audit {
        #[command(flatten)]
        filter: AuditFilter,
        /// List the records behind this entry instead
        #[arg(long, value_name = "ENTRY", conflicts_with_all = ["search", "user", "since", "until"])]
        records: Option<AuditId>,
        #[command(flatten)]
        list: PagedList,
    },
}

#[derive(Subcommand)]
pub enum AlertCommand {
    /// List the attention items, with their ids and owners
    List(List),
}

#[derive(Subcommand)]
pub enum WorkCommand {
    /// List disputes, cases, records and approvals that wait for a person, nearest deadline first
    List(List),
    /// Show items as yours
    Take(WorkIds),
    /// Give items back
    Release(WorkIds),
    /// Take one action on one or many
    Act {
        /// One of the actions that `work list --json` gives
        action: String,
        #[command(flatten)]
        ids: WorkIds,
    },
}

#[derive(clap::Args)]
pub struct WorkIds {
    /// As `work list` gives them; where a number names several things: record/7, issuer/7 or acquirer/7
    #[arg(value_name = "ID", required = true)]
    pub ids: Vec<String>,
}

#[derive(Subcommand)]
pub enum ApprovalCommand {
    /// List the proposals, newest first
    List(List),
    /// Show a proposal with its plan
    Show { id: ApprovalId },
}

/// For a noun whose commands are all declared by actions.
#[derive(Subcommand)]
pub enum ActionsOnly {}
