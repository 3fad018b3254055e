//! Opening a case of a user's own type, and taking an action at its assignment.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::{command::ActionCommand, context::ActionContext, version};
use crate::{
    model::{AssignmentAction, CaseOpening, CaseStatus, Dependency, Done, Intent, Plan},
    service::Service,
};

pub fn commands() -> Vec<ActionCommand> {
    let about = "Open a case of a type of your own; a key that is open already gives that case";
    vec![
        ActionCommand::new("case", "open", Intent::OpenCase).help(about, &[r#"loan '{"loan_id":42}'"#]),
        ActionCommand::new("case", "act", Intent::TakeAction)
            .help("Take an action at a case's assignment", &[r#"LN-7 approve --data '{"rate":4.5}'"#]),
    ]
}

pub async fn plan_open(service: &Service, plan: Plan, CaseOpening { name, data }: CaseOpening) -> Result<Plan> {
    let known = Vec::from_iter(service.config.cases.keys().cloned());
    let listed = if known.is_empty() { "none".into() } else { known.join(", ") };
    ensure!(known.contains(&name), "there is no [cases.{name}]; the configuration has: {listed}");
    parsed(&data)?;
    Ok(Plan { title: format!("Open a case of {name}"), ..plan })
}

pub async fn open(context: ActionContext<'_>, CaseOpening { name, data }: CaseOpening) -> Result<Done> {
    let mut tx = context.begin().await?;
    let (case, is_new) = context.service.user_cases.open_one(&mut tx, &name, parsed(&data)?, context.by).await?;
    let message = match is_new {
        true => format!("Opened {case}"),
        false => format!("{case} is already open with that key; nothing was changed"),
    };
    Ok(Done { already_open: Some(!is_new), ..context.commit_case(tx, "case open", case, &message).await? })
}

pub async fn plan_act(service: &Service, mut plan: Plan, act: AssignmentAction) -> Result<Plan> {
    let AssignmentAction { case: id, action, data } = act;
    // Another assignment, or another round of a loop, may have an action of the same name.
    version::pin(service, &mut plan, vec![Dependency::Case(id)]).await?;
    let case = service.case(id).await?;
    let detail = case.users().with_context(|| format!("{id} is not of a type of your own, so it has no actions"))?;
    let needed = CaseStatus::PendingAssignment;
    ensure!(case.status == needed, "{id} is {}; an action needs {needed}", case.status);
    let step = detail.step.as_deref().unwrap_or_default();
    let offered = detail.actions.join(" or ");
    ensure!(detail.actions.contains(&action), "{id} has no action {action} at {step}; choose {offered}");
    let data = data.as_deref().map(parsed).transpose()?;
    for (name, new) in data.iter().filter_map(Value::as_object).flatten() {
        if detail.whole.as_ref().and_then(|whole| whole.data.get(name)).is_some_and(|old| old != new) {
            plan.warnings.push(format!("Its data replaces the case's own {name}."));
        }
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
    let standing = context.service.user_cases.take_action(&mut tx, case, &action, data, context.by).await?;
    let message = format!("Took {action}; {standing}");
    context.commit_case(tx, "case act", case, &message).await
}

fn parsed(data: &str) -> Result<Value> {
    let data: Value = serde_json::from_str(data).map_err(|error| anyhow!("the data is not JSON: {error}"))?;
    ensure!(data.is_object(), r#"the data must be a JSON object, such as {{"amount": 5}}"#);
    Ok(data)
}
