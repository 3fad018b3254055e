//! What an edit of a record, or a new configuration, means for the calls that have been made.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use serde_json::Value;

use super::{
    case::FlowCase,
    identity::{Listed, StepId, is_same_input, outline, takes_row},
    journal::{self, Effect, JournalEntry, step_name},
    owners,
    row::{Row, SURROUNDINGS, loosely},
    spill::Spill,
};
use crate::{
    config::{CallStep, Config, StepKind},
    engine::{BATCH, RecordEdit},
    files::fold,
    model::{RecordId, RecordKind, counted},
    rules::Expression,
    store::Tx,
};

/// A flow's steps as a row meets them, those of the flows that it calls included. One that has an effect comes with
/// its name among these entries.
fn unfold<'a>(
    config: &'a Config,
    flow: &str,
    outer: &str,
    entries: &[JournalEntry],
) -> Vec<(Listed<'a>, Option<String>)> {
    let mut steps = Vec::new();
    for listed in outline(config, flow) {
        let name = listed.id.as_ref().map(|id| step_name(outer, id, entries));
        if let Some((inner, name)) = listed.step.call().and_then(|call| call.handler.kind.flow()).zip(name.as_ref()) {
            steps.extend(unfold(config, inner, name, entries));
        }
        steps.push((listed, name));
    }
    steps
}

/// Whether an edit changes a step's input.
#[derive(Clone, Copy, PartialEq)]
enum Impact {
    No,
    Perhaps,
    Surely,
}

/// Follows an edit through the steps.
struct Spread {
    old: Row,
    new: Row,
    edited: Vec<String>,
    /// The fields that the steps so far may now give otherwise.
    derived: Vec<String>,
    /// One of those steps gives fields that the configuration does not name.
    is_open: bool,
}

fn has(names: &[String], name: &str) -> bool {
    names.iter().any(|own| fold(own) == fold(name))
}

impl Spread {
    fn new(RecordEdit { ticket, old, new, .. }: &RecordEdit) -> Self {
        let [old, new] = [old, new].map(|payload| {
            let row = if ticket.kind == RecordKind::Tracker { &payload["row"] } else { payload };
            row.as_object().cloned().unwrap_or_default()
        });
        let edited = old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name)).cloned().collect();
        Self { old, new, edited, derived: Vec::new(), is_open: false }
    }

    fn reaches<'e>(&self, expressions: impl IntoIterator<Item = &'e Expression>) -> bool {
        let mut names = expressions.into_iter().flat_map(Expression::names);
        names.any(|name| self.is_open || name == "payload" || has(&self.edited, name) || has(&self.derived, name))
    }

    /// `input` is the row that the call was made with.
    fn reach_of_call(&self, call: &CallStep, input: Option<Row>) -> Impact {
        let handler = &call.handler.kind;
        let names = Vec::from_iter(handler.expressions().into_iter().flat_map(Expression::names));
        let takes_all = takes_row(handler) || names.iter().any(|name| *name == "payload");
        let is_edited = match &input {
            Some(input) => !is_same_input(handler, input, &self.applied_to(input)),
            None => takes_all || names.iter().any(|name| has(&self.edited, name)),
        };
        let is_the_payloads = |name: &str| {
            let own = |row| loosely(row, name).map(|(_, value)| value);
            own(&self.old).is_some_and(|value: &Value| input.as_ref().is_none_or(|input| own(input) == Some(value)))
        };
        let is_derived = |name: &&String| {
            has(&self.derived, name)
                || (self.is_open && !is_the_payloads(name) && !SURROUNDINGS.contains(&name.as_str()))
        };
        if is_edited {
            Impact::Surely
        } else if names.iter().any(is_derived) || (takes_all && (self.is_open || !self.derived.is_empty())) {
            // Without its input there is nothing to compare the new one with.
            if input.is_some() { Impact::Perhaps } else { Impact::Surely }
        } else {
            Impact::No
        }
    }

    fn applied_to(&self, row: &Row) -> Row {
        let mut row = row.clone();
        for name in &self.edited {
            let own = loosely(&row, name).map_or(name, |(own, _)| own).clone();
            match self.new.get(name) {
                Some(value) => row.insert(own, value.clone()),
                None => row.shift_remove(&own),
            };
        }
        row
    }

    /// Goes past one step, and says whether the edit reaches its input.
    fn pass(&mut self, Listed { flow, step, .. }: &Listed, input: Option<Row>) -> Impact {
        let renamed = flow.columns.iter().filter(|(from, _)| has(&self.edited, from) || has(&self.derived, from));
        self.derived.extend(Vec::from_iter(renamed.map(|(_, to)| to.clone())));
        let reach = match &step.kind {
            StepKind::Call(call) => self.reach_of_call(call, input),
            StepKind::Decide { .. } => Impact::Perhaps,
            _ if self.reaches(step.expressions()) => Impact::Perhaps,
            _ => Impact::No,
        };
        let is_chosen_anew = self.reaches(&step.when);
        if reach == Impact::No && !is_chosen_anew {
            return reach;
        }
        match &step.kind {
            StepKind::Filter(_) | StepKind::RejectIf { .. } => {}
            StepKind::Set(values) => {
                let changed = values.iter().filter(|(_, value)| is_chosen_anew || self.reaches([*value]));
                self.derived.extend(Vec::from_iter(changed.map(|(name, _)| name.clone())));
            }
            StepKind::Window(window) => self.derived.extend(window.count.iter().chain(window.sum.keys()).cloned()),
            StepKind::Call(CallStep { field: Some(field), .. }) => self.derived.push(field.clone()),
            StepKind::Call(_) | StepKind::Lookup(_) | StepKind::Decide { .. } => self.is_open = true,
        }
        reach
    }
}

