//! Creating a Batch Job case, and changing one.

use anyhow::Result;

use super::{command::ActionCommand, context::ActionContext, version};
use crate::{
    engine::cluster::tunings::Tunings,
    jobs::{self, Prepared},
    model::{CaseId, CaseStatus, Dependency, Done, DryRun, Intent, JobForm, Plan, QueueName},
    service::Service,
};

#[derive(clap::Args)]
struct CreateJobArgs {
    name: String,
    #[command(flatten)]
    form: JobForm,
    /// Keep it as a draft
    #[arg(long, conflicts_with = "activate")]
    draft: bool,
    /// Activate it at once
    #[arg(long)]
    activate: bool,
}

#[derive(clap::Args)]
struct ChangeJobArgs {
    id: CaseId,
    /// Another job, for a draft
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    #[command(flatten)]
    form: JobForm,
}

pub fn commands() -> Vec<ActionCommand> {
    let create = |CreateJobArgs { name: job, form, draft, activate }| match (draft, activate) {
        (true, _) => Intent::CreateJob { job, form, start: CaseStatus::Draft },
        (_, true) => Intent::CreateJob { job, form, start: CaseStatus::Active },
        _ => Intent::CreateJob { job, form, start: CaseStatus::PendingActivation },
    };
    let change = |ChangeJobArgs { id, job, form }| Intent::ChangeJob { case: id, job, form };
    let example = "fix-currency --off-hours 06:00-22:00 --auto-complete when-done --activate";
    let changed = "BJ-3 --records 500 --off-hours 06:00-22:00";
    vec![
        ActionCommand::new("job", "create", create)
            .help("Create a case of a configured job; it is Pending-Activation unless told otherwise", &[example])
            .dry_run("Count its records and try a sample, rolled back; create nothing"),
        ActionCommand::new("case", "change", change)
            .help("Change a Batch Job case that is a draft or is stopped", &[changed]),
    ]
}

pub async fn plan_create(
    service: &Service,
    mut plan: Plan,
    job: String,
    form: JobForm,
    start: CaseStatus,
) -> Result<Plan> {
    version::pin(service, &mut plan, dependencies([&job], &form)).await?;
    let verb = match start {
        CaseStatus::Draft => "Draft",
        CaseStatus::Active => "Create and activate",
        _ => "Create",
    };
    let prepared = jobs::prepare(&service.groups, &job, &form, plan.basis.made_at).await?;
    Ok(Plan { title: format!("{verb} a case of {job}"), details: prepared.lines, ..plan })
}

pub async fn try_create(service: &Service, job: String, form: JobForm) -> Result<DryRun> {
    rehearse(service, jobs::prepare(&service.groups, &job, &form, service.db.now()).await?).await
}

pub async fn create(context: ActionContext<'_>, job: String, form: JobForm, start: CaseStatus) -> Result<Done> {
    let prepared = jobs::prepare(&context.service.groups, &job, &form, context.plan.basis.made_at).await?;
    let mut tx = context.begin().await?;
    let case = jobs::create(&mut tx, prepared, start, context.by).await?;
    let message = format!("Created {case} of {job}; it is {start}");
    context.commit_case(tx, "job create", case, &message).await
}

pub async fn plan_change(
    service: &Service,
    mut plan: Plan,
    case: CaseId,
    job: Option<String>,
    form: JobForm,
) -> Result<Plan> {
    // Unless it names a job, the case's own may be any.
    let jobs = service.config.jobs.keys().filter(|name| job.as_ref().is_none_or(|named| named == *name));
    let dependencies = [vec![Dependency::Case(case)], dependencies(jobs, &form)].concat();
    version::pin(service, &mut plan, dependencies).await?;
    let now = plan.basis.made_at;
    let prepared = jobs::prepare_change(&service.groups, case, job.as_deref(), &form, now).await?;
    let tunings = Tunings::read(&mut service.db.read().await?).await?;
    if form.rate.is_some() && tunings.of(&QueueName::jobs(), case.number).is_some_and(|tuning| tuning.rate.is_some()) {
        plan.warnings
            .push(format!("{case} keeps its tuned rate until that ends; `batchq case tune {case} --reset` ends it."));
    }
    Ok(Plan { title: format!("Change {case}"), details: prepared.lines, ..plan })
}

pub async fn try_change(service: &Service, case: CaseId, job: Option<String>, form: JobForm) -> Result<DryRun> {
    let now = service.db.now();
    rehearse(service, jobs::prepare_change(&service.groups, case, job.as_deref(), &form, now).await?).await
}

pub async fn change(context: ActionContext<'_>, case: CaseId, job: Option<String>, form: JobForm) -> Result<Done> {
    let now = context.plan.basis.made_at;
    let prepared = jobs::prepare_change(&context.service.groups, case, job.as_deref(), &form, now).await?;
    let message = format!("Changed {case}: {}", prepared.lines.join("; "));
    let mut tx = context.begin().await?;
    jobs::change(&mut tx, case, prepared).await?;
    context.commit_case(tx, "case change", case, &message).await
}

pub async fn count(service: &Service, intent: Intent) -> Result<i64> {
    let groups = &service.groups;
    match intent {
        Intent::CreateJob { job, form, .. } => {
            jobs::count(groups, jobs::prepare(groups, &job, &form, service.db.now()).await?).await
        }
        Intent::Case(case, _) => jobs::count_of_case(groups, case).await,
        _ => anyhow::bail!("only a job selects records"),
    }
}

fn dependencies<'a>(jobs: impl IntoIterator<Item = &'a String>, form: &JobForm) -> Vec<Dependency> {
    let definitions = jobs.into_iter().map(|job| Dependency::Definition(format!("jobs.{job}")));
    definitions.chain(form.source.clone().map(Dependency::File)).collect()
}

/// It runs the job's statement, if only to roll it back.
async fn rehearse(service: &Service, prepared: Prepared) -> Result<DryRun> {
    service.permit()?;
    jobs::dry_run(&service.groups, prepared).await
}
