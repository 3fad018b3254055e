//! Carrying the edit of a record into its case, and that of a case into the cases that wait for it.

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value};

use super::{case::LoadedCase, context::UserCases, data::changed_fields};
use crate::{
    config::{CaseStep, Does},
    engine::{RecordEdit, cases::places},
    model::{CaseId, CaseKind, RecordId, RecordKind},
    store::Tx,
};

#[derive(Default)]
pub struct Carried {
    /// As the edit leaves them.
    pub cases: Vec<LoadedCase>,
    pub warnings: Vec<String>,
    /// It is an edit of the first case itself, and not of its record.
    is_of_case: bool,
}

/// A field that had a value, and now has another or is gone.
struct FieldChange {
    name: String,
    old: Value,
    new: Option<Value>,
}

/// Saves nothing. An error refuses the edit.
pub async fn carry(tx: &mut Tx, context: &UserCases, edit: &RecordEdit, by: &str) -> Result<Carried> {
    let record = edit.ticket.id;
    let mut carried = Carried::default();
    let Some(child) = edit.case else { return Ok(carried) };
    let mut changes = Vec::new();
    if edit.ticket.kind == RecordKind::Task {
        let mut case = context.read(tx, child).await?;
        ensure!(!case.row.status.is_resolved(), "{child} has ended, so record {record} will not run again");
        ensure!(case.task() == Some(record), "{child} has gone on without record {record}, which will not run again");
        let before = case.body.data.clone();
        case.take_edit(record, edit.new.clone(), tx.now(), Some(by))?;
        changes = carried.add(tx, context, case, &before, None).await?;
    } else if child.kind == CaseKind::User
        && let Some(mut notice_of) = context.load(tx, vec![child]).await?.pop()
    {
        notice_of.note(tx.now(), format!("record {record} was edited"), Some(by));
        carried.warnings.push(format!("The record only tells of {child}, whose data stays as it is."));
        carried.cases.push(notice_of);
        return Ok(carried);
    }
    carried.upwards(tx, context, child, changes, Some(record), by).await?;
    Ok(carried)
}

impl Carried {
    /// For a case whose data an operator has edited, and was as `before`. The case is the first of those that it gives.
    pub async fn from_case(
        tx: &mut Tx,
        context: &UserCases,
        case: LoadedCase,
        before: &Value,
        by: &str,
    ) -> Result<Self> {
        let mut carried = Self { is_of_case: true, ..Self::default() };
        let id = case.row.id;
        let changes = carried.add(tx, context, case, before, None).await?;
        carried.upwards(tx, context, id, changes, None, by).await?;
        Ok(carried)
    }

    /// Takes the changes to each open case above `child`. They are those of this `record`, or else of the case itself.
    async fn upwards(
        &mut self,
        tx: &mut Tx,
        context: &UserCases,
        mut child: CaseId,
        mut changes: Vec<FieldChange>,
        record: Option<RecordId>,
        by: &str,
    ) -> Result<()> {
        let what = record.map_or("the data".into(), |record| format!("record {record}"));
        while let Some(id) = places::parent(tx, child).await?
            && let Some(mut parent) =
                context.load(tx, vec![id]).await?.pop().filter(|case| !case.row.status.is_resolved())
        {
            let before = parent.body.data.clone();
            take_changes(&mut parent, child, &changes)?;
            let changed = changed_fields(&before, &parent.body.data);
            let effect =
                if changed.is_empty() { String::new() } else { format!(", which changed {}", changed.join(", ")) };
            parent.note(tx.now(), format!("{what} of {child} was edited{effect}"), Some(by));
            if changed.is_empty() && !changes.is_empty() {
                self.warnings.push(format!("The data of its parent {id} stays as it is."));
            }
            changes = self.add(tx, context, parent, &before, Some(child)).await?;
            child = id;
        }
        Ok(())
    }