#[derive(Default)]
pub struct EditPlan {
    pub warnings: Vec<String>,
    /// As they are to be stored with the edit. Only their calls can be made again.
    pub entries: Vec<JournalEntry>,
}

pub async fn of_edit(tx: &mut Tx, config: &Config, edit: &RecordEdit) -> Result<EditPlan> {
    let row = edit.ticket.id.to_string();
    let mut spread = Spread::new(edit);
    let mut plan = EditPlan::default();
    let flow = owners::flows_of(tx, config, &[&row]).await?.remove(&row).flatten();
    let Some(flow) = flow.filter(|_| !spread.edited.is_empty()) else { return Ok(plan) };
    let entries = journal::of_rows(tx, &[&row]).await?.remove(&row).unwrap_or_default();
    let steps = unfold(config, &flow, "", &entries);
    let loosened = |entry: &JournalEntry| JournalEntry { is_binding: false, ..entry.clone() };
    for (listed, name) in &steps {
        let own = entries.iter().filter(|entry| Some(&entry.step) == name.as_ref());
        let latest = own.max_by_key(|entry| (entry.is_binding, entry.was_made(), entry.version));
        let reach = match spread.pass(listed, latest.and_then(JournalEntry::input)) {
            // An earlier edit has reached it.
            Impact::No if latest.is_some_and(|entry| !entry.is_binding) => Impact::Perhaps,
            reach => reach,
        };
        let Some(name) = name.as_ref().filter(|_| reach != Impact::No) else { continue };
        plan.warnings.extend(latest.and_then(|entry| edit_warning(&listed.title, &entry.effect, reach)));
        match latest.filter(|entry| entry.is_binding) {
            Some(entry) => plan.entries.push(loosened(entry)),
            // SQL that was cut off has left no entry, and its receipt must not answer for other input.
            None if let Some(id) = listed.id.as_ref().filter(|_| listed.step.call().is_some()) => {
                plan.entries.push(loosened(&JournalEntry::next(&row, name.clone(), id, &entries)));
            }
            None => {}
        }
    }
    // A step that has been taken out may be put back.
    let is_gone = |entry: &&JournalEntry| !steps.iter().any(|(_, name)| name.as_ref() == Some(&entry.step));
    plan.entries.extend(entries.iter().filter(is_gone).map(loosened));
    Ok(plan)
}

fn edit_warning(title: &str, effect: &Effect, reach: Impact) -> Option<String> {
    let past = match effect {
        Effect::Answered(_) | Effect::Unjudged(..) | Effect::Investigated(_) => "has been made",
        Effect::InDoubt => "has not been answered, and may still have taken effect",
        _ => return None,
    };
    let why = match reach {
        Impact::Surely => "because the edit changes its input",
        _ => "if the steps before it now give it other input",
    };
    Some(format!("The call `{title}` {past}. A retry makes it again, under a new key, {why}."))
}

