//! Taking a chunk of rows through a plan's steps, and fitting them to its destinations. Nothing is delivered here.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::{
    admit::Admission,
    journal::Journal,
    plan::{Next, Part, Plan},
    row::{Added, Context, Item, Row, Sight, rejected},
    steps::{Name, Step, is_unsettled},
    to::{Out, Outlet},
};
use crate::{
    engine::{Failure, Work},
    files::excerpt,
    model::{RowName, StepTrial, mask_json},
    rules::Expression,
};

const SAMPLE: usize = 3;

pub struct Passed {
    /// The rows that came out of the flow's own steps, rejected later or not.
    pub ends: Vec<Item>,
    /// For each outlet, its rows by their places in the chunk. None of them is rejected.
    pub outs: Vec<Vec<(usize, Out)>>,
    /// By their places in the chunk, each with the start of the row as it then was.
    pub rejects: BTreeMap<usize, (Failure, String)>,
    /// The places of those among them whose call has failed, and was not refused.
    pub unsettled: Vec<usize>,
    pub steps: Vec<StepTrial>,
    pub journal: Journal,
}

struct Pass<'a> {
    plan: &'a Plan,
    work: &'a mut Work,
    context: &'a Context,
    /// In a dry run, the steps that were not tried.
    untried: Vec<&'a Step>,
    passed: Passed,
}

pub fn sample<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<Value> {
    let mut sample: Vec<Value> = rows.take(SAMPLE).cloned().map(Into::into).collect();
    sample.iter_mut().for_each(mask_json);
    sample
}

/// Windows are counted in the work's transaction, which is committed before any call and any other database.
pub async fn pass(plan: &Plan, work: &mut Work, context: &Context, mut rows: Vec<Row>) -> Result<Passed> {
    if context.is_live() {
        plan.respell(&mut rows);
    }
    let has_files = context.is_live() && plan.outlets.iter().any(|(_, outlet)| matches!(outlet, Outlet::File(_)));
    let journal = match !context.origins.is_empty() && (plan.has_effects() || has_files) {
        true => Journal::recall(work.db(), &context.origins).await?,
        false => Journal::default(),
    };
    let passed = Passed {
        ends: Vec::new(),
        outs: plan.outlets.iter().map(|_| Vec::new()).collect(),
        rejects: BTreeMap::new(),
        unsettled: Vec::new(),
        steps: plan
            .step_tallies()
            .into_iter()
            .map(|tally| StepTrial { tally, tried: true, sample: Vec::new() })
            .collect(),
        journal,
    };
    let mut pass = Pass { plan, work, context, untried: Vec::new(), passed };
    let mut waiting = vec![Vec::<Item>::new(); plan.parts.len()];
    let mut items = Vec::from_iter(rows.into_iter().enumerate().map(|(at, fields)| Item::new(at, fields)));
    // A file's or a select's columns are checked once, and a called flow's by its caller. Where a flow has no
    // destination, a record's result is the use of its fields.
    let is_called = context.origins.first().is_some_and(|origin| !RowName::of(&origin.name).call.is_empty());
    if context.is_live() && !is_called && !plan.outlets.is_empty() {
        let known = plan.known(0);
        items.retain(|item| {
            // A Batch Job has read the column `key` of its select.
            let has_key = context.origins.get(item.at).is_some_and(|origin| origin.key.is_some());
            let fields = item.fields.keys().filter(|name| !has_key || *name != "key");
            known.check("the row", fields).map_or_else(|why| pass.reject(item, rejected(why)), |()| true)
        });
    }
    for name in plan.parameters_read().filter(|name| !context.parameters.contains_key(*name)) {
        let why = format!("the flow needs its parameter {name}; give it with --set {name}=…, or as a field of the row");
        items.retain(|item| item.fields.contains_key(name) || pass.reject(item, rejected(&why)));
    }
    waiting[context.entry] = items;
    for (number, part) in plan.parts_of(context.entry) {
        let (mut items, sight) = (std::mem::take(&mut waiting[number]), part.sight(context));
        let admission = Admission::new(plan, part);
        items.retain_mut(|item| {
            !pass.passed.rejects.contains_key(&item.at)
                && admission.admit(sight, item).unwrap_or_else(|why| pass.reject(item, why))
        });
        for step in part.steps.clone() {
            if context.is_screening && plan.steps[step].has_effect() {
                pass.admitted(&plan.steps[step], sight, &items);
                return Ok(pass.passed);
            }
            if plan.steps[step].has_loop {
                pass.commit_before_loops(&items).await?;
            }
            // Without a journal, rows that were given up would be counted twice.
            if plan.steps[step].has_effect() && context.origins.is_empty() {
                context.growth.set_limited(false);
            }
            pass.step(step, sight, &mut items).await?;
        }
        if part.has_loop {
            pass.commit_before_loops(&items).await?;
        }
        pass.share_out(part, sight, &items, &mut waiting)?;
        if number == context.entry {
            pass.passed.ends = items;
        }
    }
    let Passed { outs, rejects, .. } = &mut pass.passed;
    outs.iter_mut().for_each(|outs| outs.retain(|(at, _)| !rejects.contains_key(at)));
    Ok(pass.passed)
}

