//! Recording what a person did at Visa, and taking that back.

use anyhow::Result;

use super::action::{Action, Deed, Proposal};
use crate::{
    model::{DisputeKey, Done, Move, Subject},
    service::Service,
    store::Tx,
    visa,
};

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

impl Action for Act {
    type Output = Done;

    fn subjects(&self, service: &Service) -> Vec<Subject> {
        let table = service.config.decision_tables.resume.as_deref().map(|file| service.config.path(file));
        [Subject::Dispute(self.dispute)].into_iter().chain(table.map(Subject::File)).collect()
    }

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        Ok(self.work_out(service, &mut service.db.read().await?).await?.1)
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let target = name(self.dispute);
        let mut tx = deed.begin(service).await?;
        let (act, _) = self.work_out(service, &mut tx).await?;
        let line = act.record(&mut tx, &service.config, deed.by, deed.reason).await?;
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

    fn subjects(&self, _: &Service) -> Vec<Subject> {
        vec![Subject::Dispute(self.0)]
    }

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        Ok(self.work_out(service, &mut service.db.read().await?).await?.1)
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let target = name(self.0);
        let mut tx = deed.begin(service).await?;
        let (act, _) = self.work_out(service, &mut tx).await?;
        let line = act.record(&mut tx, &service.config, deed.by, deed.reason).await?;
        let message = format!("Undone: {target} is back at {}", line.to);
        deed.commit(tx, "dispute undo", &target, &message).await?;
        Ok(Done::saying(message))
    }
}