/// The warning for records that are to be dismissed or cancelled, if any of them has made a call.
pub async fn of_giving_up(tx: &mut Tx, records: &[RecordId]) -> Result<Option<String>> {
    let mut first = None;
    let mut count = 0_i64;
    for page in records.chunks(BATCH) {
        let rows = Vec::from_iter(page.iter().map(RecordId::to_string));
        let found = journal::of_rows(tx, &Vec::from_iter(rows.iter().map(String::as_str))).await?;
        for entries in rows.iter().filter_map(|row| found.get(row)) {
            let made = entries.iter().filter(|entry| entry.was_made());
            let Some(surest) = made.min_by_key(|entry| matches!(entry.effect, Effect::InDoubt)) else { continue };
            first.get_or_insert_with(|| surest.clone());
            count += 1;
        }
    }
    Ok(first.map(|JournalEntry { row, title, effect, .. }| {
        let made = match effect {
            Effect::InDoubt => format!("Record {row} may have made its call {title}, which would stay done."),
            _ => format!("Record {row} has made its call {title}, which stays done."),
        };
        match count - 1 {
            0 => made,
            others => format!("{made} Calls of {} stay done too.", counted(others, "other record")),
        }
    }))
}

/// It goes by the journal alone, since the old configuration is known only to the nodes.
pub async fn of_reload(tx: &mut Tx, new: &Config) -> Result<Vec<String>> {
    let spills = Spill::in_use(tx).await?;
    of_spills(tx, new, spills).await
}

/// A warning for each call that a run would make again if it went on.
pub async fn repeated_calls(tx: &mut Tx, config: &Config, run: &FlowCase) -> Result<Vec<String>> {
    of_spills(tx, config, Vec::from_iter(run.progress.spill)).await
}

async fn of_spills(tx: &mut Tx, new: &Config, spills: Vec<Spill>) -> Result<Vec<String>> {
    let mut counts = BTreeMap::<_, i64>::new();
    for spill in spills {
        let mut after = String::new();
        loop {
            let page = journal::rows_after(tx, spill, &after, BATCH).await?;
            let Some(last) = page.last() else { break };
            let rows = Vec::from_iter(page.iter().map(String::as_str));
            let flows: HashMap<_, _> = owners::flows_of(tx, new, &rows).await?;
            for (row, entries) in journal::of_rows(tx, &rows).await? {
                let Some(Some(flow)) = flows.get(&row) else { continue };
                for (old, new) in made_again(new, flow, &entries) {
                    *counts.entry((flow.clone(), old, new)).or_default() += 1;
                }
            }
            after = last.clone();
        }
    }
    let warning = |((flow, old, new), count): ((String, String, String), i64)| {
        let made = format!("Flow {flow} has made the call `{old}` for {}", counted(count, "unfinished row"));
        match old == new {
            true => format!("{made}. What that step does has changed, so the call would be made again."),
            false => format!("{made}, and no longer has that step. If `{new}` stands for it, the call is made again."),
        }
    };
    Ok(counts.into_iter().map(warning).collect())
}

/// The title of each call that was made and that the flow no longer has, and that of the new call in its place.
fn made_again(config: &Config, flow: &str, entries: &[JournalEntry]) -> Vec<(String, String)> {
    let steps = unfold(config, flow, "", entries);
    // Among steps that do just the same, the order alone may have given it to the wrong one.
    let is_sure = |id: &StepId, entry: &JournalEntry| {
        id.twins.len() == 1 || id.own().title == entry.title || id.own().when == entry.when
    };
    let is_kept = |entry: &JournalEntry| {
        let own = steps.iter().filter(|(_, name)| name.as_ref() == Some(&entry.step));
        own.filter_map(|(listed, _)| listed.id.as_ref()).any(|id| is_sure(id, entry))
    };
    // A flow whose call has been answered is not entered again.
    let is_passed = |step: &str| {
        let is_answered = |outer: &&JournalEntry| outer.is_binding && matches!(outer.effect, Effect::Answered(_));
        entries.iter().filter(is_answered).any(|outer| is_kept(outer) && step.starts_with(&format!("{}_", outer.step)))
    };
    let is_new = |name: &String| !is_passed(name) && !entries.iter().any(|entry| entry.step == *name);
    let calls = steps.iter().filter(|(listed, name)| listed.step.call().is_some() && name.as_ref().is_some_and(is_new));
    let new = Vec::from_iter(calls.map(|(listed, _)| &listed.title));
    let gone = entries.iter().filter(|it| it.is_binding && it.was_made() && !is_kept(it) && !is_passed(&it.step));
    let with_successor = |entry: &JournalEntry| {
        let successor = new.iter().find(|title| ***title == entry.title).or(new.first())?;
        Some((entry.title.clone(), (*successor).clone()))
    };
    gone.filter_map(with_successor).collect()
}
