//! Opening a case of a user's own type, and taking an action at its assignment.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{case_change::DRY_RUN, case_choice::ChoiceArgs, command::ActionCommand, context::ActionContext, version};
use crate::{
    cases::{CaseOrder, Opened},
    model::*,
    service::Service,
};

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
struct CaseActArgs {
    #[command(flatten)]
    cases: ChoiceArgs,
    /// One of the actions or events that `case show` lists
    action: String,
    /// Fields to add to its data; or an event's payload
    #[arg(long, value_name = "JSON")]
    data: Option<String>,
}

pub fn commands() -> Vec<ActionCommand> {
    let about = "Open a case of a type of your own; a key that has had one gives that case";
    let act = |CaseActArgs { cases, action, data }| match cases.choice() {
        CaseChoice::Id(case) => Intent::TakeAction(AssignmentAction { case, action, data }),
        filter => Intent::ChangeCases(filter, CaseChange::Act(action, data)),
    };
    vec![
        ActionCommand::new("case", "open", Intent::OpenCase).help(about, &[r#"loan '{"loan_id":42}'"#]),
        ActionCommand::new("case", "act", act)
            .help(
                "Take an action at a case's assignment, or give it an event that it awaits",
                &[r#"LN-7 approve --data '{"rate":4.5}'"#],
            )
            .dry_run(DRY_RUN),
    ]
}

pub async fn plan_open(service: &Service, plan: Plan, CaseOpening { name, data, anyway }: CaseOpening) -> Result<Plan> {
    let known = Vec::from_iter(service.config.cases.keys().cloned());
    let listed = if known.is_empty() { "none".into() } else { known.join(", ") };
    ensure!(known.contains(&name), "there is no [cases.{name}]; the configuration has: {listed}");
    parsed(&data)?;
    let warnings =
        Vec::from_iter(anyway.then(|| "If its key has had a case, the new one repeats what that did.".into()));
    Ok(Plan { title: format!("Open a case of {name}"), warnings, ..plan })
}

pub async fn open(context: ActionContext<'_>, CaseOpening { name, data, anyway }: CaseOpening) -> Result<Done> {
    let mut tx = context.begin().await?;
    let (case, opened) =
        context.service.user_cases.open_one(&mut tx, &name, parsed(&data)?, context.by, anyway).await?;
    let message = match opened {
        Opened::New => format!("Opened {case}"),
        Opened::Already => format!("{case} is already open with that key; nothing was changed"),
        Opened::Before => {
            format!("{case} has had that key, and has ended; nothing was changed. --anyway opens another")
        }
    };
    Ok(Done {
        already_open: Some(opened != Opened::New),
        ..context.commit_case(tx, "case open", case, &message).await?
    })
}

pub async fn plan_act(service: &Service, mut plan: Plan, act: AssignmentAction) -> Result<Plan> {
    let AssignmentAction { case: id, action, data } = act;
    // Another assignment, or another round of a loop, may have an action of the same name.
    version::pin(service, &mut plan, vec![Dependency::Case(id)]).await?;
    let case = service.case(id).await?;
    let detail = case.users().with_context(|| format!("{id} is not of a type of your own, so it has no actions"))?;
    let needed = CaseStatus::PendingAssignment;
    ensure!(!detail.actions.is_empty(), "{id} is {}; an action needs {needed}, or an await step", case.status);
    let step = detail.step.as_deref().unwrap_or_default();
    let offered = detail.actions.join(" or ");
    ensure!(detail.actions.contains(&action), "{id} has no action {action} at {step}; choose {offered}");
    let data = data.as_deref().map(parsed).transpose()?;
    let own = detail.whole.as_ref().and_then(|whole| whole.data.as_object()).filter(|_| case.status == needed);
    let fields = data.as_ref().and_then(Value::as_object);
    for (name, new) in fields.into_iter().flatten() {
        if own.and_then(|own| own.get(name)).is_some_and(|old| old != new) {
            plan.warnings.push(format!("Its data replaces the case's own {name}."));
        }
    }
    let changes_approved =
        !plan.warnings.is_empty() && service.user_cases.is_approved(&mut service.db.read().await?, id).await?;
    plan.needs_second_person = detail.approve.contains(&action) || changes_approved;
    // The second person must see what else it changes.
    if let Some((own, fields)) = own.zip(fields).filter(|_| plan.needs_second_person) {
        let merged = own.clone().into_iter().chain(fields.clone()).collect();
        plan.details.extend(old_and_new(&Value::Object(own.clone()), &Value::Object(merged)));
    }
    plan.details.push(format!("It has been at {step} since {}.", detail.since.exact(service.config.timezone)));
    let key = detail.key.as_ref().map(|key| format!("key {key}"));
    let facts: String = key.into_iter().chain(detail.columns_in_words()).map(|fact| format!(", {fact}")).collect();
    Ok(Plan { title: format!("Take {action} on {id} ({}{facts})", case.name), ..plan })
}

pub async fn act(
    context: ActionContext<'_>,
    AssignmentAction { case, action, data }: AssignmentAction,
) -> Result<Done> {
    let data = data.as_deref().map(parsed).transpose()?;
    let mut tx = context.begin().await?;
    let standing = context.service.user_cases.take_action(&mut tx, case, &action, data, &context.signature()).await?;
    let message = format!("Took {action}; {standing}");
    context.commit_case(tx, "case act", case, &message).await
}

fn parsed(data: &str) -> Result<Value> {
    CaseOrder::object(data).map(Into::into)
}
