//! Changing a case's status. Its type does the work.

use anyhow::Result;

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::{CaseRequest, Txn, cases::AnyCase},
    model::{CaseAction, CaseId, Done, Status},
    service::Service,
    store::Tx,
};

pub struct OnCase {
    pub case: CaseId,
    pub action: CaseAction,
    pub delete: Vec<Status>,
    pub anyway: bool,
}

impl OnCase {
    pub fn new(case: CaseId, action: CaseAction) -> Self {
        Self { case, action, delete: Vec::new(), anyway: false }
    }

    async fn subject(&self, service: &Service, tx: &mut Tx) -> Result<CaseId> {
        service.case_types.of(self.case.kind)?.owner(AnyCase::read(tx, self.case).await?)
    }
}

impl Action for OnCase {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let (&Self { action, ref delete, anyway, .. }, mut tx) = (self, service.db.read().await?);
        let case = self.subject(service, &mut tx).await?;
        let name = AnyCase::read(&mut tx, case).await?.allowing(action)?.name;
        let request = CaseRequest { case, action, delete, anyway, by: &service.session.user, reason: None };
        let (details, warnings) = service.case_types.of(case.kind)?.describe(&mut tx, &request).await?;
        let verb = action.to_string();
        let title = format!("{}{} {case} ({name})", verb[..1].to_uppercase(), &verb[1..]);
        Ok(Proposal { warnings, asks: !delete.is_empty(), ..Proposal::new(title, details) })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (&Self { action, ref delete, anyway, .. }, mut tx) = (self, Txn::begin(&service.db).await?);
        let case = self.subject(service, &mut tx).await?;
        let request = CaseRequest { case, action, delete, anyway, by: deed.by, reason: deed.reason };
        let message = service.case_types.of(case.kind)?.act(&mut tx, &request).await?;
        deed.commit(tx, &format!("case {action}"), &case.to_string(), &message).await?;
        Ok(Done { case: Some(self.case), ..Done::saying(message) })
    }
}
