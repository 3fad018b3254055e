//! The commands of an operator's shift: alerts, work, notes, approvals and requeues.

use clap::Subcommand;

use super::output::ListArgs;
use crate::model::ApprovalId;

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
}

#[derive(Subcommand)]
pub enum AlertCommand {
    /// List the attention items, with their ids and owners
    List(ListArgs),
}

#[derive(Subcommand)]
pub enum WorkCommand {
    /// List disputes, cases, records and approvals that wait for a person, nearest deadline first
    List(ListArgs),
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
    List(ListArgs),
    /// Show a proposal with its plan
    Show { id: ApprovalId },
}

/// For a noun whose commands are all declared by actions.
#[derive(Subcommand)]
pub enum ActionsOnly {}
