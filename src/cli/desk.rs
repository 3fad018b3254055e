//! The commands of an operator's shift: alerts, work, notes, approvals and requeues.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::Subcommand;

use super::{output::ListArgs, session::Cli};
use crate::{
    model::{ApprovalId, Intent, Subject, WorkFilter},
    rows::{ALERTS, Approvals, WorkList},
};

#[derive(Subcommand)]
pub enum DeskCommand {
    /// List, acknowledge and snooze what needs attention
    #[command(subcommand)]
    Alert(AlertCommand),
    /// List what waits for a person, take it, and act on it
    #[command(subcommand)]
    Work(WorkCommand),
    /// Add a note to a case, a dispute or a record, or for the next shift
    Note {
        /// Where a number names several things: record/7, issuer/7 or acquirer/7
        #[arg(required_unless_present = "shift")]
        id: Option<String>,
        #[arg(required_unless_present = "shift")]
        text: Option<String>,
        /// A note for the handover
        #[arg(long, value_name = "TEXT", conflicts_with_all = ["id", "text"])]
        shift: Option<String>,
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
    List {
        #[command(flatten)]
        filter: WorkFilter,
        #[command(flatten)]
        list: ListArgs,
    },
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

impl Cli<'_> {
    pub async fn desk(&self, command: DeskCommand) -> Result<()> {
        match command {
            DeskCommand::Alert(AlertCommand::List(list)) => self.list(ALERTS.into(), list).await,
            DeskCommand::Work(WorkCommand::List { filter, list }) => {
                self.list(if filter == WorkFilter::default() { WorkList.into() } else { filter.into() }, list).await
            }
            DeskCommand::Work(WorkCommand::Take(ids)) => self.act(Intent::Take(self.waiting(ids).await?)).await,
            DeskCommand::Work(WorkCommand::Release(ids)) => self.act(Intent::GiveBack(self.waiting(ids).await?)).await,
            DeskCommand::Work(WorkCommand::Act { action, ids }) => {
                self.act(Intent::on_each(&self.waiting(ids).await?, &action)?).await
            }
            DeskCommand::Note { id: Some(id), text, .. } => {
                self.act_because(Intent::Note(vec![self.service.subject(&id, false).await?]), text.as_deref()).await
            }
            DeskCommand::Note { id: None, shift, .. } => self.act_because(Intent::ShiftNote, shift.as_deref()).await,
            DeskCommand::Approval(ApprovalCommand::List(list)) => self.list(Approvals.into(), list).await,
            DeskCommand::Approval(ApprovalCommand::Show { id }) => self.show(Subject::Approval(id).into()).await,
        }
    }

    async fn waiting(&self, WorkIds { ids }: WorkIds) -> Result<Vec<Subject>> {
        let mut subjects = BTreeSet::new();
        for id in ids {
            subjects.insert(self.service.subject(&id, true).await?);
        }
        Ok(subjects.into_iter().collect())
    }
}
