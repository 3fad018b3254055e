//! Recording what a person did at Visa, and taking that back.

use anyhow::{Result, ensure};
use async_trait::async_trait;

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::Txn,
    model::{DisputeKey, Done, Move},
    service::Service,
    store::Tx,
    visa,
};

const MOVED_ON: &str = "has moved on since this was shown; look at it again";

fn name(key: DisputeKey) -> String {
    format!("{} dispute {}", key.role, key.visa_case_number)
}

pub struct Act {
    pub dispute: DisputeKey,
    pub action: String,
}

impl Act {
    async fn work_out(&self, service: &Service, tx: &mut Tx) -> Result<(visa::Act, Proposal)> {
        let act = visa::Act::new(tx, &service.config, &service.tables, self.dispute, &self.action).await?;
        let Move { action, from, to, .. } = &act.line;
        let (from, is_final) = (from.as_ref().unwrap_or(to), to.is_resolved() && from.as_ref() != Some(to));
        let way = if from == to { format!("It stays at {to}.") } else { format!("It moves from {from} to {to}.") };
        let details = [format!("{way} This records what was done at Visa, and sends nothing.")];
        let warnings = Vec::from_iter(is_final.then(|| format!("This closes the dispute as {to}.")));
        let proposal =
            Proposal { warnings, is_final, ..Proposal::new(format!("{action} on {}", name(self.dispute)), details) };
        Ok((act, proposal))
    }
}

#[async_trait]
impl Action for Act {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        Ok(self.work_out(service, &mut service.db.read().await?).await?.1)
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (target, mut tx) = (name(self.dispute), Txn::begin(&service.db).await?);
        visa::Act::lock(&mut tx).await?;
        let (act, proposal) = self.work_out(service, &mut tx).await?;
        ensure!(proposal.details == deed.proposal.details, "{target} {MOVED_ON}");
        let line = act.record(&mut tx, &service.config, deed.by, deed.reason).await?;
        let message = format!("{}: {target} is now at {}", line.action, line.to);
        deed.commit(tx, "dispute act", &target, &message).await?;
        Ok(Done::saying(message))
    }
}

pub struct Undo(pub DisputeKey);

impl Undo {
    async fn work_out(&self, tx: &mut Tx) -> Result<(visa::Act, Proposal)> {
        let (act, Move { action, by, at, .. }, warnings) = visa::undoing(tx, self.0).await?;
        let details = [
            format!("{} recorded it at {at}. The dispute goes back to {}.", by.unwrap_or_default(), act.line.to),
            "The history keeps both moves, and the outcomes queue is told. Nothing is sent to Visa.".into(),
        ];
        Ok((act, Proposal { warnings, ..Proposal::new(format!("Undo {action} on {}", name(self.0)), details) }))
    }
}

#[async_trait]
impl Action for Undo {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        Ok(self.work_out(&mut service.db.read().await?).await?.1)
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (target, mut tx) = (name(self.0), Txn::begin(&service.db).await?);
        visa::Act::lock(&mut tx).await?;
        let (act, proposal) = self.work_out(&mut tx).await?;
        ensure!(proposal.details == deed.proposal.details, "{target} {MOVED_ON}");
        let message = format!(
            "Undone: {target} is back at {}",
            act.record(&mut tx, &service.config, deed.by, deed.reason).await?.to
        );
        deed.commit(tx, "dispute undo", &target, &message).await?;
        Ok(Done::saying(message))
    }
}
