//! Migrating users' cases, editing their data, sending them to a step and undoing an action; and any action by filter.

use anyhow::{Context, Result, bail};

use super::{
    case_choice::{ChoiceArgs, CommonChoiceArgs},
    command::ActionCommand,
    context::ActionContext,
    version,
};
use crate::{
    cases::CaseOrder,
    config::Does,
    engine::{cases::AnyCase, cluster::nodes},
    model::*,
    service::Service,
    store::{Signal, acting, audit},
};

pub const DRY_RUN: &str = "Say what would happen, and change nothing";

#[derive(clap::Args)]
struct MigrateArgs {
    #[command(flatten)]
    cases: CommonChoiceArgs,
    /// OLD=NEW for each step that has been renamed. A name alone takes only the cases that stand at that step
    #[arg(long, value_name = "OLD=NEW")]
    step: Vec<String>,
    /// Only those with this status, such as Open-Stopped
    #[arg(long, conflicts_with = "id")]
    status: Option<CaseStatus>,
}

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
struct CaseEditArgs {
    #[command(flatten)]
    cases: ChoiceArgs,
    /// The fields to set. The others stay as they are
    #[arg(value_name = "JSON")]
    fields: String,
    /// A field to take away
    #[arg(long, value_name = "FIELD")]
    remove: Vec<String>,
}

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
struct GoToArgs {
    #[command(flatten)]
    cases: ChoiceArgs,
    /// The step to go to
    #[arg(value_name = "STEP")]
    to: String,
    /// With a filter: also the cases that were last sent to this same step
    #[arg(long)]
    anyway: bool,
}