impl<'a> Pass<'a> {
    /// Gives false, for a row that does not go on.
    fn reject(&mut self, item: &Item, failure: Failure) -> bool {
        let row = sample([&item.fields].into_iter()).pop().unwrap_or_default();
        self.passed.rejects.entry(item.at).or_insert((failure, excerpt(&row.to_string())));
        false
    }

    /// The loops of many rows can take a minute, and an open transaction would keep SQLite's writer from the heartbeats.
    async fn commit_before_loops(&mut self, items: &[Item]) -> Result<()> {
        if items.len() > 1 && !self.context.is_dry { self.passed.journal.commit(self.work).await } else { Ok(()) }
    }

    fn chosen<'i>(&mut self, when: Option<&Expression>, sight: Sight, items: &'i [Item]) -> Vec<&'i Item> {
        let holds = |item: &&Item| {
            when.is_none_or(|when| sight.holds(when, item).unwrap_or_else(|why| self.reject(item, why.into())))
        };
        items.iter().filter(holds).collect()
    }

    /// The rows that a step is for, and can take.
    fn admitted<'i>(&mut self, step: &Step, sight: Sight, items: &'i [Item]) -> Vec<&'i Item> {
        let mut chosen = self.chosen(step.when.as_ref(), sight, items);
        chosen.retain(|item| step.admit(sight, item).map_or_else(|why| self.reject(item, why), |()| true));
        chosen
    }

    /// Whether a step that a dry run has not tried would have given one of these.
    fn lacks(&self, names: &[Name], items: &[Item]) -> bool {
        let is_absent = |name: &Name| items.first().is_some_and(|item| !item.fields.keys().any(|field| name.is(field)));
        let gives = |step: &Step, name: &Name| {
            (step.is_open() && is_absent(name)) || step.gives.iter().any(|given| name.is(given))
        };
        self.untried.iter().any(|step| names.iter().any(|name| gives(step, name)))
    }

    async fn step(&mut self, number: usize, sight: Sight<'_>, items: &mut Vec<Item>) -> Result<()> {
        let (step, came, rejected) = (&self.plan.steps[number], items.len(), self.passed.rejects.len());
        let lacks_input = self.context.is_dry && self.lacks(&step.reads, items);
        if lacks_input || (self.context.is_dry && step.call().is_some()) {
            if !lacks_input {
                self.admitted(step, sight, items);
                items.retain(|item| !self.passed.rejects.contains_key(&item.at));
            }
            self.untried.push(step);
            self.passed.steps[number].tried = false;
        } else {
            self.apply(step, sight, items).await?;
            self.passed.steps[number].sample =
                sample(items.iter().map(|item| &item.fields).filter(|_| self.context.is_dry));
        }
        let tally = &mut self.passed.steps[number].tally;
        (tally.came, tally.out) = (came as i64, items.len() as i64);
        tally.rejected = (self.passed.rejects.len() - rejected) as i64;
        Ok(())
    }

    /// A row for which the step has nothing gets its fields as null.
    async fn apply(&mut self, step: &Step, sight: Sight<'_>, items: &mut Vec<Item>) -> Result<()> {
        let chosen = self.admitted(step, sight, items);
        let mut fates = vec![None; items.last().map_or(0, |item| item.at + 1)];
        if !chosen.is_empty() {
            let given = step.run(self.work, sight, &mut self.passed.journal, &chosen).await?;
            chosen.iter().zip(given).for_each(|(item, fate)| fates[item.at] = Some(fate));
        }
        items.retain_mut(|item| match fates[item.at].take().unwrap_or(Ok(Some(Added::new()))) {
            Ok(Some(added)) => {
                for name in step.gives.iter().filter(|_| added.is_empty()) {
                    item.fields.entry(name).or_insert(Value::Null);
                }
                item.add(added, &sight.context.spelling);
                !self.passed.rejects.contains_key(&item.at)
            }
            Ok(None) => false,
            Err(failure) => {
                if step.call().is_some() && is_unsettled(&failure) {
                    self.passed.unsettled.push(item.at);
                }
                self.reject(item, failure)
            }
        });
        Ok(())
    }

    fn share_out(&mut self, part: &Part, sight: Sight, items: &[Item], waiting: &mut [Vec<Item>]) -> Result<()> {
        let cases = self.work.desks()?.cases;
        for (when, next) in &part.to {
            let is_unknown = self.lacks(&Vec::from_iter(Name::all_in(when)), items);
            let chosen = self.chosen(when.as_ref().filter(|_| !is_unknown), sight, items);
            match *next {
                Next::Part(next) => waiting[next] = chosen.into_iter().cloned().collect(),
                // A row that lacks what a call would give cannot be judged.
                Next::Outlet(at) if !self.untried.is_empty() => {
                    self.passed.outs[at] = chosen.iter().map(|item| (item.at, Out::Json(Value::Null))).collect();
                }
                Next::Outlet(at) => {
                    for (item, out) in chosen.iter().zip(self.plan.outlets[at].1.fit(&*cases, sight, &chosen)) {
                        match out {
                            Ok(out) => self.passed.outs[at].push((item.at, out)),
                            Err(failure) => drop(self.reject(item, failure)),
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
