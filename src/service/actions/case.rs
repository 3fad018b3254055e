//! Changing a case's status. Its type does the work.

use anyhow::{Result, bail};

use super::{
    action::{Action, Deed, Proposal},
    choice::edited,
};
use crate::{
    engine::{CaseRequest, Ticket, cases::AnyCase, places, records, search},
    model::{CaseAction, CaseId, CaseKind, Direction, Done, Paging, RecordFilter, Seen, Status, Subject},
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
        let case = service.case_types.of(self.case.kind)?.owner(AnyCase::read(tx, self.case).await?)?;
        if (self.action, case.kind, self.anyway) == (CaseAction::Retry, CaseKind::Flow, false)
            && let Some(parent) = places::given_up_by(tx, case).await?
        {
            bail!("{parent} has gone on without {case}; see what it did, and add --anyway if the rest is still to do");
        }
        Ok(case)
    }
}

/// The records that a retry of a user's case would run again: its own, and those of the subcase that it waits for.
async fn failed_under(tx: &mut Tx, case: CaseId) -> Result<Vec<Seen>> {
    let mut tickets = Vec::new();
    for (waiter, task) in records::awaited_by(tx, case).await? {
        let mut ids = Vec::from_iter(task);
        if waiter.kind == CaseKind::Job {
            let failed = RecordFilter { case: Some(waiter), failed: true, ..RecordFilter::default() };
            ids = search::ids(tx, &failed, Paging::first(i32::MAX as usize, Direction::Ascending)).await?;
        }
        tickets.extend(tx.all::<Ticket>(Ticket::by_ids(ids)).await?);
    }
    Ok(tickets.iter().map(Ticket::seen).collect())
}

impl Action for OnCase {
    type Output = Done;

    /// Stopping and cancelling are right wherever the case has got to meanwhile.
    fn subjects(&self, _: &Service) -> Vec<Subject> {
        match self.action {
            CaseAction::Stop | CaseAction::Cancel => Vec::new(),
            _ => vec![Subject::Case(self.case)],
        }
    }

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let (&Self { action, ref delete, anyway, .. }, mut tx) = (self, service.db.read().await?);
        let case = self.subject(service, &mut tx).await?;
        let name = AnyCase::read(&mut tx, case).await?.allowing(action)?.name;
        let request = CaseRequest { case, action, delete, anyway, by: &service.session.user, reason: None };
        let (details, mut warnings) = service.case_types.of(case.kind)?.describe(&mut tx, &request).await?;
        let mut records = Vec::new();
        if action == CaseAction::Retry && case.kind == CaseKind::User {
            records = failed_under(&mut tx, case).await?;
            warnings.extend(edited(&records));
        }
        if action == CaseAction::Cancel && case.kind != CaseKind::Flow {
            let unfinished = Vec::from_iter(failed_under(&mut tx, case).await?.iter().map(|seen| seen.0));
            warnings.extend(service.case_types.describe_giving_up(&mut tx, &unfinished).await?);
        }
        let verb = action.to_string();
        let title = format!("{}{} {case} ({name})", verb[..1].to_uppercase(), &verb[1..]);
        Ok(Proposal { warnings, records, asks: !delete.is_empty(), ..Proposal::new(title, details) })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (&Self { action, ref delete, anyway, .. }, mut tx) = (self, deed.begin(service).await?);
        let case = self.subject(service, &mut tx).await?;
        let request = CaseRequest { case, action, delete, anyway, by: deed.by, reason: deed.reason };
        let message = service.case_types.of(case.kind)?.act(&mut tx, &request).await?;
        deed.commit(tx, &format!("case {action}"), &case.to_string(), &message).await?;
        Ok(Done { case: Some(self.case), ..Done::saying(message) })
    }
}
