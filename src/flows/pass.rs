//! Taking a chunk of rows through a plan's steps, and fitting them to its destinations. Nothing is delivered here.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::{
    admit::Admission,
    journal::Journal,
    plan::{FlowPart, FlowPlan, Next},
    row::{AddedFields, FlowRow, Row, RowContext, Sight, rejected},
    steps::{CompiledStep, FieldName, is_unsettled},
    stubs,
    to::{Out, Outlet},
};
use crate::{
    engine::{Failure, Work},
    files::excerpt,
    model::{RowName, StepTrial, mask_json},
    rules::Expression,
    sandbox::{self, Branch},
};

const SAMPLE: usize = 3;

#[derive(Default)]
pub struct Passed {
    /// The rows that came out of the flow's own steps, rejected later or not.
    pub ends: Vec<FlowRow>,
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
    plan: &'a FlowPlan,
    work: &'a mut Work,
    context: &'a RowContext,
    /// In a dry run, the steps that were not tried.
    untried: Vec<&'a CompiledStep>,
    passed: Passed,
}

pub fn sample<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<Value> {
    let mut sample: Vec<Value> = rows.take(SAMPLE).cloned().map(Into::into).collect();
    sample.iter_mut().for_each(mask_json);
    sample
}

/// Windows are counted in the work's transaction, which is committed before any call and any other database.
pub async fn pass(plan: &FlowPlan, work: &mut Work, context: &RowContext, mut rows: Vec<Row>) -> Result<Passed> {
    if context.is_live() {
        plan.respell(&mut rows);
    }
    let mut passed = Passed::new(plan);
    if uses_journal(plan, context) {
        passed.journal = Journal::recall(work.db(), &context.origins).await?;
    }
    let mut pass = Pass { plan, work, context, untried: Vec::new(), passed };
    let mut items = Vec::from_iter(rows.into_iter().enumerate().map(|(at, fields)| FlowRow::new(at, fields)));
    pass.reject_unknown_fields(&mut items);
    pass.reject_missing_parameters(&mut items);
    pass.run_parts(items).await?;
    Ok(pass.passed)
}

/// A row without an origin never comes again. A batch run keeps its files' names in its progress.
fn uses_journal(plan: &FlowPlan, context: &RowContext) -> bool {
    let has_files = plan.outlets.iter().any(|(_, outlet)| matches!(outlet, Outlet::File(..)));
    !context.origins.is_empty() && (plan.has_effects() || (context.is_live() && has_files))
}

impl Passed {
    fn new(plan: &FlowPlan) -> Self {
        let trial = |tally| StepTrial { tally, tried: true, sample: Vec::new() };
        let steps = plan.step_tallies().into_iter().map(trial).collect();
        Self { outs: plan.outlets.iter().map(|_| Vec::new()).collect(), steps, ..Self::default() }
    }
}

impl<'a> Pass<'a> {
    /// A row keeps the first reason for which it is rejected.
    fn reject(&mut self, item: &FlowRow, failure: Failure) {
        let row = sample([&item.fields].into_iter()).pop().unwrap_or_default();
        self.passed.rejects.entry(item.at).or_insert((failure, excerpt(&row.to_string())));
    }

    fn is_rejected(&self, item: &FlowRow) -> bool {
        self.passed.rejects.contains_key(&item.at)
    }

    /// Whether the row passes a test. If the test has failed, the row is rejected.
    fn passes(&mut self, item: &FlowRow, test: Result<bool, Failure>) -> bool {
        test.map_err(|failure| self.reject(item, failure)).unwrap_or(false)
    }

    /// A file's or a select's columns are checked once, and a called flow's by its caller. Where a flow has no
    /// destination, a record's result is the use of its fields.
    fn reject_unknown_fields(&mut self, items: &mut Vec<FlowRow>) {
        let origins = &self.context.origins;
        let is_called = origins.first().is_some_and(|origin| !RowName::of(&origin.name).call.is_empty());
        if !self.context.is_live() || is_called || self.plan.outlets.is_empty() {
            return;
        }
        let known = self.plan.known(0);
        items.retain(|item| {
            // A Batch Job has read the column `key` of its select.
            let has_key = origins.get(item.at).is_some_and(|origin| origin.key.is_some());
            let fields = item.fields.keys().filter(|name| !has_key || *name != "key");
            self.passes(item, known.check("the row", fields).map(|()| true).map_err(rejected))
        });
    }

