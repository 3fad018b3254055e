//! Creating a Batch Job case, and changing one.

use anyhow::{Result, ensure};

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::{Txn, cases::AnyCase},
    jobs::{self, Prepared},
    model::{CaseId, Done, DryRun, JobForm, JobStart},
    service::Service,
};

pub struct Create {
    pub job: String,
    pub form: JobForm,
    pub start: JobStart,
}

impl Action for Create {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let verb = match self.start {
            JobStart::Draft => "Draft",
            JobStart::Pending => "Create",
            JobStart::Active => "Create and activate",
        };
        let prepared = jobs::prepare(&service.groups, &self.job, &self.form).await?;
        Ok(Proposal::new(format!("{verb} a case of {}", self.job), prepared.describe()))
    }

    async fn dry_run(&self, service: &Service) -> Result<DryRun> {
        rehearse(service, jobs::prepare(&service.groups, &self.job, &self.form).await?).await
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let prepared = confirmed(jobs::prepare(&service.groups, &self.job, &self.form).await?, deed)?;
        let mut tx = Txn::begin(&service.db).await?;
        let case = jobs::create(&mut tx, prepared, self.start, deed.by).await?;
        let message = format!("Created {case} of {}; it is {}", self.job, AnyCase::read(&mut tx, case).await?.status);
        deed.commit(tx, "job create", &case.to_string(), &message).await?;
        Ok(Done { case: Some(case), ..Done::saying(message) })
    }
}

pub struct Change {
    pub case: CaseId,
    pub job: Option<String>,
    pub form: JobForm,
}

impl Change {
    async fn prepare(&self, service: &Service) -> Result<Prepared> {
        jobs::prepare_change(&service.db, &service.groups, self.case, self.job.as_deref(), &self.form).await
    }
}

impl Action for Change {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        Ok(Proposal::new(format!("Change {}", self.case), self.prepare(service).await?.describe()))
    }

    async fn dry_run(&self, service: &Service) -> Result<DryRun> {
        rehearse(service, self.prepare(service).await?).await
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let prepared = confirmed(self.prepare(service).await?, deed)?;
        let (message, mut tx) =
            (format!("Changed {}: {}", self.case, prepared.describe().join("; ")), Txn::begin(&service.db).await?);
        jobs::change(&mut tx, self.case, prepared).await?;
        deed.commit(tx, "case change", &self.case.to_string(), &message).await?;
        Ok(Done { case: Some(self.case), ..Done::saying(message) })
    }
}

/// A console follows its file, which may have been edited while the plan was on the screen.
fn confirmed(prepared: Prepared, deed: &Deed) -> Result<Prepared> {
    let is_same = deed.proposal.details.iter().any(|line| line.contains(prepared.fingerprint.as_str()));
    ensure!(is_same, "the job has been edited since this was shown; press Esc and look at it again");
    Ok(prepared)
}

/// It runs the job's statement, if only to roll it back.
async fn rehearse(service: &Service, prepared: Prepared) -> Result<DryRun> {
    service.permit()?;
    jobs::dry_run(&service.groups, prepared).await
}
