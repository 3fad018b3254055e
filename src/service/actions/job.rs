//! Creating a Batch Job case, and changing one.

use anyhow::Result;

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::cases::AnyCase,
    jobs::{self, Prepared},
    model::{CaseId, Done, DryRun, JobForm, JobStart, Subject, Time},
    service::Service,
};

pub struct Create {
    pub job: String,
    pub form: JobForm,
    pub start: JobStart,
}

impl Action for Create {
    type Output = Done;

    fn subjects(&self, _: &Service) -> Vec<Subject> {
        subjects([&self.job], &self.form)
    }

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let verb = match self.start {
            JobStart::Draft => "Draft",
            JobStart::Pending => "Create",
            JobStart::Active => "Create and activate",
        };
        let prepared = jobs::prepare(&service.groups, &self.job, &self.form, service.db.now()).await?;
        Ok(Proposal::new(format!("{verb} a case of {}", self.job), prepared.describe()))
    }

    async fn dry_run(&self, service: &Service) -> Result<DryRun> {
        rehearse(service, jobs::prepare(&service.groups, &self.job, &self.form, service.db.now()).await?).await
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let prepared = jobs::prepare(&service.groups, &self.job, &self.form, deed.proposal.basis.made_at).await?;
        let mut tx = deed.begin(service).await?;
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
    async fn prepare(&self, service: &Service, now: Time) -> Result<Prepared> {
        jobs::prepare_change(&service.db, &service.groups, self.case, self.job.as_deref(), &self.form, now).await
    }
}

impl Action for Change {
    type Output = Done;

    /// Unless it names a job, the case's own may be any.
    fn subjects(&self, service: &Service) -> Vec<Subject> {
        let jobs = service.config.jobs.keys().filter(|job| self.job.as_ref().is_none_or(|named| named == *job));
        [vec![Subject::Case(self.case)], subjects(jobs, &self.form)].concat()
    }

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        Ok(Proposal::new(format!("Change {}", self.case), self.prepare(service, service.db.now()).await?.describe()))
    }

    async fn dry_run(&self, service: &Service) -> Result<DryRun> {
        rehearse(service, self.prepare(service, service.db.now()).await?).await
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let prepared = self.prepare(service, deed.proposal.basis.made_at).await?;
        let message = format!("Changed {}: {}", self.case, prepared.describe().join("; "));
        let mut tx = deed.begin(service).await?;
        jobs::change(&mut tx, self.case, prepared).await?;
        deed.commit(tx, "case change", &self.case.to_string(), &message).await?;
        Ok(Done { case: Some(self.case), ..Done::saying(message) })
    }
}

fn subjects<'a>(jobs: impl IntoIterator<Item = &'a String>, form: &JobForm) -> Vec<Subject> {
    let definitions = jobs.into_iter().map(|job| Subject::Definition(format!("jobs.{job}")));
    definitions.chain(form.source.clone().map(Subject::File)).collect()
}

/// It runs the job's statement, if only to roll it back.
async fn rehearse(service: &Service, prepared: Prepared) -> Result<DryRun> {
    service.permit()?;
    jobs::dry_run(&service.groups, prepared).await
}