pub fn commands() -> Vec<ActionCommand> {
    let migrate = |MigrateArgs { cases, mut step, status }| {
        // Any further name alone is refused as no map.
        let only = step.iter().position(|step| !step.contains('=')).map(|at| step.remove(at));
        match cases.choice(only.clone(), status) {
            one @ CaseChoice::Id(_) => {
                Intent::ChangeCases(one, CaseChange::Migrate(step.into_iter().chain(only).collect()))
            }
            many => Intent::ChangeCases(many, CaseChange::Migrate(step)),
        }
    };
    let edit =
        |CaseEditArgs { cases, fields, remove }| Intent::ChangeCases(cases.choice(), CaseChange::Edit(fields, remove));
    let go_to = |GoToArgs { cases, to, anyway }| Intent::ChangeCases(cases.choice(), CaseChange::GoTo(to, anyway));
    let undo = |cases: ChoiceArgs| Intent::ChangeCases(cases.choice(), CaseChange::Undo);
    let commands = [
        ActionCommand::new("case", "migrate", migrate).help(
            "Give open cases the current steps of their type; nothing that was done is done again",
            &["--type claim --dry-run", "--type claim --step review=check"],
        ),
        ActionCommand::new("case", "edit", edit).help(
            "Set fields of a case's data; its deadlines are counted again",
            &[r#"CL-7 '{"received":"2026-12-10"}'"#],
        ),
        ActionCommand::new("case", "goto", go_to).help(
            "Send a case to a step; one that has ended is reopened",
            &["CL-7 reverse", "--type claim --step outcome reverse --dry-run"],
        ),
        ActionCommand::new("case", "undo", undo)
            .help("Take back a person's last action on a case, if nothing has followed from it", &["CL-7"]),
    ];
    commands.map(|command| command.dry_run(DRY_RUN)).into()
}

pub async fn plan(service: &Service, plan: Plan, choice: CaseChoice, change: CaseChange) -> Result<Plan> {
    Ok(work_out(service, plan, &choice, &change).await?.0)
}

impl Service {
    /// A plan, with what it says as figures.
    pub async fn try_change(&self, choice: CaseChoice, change: CaseChange) -> Result<(Plan, CaseTrial)> {
        self.permit()?;
        let plan = Plan::new(Intent::ChangeCases(choice.clone(), change.clone()), self.db.now());
        let (mut plan, trial) = acting(work_out(self, plan, &choice, &change)).await?;
        self.warn_of_approval(&mut plan);
        Ok((plan, trial))
    }
}

async fn work_out(
    service: &Service,
    mut plan: Plan,
    choice: &CaseChoice,
    change: &CaseChange,
) -> Result<(Plan, CaseTrial)> {
    let name = match choice {
        CaseChoice::Id(id) => AnyCase::read(&mut service.db.read().await?, *id).await?.name,
        CaseChoice::Filter(filter) => filter.name.clone(),
    };
    let one = choice.id().filter(|_| !change.holds_anywhere()).map(Dependency::Case);
    let definitions = definitions(service, &name, change).into_iter().map(Dependency::Definition);
    version::pin(service, &mut plan, one.into_iter().chain(definitions).collect()).await?;
    let (trial, cases) =
        CaseOrder::new(&service.user_cases, choice, change, &service.session.user, None)?.try_out().await?;

    let remark = |remark: &TrialRemark| match choice {
        CaseChoice::Id(_) => remark.text.clone(),
        CaseChoice::Filter(_) if remark.cases.first().is_some_and(|id| remark.text.starts_with(&format!("{id} "))) => {
            format!("{}{}.", remark.text.trim_end_matches('.'), and_others(remark.count))
        }
        CaseChoice::Filter(_) => format!("{}: {}", named(remark), remark.text),
    };
    plan.warnings.extend(trial.repeats.iter().chain(&trial.warnings).map(remark));
    plan.warnings.extend(trial.refused.iter().map(|why| format!("Left as it is, {}.", remark(why))));
    for step in &trial.steps {
        let place = step.step.as_ref().map_or("Ended".into(), |step| format!("At {step}"));
        let renamed = step.to.as_ref().map(|to| format!(", to go to {to}")).unwrap_or_default();
        let count = choice.id().map_or(format!(": {}", counted(step.cases as i64, "case")), |_| String::new());
        plan.details.push(format!("{place}{count}{renamed}."));
        plan.details.extend(deadlines(service, step));
        if step.deadlines_passed > 0 {
            let count = counted(step.deadlines_passed as i64, "deadline");
            plan.warnings
                .push(format!("{place}, {count} will have passed already, and what follows that happens at once."));
        }
    }
    plan.details.extend(trial.details.iter().map(remark));
    if let CaseChange::Migrate(_) = change {
        plan.warnings.extend(stale_nodes(service, &name).await?);
    }
    let whom = match choice {
        CaseChoice::Id(id) => format!("{id} ({name})"),
        CaseChoice::Filter(filter) => format!("{} {}", counted(cases.len() as i64, "case"), filter.in_words()),
    };
    let [title, _] = change.in_words(&whom);
    // After an edit, it is a retry that would repeat anything.
    let repeats = matches!(change, CaseChange::GoTo(..)) && !trial.repeats.is_empty();
    let asks = !cases.is_empty() && (choice.id().is_none() || repeats);
    let left = trial.refused.iter().map(|why| why.count).sum();
    Ok((Plan { title, cases, left, asks, needs_second_person: trial.needs_second_person, ..plan }, trial))
}

/// The sections of the configuration that the change would go by.
fn definitions(service: &Service, name: &str, change: &CaseChange) -> Vec<String> {
    let steps = service.config.cases.get(name).into_iter().flat_map(|case| &case.steps.0);
    let queues =
        steps.filter_map(
            |step| if let Does::Run { queue, .. } = &step.does { Some(format!("queues.{queue}")) } else { None },
        );
    match change {
        CaseChange::Migrate(_) => vec![format!("cases.{name}")],
        CaseChange::GoTo(..) | CaseChange::Operate(CaseAction::Retry, _) => queues.collect(),
        _ => Vec::new(),
    }
}

/// `CL-1, CL-2, CL-3 and 40 more`.
fn named(remark: &TrialRemark) -> String {
    let ids = Vec::from_iter(remark.cases.iter().take(3).map(ToString::to_string));
    match remark.count - ids.len() {
        0 => ids.join(", "),
        more => format!("{} and {} more", ids.join(", "), thousands(more as i64)),
    }
}

fn deadlines(service: &Service, step: &ChangeAtStep) -> Option<String> {
    let MovedDeadline { case, from, to } = step.deadlines.first()?;
    let local = |time: Time| time.dated(service.config.timezone);
    let [from, to] = [from, to].map(|time| time.map_or("none".into(), local));
    Some(format!("  The deadline of {case} moves from {from} to {to}{}.", and_others(step.deadlines_moved)))
}

async fn stale_nodes(service: &Service, name: &str) -> Result<Option<String>> {
    let section = format!("cases.{name}");
    let ours = service.work.config.definitions.get(&section);
    let nodes = nodes::list(&mut service.db.read().await?).await?;
    let stale = nodes
        .iter()
        .find(|node| node.alive && node.config.definitions.get(&section).is_some_and(|own| Some(own) != ours));
    Ok(stale.map(|node| {
        format!("Node {} has another [{section}], and opens cases with that; first run: batchq reload", node.name)
    }))
}

/// The cases go a transaction's worth at a time, and each transaction brings the one audit entry up to date.
pub async fn perform(context: ActionContext<'_>, choice: CaseChoice, change: CaseChange) -> Result<Done> {
    let service = context.service;
    let all = &context.plan.cases;
    let by = context.signature();
    let order = CaseOrder::new(&service.user_cases, &choice, &change, &by, context.reason)?;
    let target = match &choice {
        CaseChoice::Id(id) => id.to_string(),
        CaseChoice::Filter(filter) => format!("cases {}", filter.in_words()),
    };
    let in_words = |changed: usize| match &choice {
        CaseChoice::Id(id) => change.in_words(&id.to_string())[1].clone(),
        CaseChoice::Filter(filter) => {
            change.in_words(&format!("{} {}", counted(changed as i64, "case"), filter.in_words()))[1].clone()
        }
    };
    let mut entry = None;
    let mut done = 0;
    let mut changed = 0;
    let mut first_left = None;
    while done < all.len() {
        let part = async {
            let mut tx = context.begin().await?;
            let results = order.perform(&mut tx, &all[done..]).await?;
            if let (Some(id), Some(Err(why))) = (choice.id(), results.first()) {
                bail!("nothing was changed: {id} cannot be changed: {why:#}");
            }
            let result = in_words(changed + results.iter().filter(|result| result.is_ok()).count());
            match entry {
                Some(entry) => audit::set_result(&mut tx, entry, &context.signed(&result)).await?,
                None => entry = Some(context.log(&mut tx, &format!("case {}", change.verb()), &target, &result).await?),
            }
            tx.signal(Signal::Changed);
            tx.commit_and_give_way().await?;
            Ok(results)
        };
        let results = match part.await {
            cut_off @ Err(_) if changed > 0 => {
                cut_off.context(format!("{}, and no more; run it again for the rest", in_words(changed)))?
            }
            results => results?,
        };
        for (SeenCase(id, _), result) in all[done..].iter().zip(&results) {
            match result {
                Ok(()) => changed += 1,
                Err(why) => drop(first_left.get_or_insert_with(|| format!("{id}, as {why:#}"))),
            }
        }
        done += results.len();
        (context.progress)(done as u64);
    }
    let mut message = in_words(changed);
    if let Some(id) = choice.id() {
        message += &format!("; {}", service.user_cases.standing(&mut service.db.read().await?, id).await?);
    }
    if context.plan.left > 0 {
        message += &format!("; left {} that cannot be changed", thousands(context.plan.left as i64));
    }
    if let Some(first) = first_left {
        message +=
            &format!("; skipped {} that had changed meanwhile, such as {first}", thousands((done - changed) as i64));
    }
    let skipped = done - changed + context.plan.left;
    Ok(Done {
        changed: Some(changed as i64),
        skipped: Some(skipped as i64),
        case: choice.id(),
        ..Done::saying(storable(&message))
    })
}
