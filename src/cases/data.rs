//! Changing a case's data, so that no value is lost unnoticed.

use std::collections::BTreeSet;

use serde::Serializer;
use serde_json::{Map, Value};

use super::{
    case::{LoadedCase, Undecided, bad_data},
    stored::Obstacle,
};
use crate::{
    engine::Failure,
    model::{JsonSize, RecordId, Time, mask_json, unmask},
};

/// The field that tells `on_failed` what went wrong.
pub const FAILURE: &str = "failure";

/// What an action's data does to the fields that the case has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Merge {
    Add,
    Replace,
}

/// It is the payload of each `run` step's record.
pub fn within_limits(data: &Value) -> Result<(), Failure> {
    check(JsonSize::of(data.to_string()))
}

fn check(size: JsonSize) -> Result<(), Failure> {
    size.check().map_err(|excess| bad_data(format!("the case's data cannot be kept: {excess}")))
}

/// Of an object with these fields, which are not copied for it.
fn size_of_fields<'a>(fields: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Result<JsonSize, Failure> {
    let mut json = Vec::new();
    serde_json::Serializer::new(&mut json).collect_map(fields).map_err(bad_data)?;
    Ok(JsonSize::of(json))
}

/// The fields that differ, or that only one of the two has.
pub fn changed_fields(old: &Value, new: &Value) -> Vec<String> {
    let names = [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    BTreeSet::from_iter(names.filter(|name| old.get(*name) != new.get(*name)).cloned()).into_iter().collect()
}

impl LoadedCase {
    /// After a failure, the data is as it was.
    pub fn set_data(&mut self, mut data: Value) -> Result<(), Failure> {
        if self.definition.mask {
            mask_json(&mut data);
        }
        within_limits(&data)?;
        self.body.data = data;
        self.body.last_action = None;
        self.row.progress.version += 1;
        Ok(())
    }

    /// The same, for some of its fields.
    pub fn add(&mut self, mut fields: Map<String, Value>) -> Result<(), Failure> {
        if self.definition.mask {
            let mut masked = Value::Object(fields);
            mask_json(&mut masked);
            fields = masked.as_object_mut().map(std::mem::take).unwrap_or_default();
        }
        let own = self.body.data.as_object().into_iter().flatten();
        let (replaced, kept): (Vec<_>, Vec<_>) = own.partition(|(name, _)| fields.contains_key(*name));
        check(size_of_fields(kept.into_iter().chain(&fields))?)?;
        self.growth += size_of_fields(&fields)?.weight().saturating_sub(size_of_fields(replaced)?.weight());
        if let Some(last) = &mut self.body.last_action {
            for name in fields.keys() {
                match self.body.data.get(name) {
                    _ if last.added.contains(name) => {}
                    Some(old) => drop(last.replaced.entry(name.clone()).or_insert_with(|| old.clone())),
                    None => drop(last.added.insert(name.clone())),
                }
            }
        }
        match &mut self.body.data {
            Value::Object(own) => own.extend(fields),
            none => *none = fields.into(),
        }
        self.row.progress.version += 1;
        Ok(())
    }

    fn would_replace(&self, name: &str, new: &Value) -> bool {
        let old = &self.body.data[name];
        !old.is_null() && old != new
    }

    /// Those of these fields for which it has another value.
    pub fn replaced_by(&self, fields: &Map<String, Value>) -> Vec<String> {
        fields.iter().filter(|(name, new)| self.would_replace(name, new)).map(|(name, _)| name.clone()).collect()
    }

    /// Gives what the history is to say of the fields that it had already.
    pub fn merge(&mut self, mut fields: Map<String, Value>, merge: Merge) -> Result<String, Failure> {
        let replaced = self.replaced_by(&fields);
        fields.retain(|name, _| merge == Merge::Replace || !replaced.contains(name));
        self.add(fields)?;
        Ok(match merge {
            _ if replaced.is_empty() => String::new(),
            Merge::Add => format!("; kept its own {}", replaced.join(", ")),
            Merge::Replace => format!("; replaced {}", replaced.join(", ")),
        })
    }

    pub fn results(&mut self) -> &mut BTreeSet<String> {
        self.body.results.get_or_insert_default()
    }

    /// Whether the field with its step's name holds something other than an earlier result.
    pub fn is_result_field_taken(&self) -> bool {
        let step = &self.row.progress.step;
        !self.body.data[step].is_null() && !self.has_result(step)
    }

    /// It goes under the step's name, in place of nothing but an earlier result.
    pub fn keep_result(&mut self, result: Value, now: Time) -> Result<(), Failure> {
        let step = self.row.progress.step.clone();
        if !self.is_result_field_taken() {
            self.add(Map::from_iter([(step.clone(), result)]))?;
            self.results().insert(step);
        } else if result.is_null() {
            self.note(now, format!("gave no result; kept its own {step}"), None);
        } else if self.would_replace(&step, &result) {
            return Err(bad_data(format!("its result would replace the case's own field {step}")));
        }
        Ok(())
    }

    /// The step is not a failure, and must not be done again.
    pub fn refuse_result(&mut self, why: Failure) -> Undecided {
        self.row.progress.obstacle = Some(Obstacle::Result);
        Undecided(format!("the step's work is done, but {why}"))
    }

    /// What an earlier round of a loop gave would pass for this round's.
    pub fn drop_result(&mut self, name: &str) {
        if self.results().remove(name) {
            self.body.data.as_object_mut().and_then(|fields| fields.shift_remove(name));
        }
    }

    /// Data that is at its limit goes on without it.
    pub fn keep_failure(&mut self, failure: Value, now: Time) {
        let replaces = !self.results().contains(FAILURE) && self.would_replace(FAILURE, &failure);
        if self.add(Map::from_iter([(FAILURE.into(), failure)])).is_ok() {
            self.results().insert(FAILURE.into());
            if replaces {
                self.note(now, format!("replaced its own {FAILURE}"), None);
            }
        }
    }

    /// The payload of its step's record was its data, and so is the edited one.
    pub fn take_edit(
        &mut self,
        record: RecordId,
        mut payload: Value,
        now: Time,
        by: Option<&str>,
    ) -> Result<(), Failure> {
        if !payload.is_object() {
            return Err(bad_data(format!(
                "the payload of record {record} is a case's data, and must be a JSON object"
            )));
        }
        let before = self.body.data.clone();
        unmask(&mut payload, &before).map_err(bad_data)?;
        self.set_data(payload)?;
        let changed = changed_fields(&before, &self.body.data);
        if !changed.is_empty() {
            self.note(now, format!("record {record} was edited, which changed {}", changed.join(", ")), by);
        }
        Ok(())
    }
}
