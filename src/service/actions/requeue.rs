//! Cancelling what is left of a requeue, or bringing it forward.

use anyhow::{Result, ensure};

use super::action::{Action, Deed, Proposal};
use crate::{
    config::AfterFailure,
    engine::{
        Txn,
        requeues::{self, Change},
    },
    model::{Done, Receipt, RequeueId, counted},
    service::Service,
};

pub struct ChangeRequeue(pub RequeueId, pub Change);

impl ChangeRequeue {
    /// Its command, and what it does.
    fn words(&self) -> [&str; 4] {
        match self.1 {
            Change::Cancel => [
                "requeue cancel",
                "Cancel",
                "Put back",
                "Those that it has not yet tried go back to where it found them.",
            ],
            Change::Hurry => {
                ["requeue run-now", "Bring forward", "Brought forward", "It starts now. A pace that it has stays."]
            }
        }
    }
}

impl Action for ChangeRequeue {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let (Self(id, change), [_, verb, _, detail]) = (self, self.words());
        let Receipt { what, pending, not_before, .. } = requeues::receipt(&mut service.db.read().await?, *id).await?;
        ensure!(pending > 0, "requeue {id} has finished");
        ensure!(*change == Change::Cancel || not_before > Some(service.db.now()), "requeue {id} has begun already");
        let title = format!("{verb} requeue {id}, with {} pending", counted(pending, "record"));
        let records = requeues::untried(&mut service.db.read().await?, *id).await?;
        Ok(Proposal { records, ..Proposal::new(title, [what, detail.into()]) })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (Self(id, change), [command, _, done, _]) = (self, self.words());
        deed.commit(Txn::begin(&service.db).await?, command, &id.to_string(), &deed.proposal.title).await?;
        let waiting = service.config.queues.iter().filter(|(_, queue)| queue.after_failure() == AfterFailure::Wait);
        let waiting = Vec::from_iter(waiting.map(|(name, _)| name.clone()));
        let changed = requeues::change(&service.db, *id, *change, &waiting).await? as i64;
        Ok(Done {
            changed: Some(changed),
            ..Done::saying(format!("{done} {} of requeue {id}", counted(changed, "record")))
        })
    }
}
