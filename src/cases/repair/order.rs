//! A change as an operator has ordered it, and working it out for one case.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Map, Value};

use super::{
    super::{
        case::LoadedCase,
        context::UserCases,
        data::Merge,
        operate,
        retry::{self, Retry},
    },
    data, jump, migrate,
    outcome::Changed,
    versions::{self, StepMap},
};
use crate::{
    engine::{CaseRequest, Ticket},
    model::{CaseAction, CaseChange, CaseChoice, JsonSize},
    store::Tx,
};

pub struct CaseOrder<'a> {
    pub(super) context: &'a UserCases,
    pub(super) choice: &'a CaseChoice,
    pub(super) change: &'a CaseChange,
    pub(super) by: &'a str,
    pub(super) reason: Option<&'a str>,
    /// An edit's fields, or an action's data.
    pub(super) fields: Option<Map<String, Value>>,
    pub(super) renamed: StepMap,
}

impl<'a> CaseOrder<'a> {
    pub fn new(
        context: &'a UserCases,
        choice: &'a CaseChoice,
        change: &'a CaseChange,
        by: &'a str,
        reason: Option<&'a str>,
    ) -> Result<Self> {
        let mut order = Self { context, choice, change, by, reason, fields: None, renamed: BTreeMap::new() };
        match change {
            CaseChange::Edit(json, _) | CaseChange::Act(_, Some(json)) => order.fields = Some(Self::object(json)?),
            CaseChange::Migrate(pairs) => order.renamed = versions::step_map(pairs)?,
            _ => {}
        }
        Ok(order)
    }

    /// A case's data, or fields for it, as an operator has typed that.
    pub fn object(json: &str) -> Result<Map<String, Value>> {
        JsonSize::of(json).check().context("the data is refused")?;
        match serde_json::from_str(json).map_err(|error| anyhow!("the data is not JSON: {error}"))? {
            Value::Object(fields) => Ok(fields),
            _ => Err(anyhow!(r#"the data must be a JSON object, such as {{"amount": 5}}"#)),
        }
    }

    pub(super) fn request(&self, case: &LoadedCase, action: CaseAction, anyway: bool) -> CaseRequest<'a> {
        CaseRequest { anyway, reason: self.reason, ..CaseRequest::new(case.row.id, action, self.by) }
    }

    /// It stores nothing. An error says why the case cannot be changed.
    pub(super) async fn work_out(&self, tx: &mut Tx, case: &LoadedCase) -> Result<Changed> {
        let Self { context, by, .. } = *self;
        let mut changed = Changed::of(case);
        match self.change {
            CaseChange::Migrate(_) => changed = migrate::migrate(context, case, &self.renamed, tx.now(), by)?,
            CaseChange::Edit(_, removed) => {
                data::edit(tx, context, &mut changed, self.fields.clone().unwrap_or_default(), removed, by).await?
            }
            CaseChange::GoTo(step, anyway) => {
                // A trial's cases, or those of a run that was cut off, may match the filter again.
                let is_repeat = self.choice.id().is_none() && case.row.progress.sent_to.as_ref() == Some(step);
                ensure!(*anyway || !is_repeat, "it has been sent to {step} before; add --anyway to send it again");
                jump::go_to(tx, context, &mut changed, step, by).await?
            }
            CaseChange::Undo => jump::undo(tx, &mut changed, by).await?,
            CaseChange::Act(action, _) => {
                let data = self.fields.clone().map(|fields| (fields.into(), Merge::Replace));
                case.clone().answer(action, data, tx.now(), by)?;
                if let Some(assign) = case.assignment() {
                    let replaced = self.fields.iter().flat_map(|fields| case.replaced_by(fields));
                    changed.warnings.extend(replaced.map(|name| format!("Its data replaces the case's own {name}.")));
                    changed.needs_second_person = assign.approve.contains(action)
                        || (!changed.warnings.is_empty() && case.is_approved(&context.config));
                }
            }
            &CaseChange::Operate(action, anyway) => {
                case.row.clone().allowing(action)?;
                if action == CaseAction::Retry && !anyway {
                    refuse_doubt(tx, context, case).await?;
                }
                (changed.details, changed.warnings) =
                    operate::describe(tx, context, case, &self.request(case, action, anyway)).await?;
            }
        }
        Ok(changed)
    }
}

/// A filter must not sweep up a call that may have been made.
async fn refuse_doubt(tx: &mut Tx, context: &UserCases, case: &LoadedCase) -> Result<()> {
    if let Retry::Requeue(record) | Retry::Resend(record) = retry::plan(tx, context, case, false).await? {
        let doubt = tx.optional::<Ticket>(Ticket::by_ids([record])).await?.and_then(|ticket| ticket.doubt());
        ensure!(doubt.is_none(), "it waits for a record {}; look first, then add --anyway", doubt.unwrap_or_default());
    }
    Ok(())
}