    /// A row's field may stand in for a parameter that the run was not given.
    fn reject_missing_parameters(&mut self, items: &mut Vec<FlowRow>) {
        let given = &self.context.parameters;
        for name in self.plan.parameters_read().filter(|name| !given.contains_key(*name)) {
            let why =
                format!("the flow needs its parameter {name}; give it with --set {name}=…, or as a field of the row");
            for item in items.extract_if(.., |item| !item.fields.contains_key(name)) {
                self.reject(&item, rejected(&why));
            }
        }
    }

    /// Takes the rows through the flow that they enter, and then through each flow that it passes them on to.
    async fn run_parts(&mut self, entering: Vec<FlowRow>) -> Result<()> {
        let Self { plan, context, .. } = *self;
        let mut waiting = vec![Vec::new(); plan.parts.len()];
        waiting[context.entry] = entering;
        for (number, part) in plan.parts_of(context.entry) {
            let sight = part.sight(context);
            let mut items = std::mem::take(&mut waiting[number]);
            self.admit(part, sight, &mut items);
            for at in part.steps.clone() {
                // Screening ends at the first effect, once that step has checked its rows.
                if context.is_screening && plan.steps[at].has_effect() {
                    self.admitted(&plan.steps[at], sight, &items);
                    return Ok(());
                }
                self.step(part, at, sight, &mut items).await?;
            }
            if part.has_loop {
                self.commit_before_loops(&items).await?;
            }
            self.share_out(part, &items, &mut waiting)?;
            if number == context.entry {
                self.passed.ends = items;
            }
        }
        // A row that one destination has rejected goes to none.
        let Passed { outs, rejects, .. } = &mut self.passed;
        outs.iter_mut().for_each(|outs| outs.retain(|(at, _)| !rejects.contains_key(at)));
        Ok(())
    }

    fn admit(&mut self, part: &FlowPart, sight: Sight, items: &mut Vec<FlowRow>) {
        let admission = Admission::new(self.plan, part);
        items.retain(|item| !self.is_rejected(item));
        items.retain_mut(|item| {
            let admitted = admission.admit(sight, item);
            self.passes(item, admitted)
        });
    }

    /// The loops of many rows can take a minute, and an open transaction would keep SQLite's writer from the heartbeats.
    async fn commit_before_loops(&mut self, items: &[FlowRow]) -> Result<()> {
        if items.len() > 1 && !self.context.is_dry { self.passed.journal.commit(self.work).await } else { Ok(()) }
    }

