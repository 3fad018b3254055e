//! Recording what a person did at Visa.

use anyhow::Result;
use async_trait::async_trait;

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::Txn,
    model::{DisputeKey, Done},
    service::Service,
    visa,
};

pub struct Act {
    pub dispute: DisputeKey,
    pub action: String,
}

#[async_trait]
impl Action for Act {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let (DisputeKey { visa_case_number, role }, at) =
            (self.dispute, service.dispute(self.dispute).await?.dispute.assignment);
        let detail = format!("It is at {at}. This records what was done at Visa, and sends nothing.");
        Ok(Proposal::new(format!("{} on {role} dispute {visa_case_number}", self.action), [detail]))
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let mut tx = Txn::begin(&service.db).await?;
        let line = visa::act(&mut tx, &service.config, &service.tables, self.dispute, &self.action, deed.by).await?;
        let target = format!("{} dispute {}", self.dispute.role, self.dispute.visa_case_number);
        let message = format!("{}: {target} is now at {}", line.action, line.to);
        deed.commit(tx, "dispute act", &target, &message).await?;
        Ok(Done::saying(message))
    }
}
