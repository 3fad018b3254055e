//! Opening a case of a user's own type, and taking an action at its assignment.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::action::{Action, Deed, Proposal};
use crate::{
    engine::Txn,
    model::{CaseId, CaseStatus, Done, Subject},
    service::Service,
};

fn parsed(data: &str) -> Result<Value> {
    let data: Value = serde_json::from_str(data).map_err(|error| anyhow!("the data is not JSON: {error}"))?;
    ensure!(data.is_object(), r#"the data must be a JSON object, such as {{"amount": 5}}"#);
    Ok(data)
}

pub struct Open {
    pub name: String,
    pub data: String,
}

impl Action for Open {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let (name, known) = (&self.name, Vec::from_iter(service.config.cases.keys().cloned()));
        ensure!(
            known.contains(name),
            "there is no [cases.{name}]; the configuration has: {}",
            if known.is_empty() { "none".into() } else { known.join(", ") }
        );
        parsed(&self.data).map(|_| Proposal::new(format!("Open a case of {name}"), []))
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let mut tx = Txn::begin(&service.db).await?;
        let (case, is_new) = service.user_cases.open_one(&mut tx, &self.name, parsed(&self.data)?, deed.by).await?;
        let message = if is_new {
            format!("Opened {case}")
        } else {
            format!("{case} is already open with that key; nothing was changed")
        };
        deed.commit(tx, "case open", &case.to_string(), &message).await?;
        Ok(Done { case: Some(case), already_open: Some(!is_new), ..Done::saying(message) })
    }
}

pub struct Take {
    pub case: CaseId,
    pub action: String,
    pub data: Option<String>,
}

impl Action for Take {
    type Output = Done;

    /// Another assignment, or another round of a loop, may have an action of the same name.
    fn subjects(&self, _: &Service) -> Vec<Subject> {
        vec![Subject::Case(self.case)]
    }

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let (Self { case: id, action, data }, case) = (self, service.case(self.case).await?);
        let detail =
            case.users().with_context(|| format!("{id} is not of a type of your own, so it has no actions"))?;
        ensure!(
            case.status == CaseStatus::PendingAssignment,
            "{id} is {}; an action needs {}",
            case.status,
            CaseStatus::PendingAssignment
        );
        let step = detail.step.as_deref().unwrap_or_default();
        ensure!(
            detail.actions.contains(action),
            "{id} has no action {action} at {step}; choose {}",
            detail.actions.join(" or ")
        );
        let data = data.as_deref().map(parsed).transpose()?;
        let given = data.iter().filter_map(Value::as_object).flatten();
        let replaced = given.filter(|(name, new)| {
            detail.whole.as_ref().and_then(|whole| whole.data.get(name)).is_some_and(|old| old != *new)
        });
        let warnings = replaced.map(|(name, _)| format!("Its data replaces the case's own {name}.")).collect();
        let stay = format!("It has been at {step} since {}.", detail.since.exact(service.config.timezone));
        Ok(Proposal { warnings, ..Proposal::new(format!("Take {action} on {id} ({})", case.name), [stay]) })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let Self { case, action, data } = self;
        let mut tx = deed.begin(service).await?;
        let standing = service
            .user_cases
            .take_action(&mut tx, *case, action, data.as_deref().map(parsed).transpose()?, deed.by)
            .await?;
        let message = format!("Took {action}; {standing}");
        deed.commit(tx, "case act", &case.to_string(), &message).await?;
        Ok(Done { case: Some(*case), ..Done::saying(message) })
    }
}
