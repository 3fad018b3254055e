//! What the commands of a shift ask of the service, and what they print.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{
    desk_args::{AlertCommand, ApprovalCommand, DeskCommand, WorkCommand, WorkIds},
    session::Cli,
};
use crate::{
    model::{Intent, Subject},
    rows::{ALERTS, Approvals, WorkList},
};

impl Cli<'_> {
    pub async fn desk(&self, command: DeskCommand) -> Result<()> {
        match command {
            DeskCommand::Alert(AlertCommand::List(list)) => self.list(ALERTS.into(), list).await,
            DeskCommand::Work(WorkCommand::List(list)) => self.list(WorkList.into(), list).await,
            DeskCommand::Work(WorkCommand::Take(ids)) => self.act(Intent::Take(self.waiting(ids).await?)).await,
            DeskCommand::Work(WorkCommand::Release(ids)) => self.act(Intent::GiveBack(self.waiting(ids).await?)).await,
            DeskCommand::Work(WorkCommand::Act { action, ids }) => {
                self.act(Intent::on_each(&self.waiting(ids).await?, &action)?).await
            }
            DeskCommand::Note { id, text } => {
                self.act_because(Intent::Note(vec![self.service.subject(&id, false).await?]), Some(&text)).await
            }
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