    fn chosen<'i>(&mut self, when: Option<&Expression>, sight: Sight, items: &'i [FlowRow]) -> Vec<&'i FlowRow> {
        let Some(when) = when else { return items.iter().collect() };
        items.iter().filter(|item| self.passes(item, sight.holds(when, item).map_err(Into::into))).collect()
    }

    /// The rows that a step is for, and can take.
    fn admitted<'i>(&mut self, step: &CompiledStep, sight: Sight, items: &'i [FlowRow]) -> Vec<&'i FlowRow> {
        let mut chosen = self.chosen(step.when.as_ref(), sight, items);
        chosen.retain(|item| self.passes(item, step.admit(sight, item).map(|()| true)));
        chosen
    }

    /// Whether a step that a dry run has not tried would have given one of these.
    fn lacks(&self, names: &[FieldName], items: &[FlowRow]) -> bool {
        let is_absent =
            |name: &FieldName| items.first().is_some_and(|item| !item.fields.keys().any(|field| name.is(field)));
        let gives = |step: &CompiledStep, name: &FieldName| {
            (step.is_open() && is_absent(name)) || step.gives.iter().any(|given| name.is(given))
        };
        self.untried.iter().any(|step| names.iter().any(|name| gives(step, name)))
    }

    async fn step(&mut self, part: &FlowPart, number: usize, sight: Sight<'_>, items: &mut Vec<FlowRow>) -> Result<()> {
        let step = &self.plan.steps[number];
        if step.has_loop {
            self.commit_before_loops(items).await?;
        }
        // Without a journal, rows that were given up would be counted twice.
        if step.has_effect() && self.context.origins.is_empty() {
            self.context.growth.set_limited(false);
        }
        let came = items.len();
        let rejected_before = self.passed.rejects.len();
        if self.context.is_dry {
            self.try_step(number, sight, items).await?;
        } else {
            let chosen = self.apply(step, sight, items).await?;
            let rejected = self.passed.rejects.len() - rejected_before;
            let at = number - part.steps.start;
            let reached = [
                (chosen > 0, None),
                (chosen < came, Some(Branch::LeftOut)),
                (items.len() + rejected < came, Some(Branch::Filtered)),
                (rejected > 0, Some(Branch::Rejected)),
            ];
            for (_, branch) in reached.into_iter().filter(|(is_reached, _)| *is_reached) {
                sandbox::reach(|| stubs::step_point(&part.name, at, &part.config.steps[at], branch));
            }
        }
        let tally = &mut self.passed.steps[number].tally;
        tally.came = came as i64;
        tally.out = items.len() as i64;
        tally.rejected = (self.passed.rejects.len() - rejected_before) as i64;
        Ok(())
    }

    /// A dry run makes no call, and leaves out a step that needs what a call would have given.
    async fn try_step(&mut self, number: usize, sight: Sight<'_>, items: &mut Vec<FlowRow>) -> Result<()> {
        let step = &self.plan.steps[number];
        let has_input = !self.lacks(&step.reads, items);
        if has_input && step.call().is_none() {
            self.apply(step, sight, items).await?;
            self.passed.steps[number].sample = sample(items.iter().map(|item| &item.fields));
            return Ok(());
        }
        if has_input {
            self.admitted(step, sight, items);
            items.retain(|item| !self.is_rejected(item));
        }
        self.untried.push(step);
        self.passed.steps[number].tried = false;
        Ok(())
    }

    /// A row for which the step has nothing gets its fields as null. Gives the number of rows that the step was for.
    async fn apply(&mut self, step: &CompiledStep, sight: Sight<'_>, items: &mut Vec<FlowRow>) -> Result<usize> {
        let chosen = self.admitted(step, sight, items);
        let count = chosen.len();
        let mut fates = vec![None; items.last().map_or(0, |item| item.at + 1)];
        if !chosen.is_empty() {
            let given = step.run(self.work, sight, &mut self.passed.journal, &chosen).await?;
            chosen.iter().zip(given).for_each(|(item, fate)| fates[item.at] = Some(fate));
        }
        items.retain_mut(|item| match fates[item.at].take().unwrap_or(Ok(Some(AddedFields::new()))) {
            Ok(Some(added)) => {
                for name in step.gives.iter().filter(|_| added.is_empty()) {
                    item.fields.entry(name).or_insert(Value::Null);
                }
                item.add(added, &sight.context.spelling);
                !self.is_rejected(item)
            }
            Ok(None) => false,
            Err(failure) => {
                if step.call().is_some() && is_unsettled(&failure) {
                    self.passed.unsettled.push(item.at);
                }
                self.reject(item, failure);
                false
            }
        });
        Ok(count)
    }

    fn share_out(&mut self, part: &FlowPart, items: &[FlowRow], waiting: &mut [Vec<FlowRow>]) -> Result<()> {
        let sight = part.sight(self.context);
        let cases = self.work.apis()?.cases;
        for (number, (when, next)) in part.to.iter().enumerate() {
            let is_unknown = self.lacks(&Vec::from_iter(FieldName::all_in(when)), items);
            let chosen = self.chosen(when.as_ref().filter(|_| !is_unknown), sight, items);
            let reached = [(!chosen.is_empty(), None), (chosen.len() < items.len(), Some(Branch::LeftOut))];
            for (_, branch) in reached.into_iter().filter(|(is_reached, _)| *is_reached) {
                sandbox::reach(|| stubs::target_point(&part.name, &part.config, number, branch));
            }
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
                            Err(failure) => self.reject(item, failure),
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
