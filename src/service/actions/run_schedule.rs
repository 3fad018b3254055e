//! Running a schedule now.

use anyhow::Result;
use async_trait::async_trait;

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::{Txn, schedules},
    model::{Done, ScheduleName},
    service::Service,
};

pub struct RunSchedule(pub ScheduleName);

#[async_trait]
impl Action for RunSchedule {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let detail =
            format!("It runs as soon as its last run has ended. Its timing stays: {}.", service.timing(&self.0)?);
        Ok(Proposal::new(format!("Run {} now", self.0), [detail]))
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (name, mut tx) = (&self.0, Txn::begin(&service.db).await?);
        schedules::request_run(&mut tx, name, service.timing(name)?, deed.by).await?;
        let message = format!("Asked for a run of {name}");
        deed.commit(tx, "schedule run", name.as_str(), &message).await?;
        Ok(Done::saying(message))
    }
}