    /// Checks what has changed in a case's data, and gives that. The edit came up through the subcase `from`.
    async fn add(
        &mut self,
        tx: &mut Tx,
        context: &UserCases,
        case: LoadedCase,
        before: &Value,
        from: Option<CaseId>,
    ) -> Result<Vec<FieldChange>> {
        let id = case.row.id;
        let data = &case.body.data;
        let changed = changed_fields(before, data);
        let key_of = |data| context.key_of(&case.definition, data).ok();
        ensure!(
            key_of(before) == key_of(data),
            "the edit would change the key of {id}; cancel it, and open another case"
        );
        let change = |name: &String| {
            let old = before.get(name).filter(|old| !old.is_null())?.clone();
            Some(FieldChange { name: name.clone(), old, new: data.get(name).cloned() })
        };
        let changes = Vec::from_iter(changed.iter().filter_map(change));
        if !changed.is_empty() && (from.is_some() || !self.is_of_case) {
            self.warnings.push(format!("The data of {id} changes too: {}.", changed.join(", ")));
        }
        if !changes.is_empty() {
            self.warnings.extend(steps_done(&case));
            for (subcase, _) in places::working_subcases(tx, id).await?.into_iter().filter(|(id, _)| Some(*id) != from)
            {
                if subcase.kind == CaseKind::User {
                    let other = context.read(tx, subcase).await?;
                    refuse_stale(&other, changes.iter().find(|change| other.body.data[&change.name] == change.old))?;
                }
                self.warnings.push(format!("Its subcase {subcase} goes on with what it was given."));
            }
        }
        self.cases.push(case);
        Ok(changes)
    }
}

/// A parent that waits for the subcase takes each change of a field that it has too. Its version goes up in any case.
fn take_changes(parent: &mut LoadedCase, child: CaseId, changes: &[FieldChange]) -> Result<()> {
    let is_waiting = parent.subcase() == Some(child);
    let is_mapped = matches!(parent.step().map(|step| &step.does), Some(Does::Open { data: Some(_), .. }));
    let mut fields: Map<_, _> = parent.body.data.as_object().cloned().unwrap_or_default();
    for change in changes {
        let is_shared = fields.get(&change.name) == Some(&change.old);
        match &change.new {
            Some(new) if is_shared && is_waiting => drop(fields.insert(change.name.clone(), new.clone())),
            None if is_shared && is_waiting => drop(fields.shift_remove(&change.name)),
            _ if is_shared || (is_waiting && is_mapped && holds(&parent.body.data, &change.old)) => {
                refuse_stale(parent, Some(change))?
            }
            _ => {}
        }
    }
    Ok(parent.set_data(fields.into())?)
}

fn holds(data: &Value, wanted: &Value) -> bool {
    match data {
        _ if data == wanted => true,
        Value::Array(items) => items.iter().any(|item| holds(item, wanted)),
        Value::Object(fields) => fields.values().any(|field| holds(field, wanted)),
        _ => false,
    }
}

/// For a case that has the old value and cannot take the new one.
fn refuse_stale(case: &LoadedCase, change: Option<&FieldChange>) -> Result<()> {
    let present = case.step().filter(|_| case.task().is_some() || !case.has_begun_step());
    let ahead = case.definition.steps.after(&case.row.progress.step, case.has_begun_step());
    match (change, present.into_iter().chain(ahead).find(|step| step.has_effect())) {
        (Some(FieldChange { name, .. }), Some(CaseStep { name: step, .. })) => bail!(
            "{0} has the old value of {name} too, and its step {step} would use that; first run: batchq case edit {0} JSON",
            case.row.id
        ),
        _ => Ok(()),
    }
}

/// The warning of what has been done with the old values.
fn steps_done(case: &LoadedCase) -> Option<String> {
    let progress = &case.row.progress;
    let is_done = |step: &&CaseStep| {
        let has_used_data = step.has_effect() || matches!(step.does, Does::Set(_) | Does::Assign(_));
        has_used_data && step.name != progress.step && progress.reached.contains(&step.name)
    };
    let done = Vec::from_iter(case.definition.steps.0.iter().filter(is_done).map(|step| step.name.as_str()));
    let id = case.row.id;
    let steps = done.join(", ");
    (!done.is_empty()).then(|| format!("{id} has done {steps} with the old values, and does not do that again."))
}
