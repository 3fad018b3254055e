//! Recording what a person did at Visa, and taking that back.

use anyhow::{Result, ensure};

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::Txn,
    model::{DisputeKey, Done, Move},
    service::Service,
    store::Tx,
    visa,
};

fn name(key: DisputeKey) -> String {
    format!("{} dispute {}", key.role, key.visa_case_number)
}

/// Records the move, if it is still the one that was shown.
async fn record(
    tx: &mut Txn,
    service: &Service,
    deed: &Deed<'_>,
    key: DisputeKey,
    (act, now): (visa::Act, Proposal),
) -> Result<Move> {
    ensure!(now.details == deed.proposal.details, "{} has moved on since this was shown; look at it again", name(key));
    act.record(tx, &service.config, deed.by, deed.reason).await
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

impl Action for Act {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        Ok(self.work_out(service, &mut service.db.read().await?).await?.1)
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (target, mut tx) = (name(self.dispute), Txn::begin(&service.db).await?);
        visa::Act::lock(&mut tx).await?;
        let worked_out = self.work_out(service, &mut tx).await?;
        let line = record(&mut tx, service, deed, self.dispute, worked_out).await?;
        let message = format!("{}: {target} is now at {}", line.action, line.to);
        deed.commit(tx, "dispute act", &target, &message).await?;
        Ok(Done::saying(message))
    }
}

pub struct Undo(pub DisputeKey);

impl Undo {
    async fn work_out(&self, service: &Service, tx: &mut Tx) -> Result<(visa::Act, Proposal)> {
        let (act, Move { action, by, at, .. }, warnings) = visa::undoing(tx, self.0).await?;
        let at = at.exact(service.config.timezone);
        let details = [
            format!("{} recorded it at {at}. The dispute goes back to {}.", by.unwrap_or_default(), act.line.to),
            "The history keeps both moves, and the outcomes queue is told. Nothing is sent to Visa.".into(),
        ];
        Ok((act, Proposal { warnings, ..Proposal::new(format!("Undo {action} on {}", name(self.0)), details) }))
    }
}

impl Action for Undo {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        Ok(self.work_out(service, &mut service.db.read().await?).await?.1)
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (target, mut tx) = (name(self.0), Txn::begin(&service.db).await?);
        visa::Act::lock(&mut tx).await?;
        let worked_out = self.work_out(service, &mut tx).await?;
        let line = record(&mut tx, service, deed, self.0, worked_out).await?;
        let message = format!("Undone: {target} is back at {}", line.to);
        deed.commit(tx, "dispute undo", &target, &message).await?;
        Ok(Done::saying(message))
    }
}
