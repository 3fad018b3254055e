//! Choosing the cases for a change, and adding up what it would do to them.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, bail, ensure};

use super::{
    super::{case::LoadedCase, session::fitting, stored::StoredCase},
    order::CaseOrder,
    outcome::Changed,
};
use crate::{
    engine::{BATCH, cases},
    model::*,
    rules::Expression,
    store::{StoreError, Tx},
};

/// A plan holds the id of each case that it is for.
const MAX_CASES: usize = 2_000_000;
const MAX_REMARKS: usize = 30;
const MAX_NAMED: usize = 20;

#[derive(Default)]
struct Findings {
    trial: CaseTrial,
    cases: Vec<SeenCase>,
    /// The names in a migration's map that no case's steps have had so far.
    unknown: BTreeSet<String>,
}

impl CaseOrder<'_> {
    /// What it would do, and to which cases. For a single case, a refusal is an error.
    pub async fn try_out(&self) -> Result<(CaseTrial, Vec<SeenCase>)> {
        let mut found = Findings { unknown: self.renamed.keys().cloned().collect(), ..Findings::default() };
        match self.choice {
            &CaseChoice::Id(id) => {
                ensure!(
                    id.kind == CaseKind::User,
                    "{id} is not of a type of your own, so it has no steps or data to change"
                );
                let mut tx = self.context.db.read().await?;
                let case = self.context.read(&mut tx, id).await?;
                self.check_map(&case.row.name)?;
                let changed = self.work_out(&mut tx, &case).await.with_context(|| format!("{id} cannot be changed"))?;
                self.add(&mut tx, &mut found, &case, Ok(changed)).await?;
            }
            CaseChoice::Filter(filter) => self.walk(filter, &mut found).await?,
        }
        let has_looked = found.trial.count > 0 || !found.trial.refused.is_empty();
        if let Some(name) = found.unknown.first().filter(|_| has_looked) {
            bail!("the old steps have no {name}");
        }
        Ok((found.trial, found.cases))
    }

    fn check_map(&self, name: &str) -> Result<()> {
        for new in self.renamed.values().flatten() {
            ensure!(self.context.definition(name)?.steps.named(new).is_some(), "the current steps have no {new}");
        }
        Ok(())
    }

    async fn walk(&self, selection: &CaseSelection, found: &mut Findings) -> Result<()> {
        let CaseSelection { name, step, status, outcome, key, condition, limit } = selection.clone();
        let context = self.context;
        let steps = context.steps(&mut context.db.read().await?).await?;
        let own = Vec::from_iter(steps.iter().filter(|one| one.name == name).map(|one| one.step.as_str()));
        ensure!(!own.is_empty(), "there is no case type {name}; `batchq case steps` lists them");
        if let Some(step) = &step {
            ensure!(own.contains(&step.as_str()), "{name} has no step {step}; it has {}", own.join(", "));
        }
        self.check_map(&name)?;
        let current = matches!(self.change, CaseChange::Migrate(_)).then(|| context.definition(&name)).transpose()?;
        let condition: Option<Expression> = condition.map(|text| text.parse()).transpose()?;
        let open = status.is_none() && outcome.is_none();
        let filter = CaseFilter { name: Some(name), step, status, key, open, ..CaseFilter::default() };
        let limit = limit.unwrap_or(usize::MAX);
        let mut paging = Paging::first(BATCH, Direction::Ascending);
        while found.cases.len() < limit {
            let mut tx = context.db.read().await?;
            tx.limit_statements(Duration::from_secs(300)).await?;
            let rows: Vec<StoredCase> = tx.all(cases::page(&filter, paging)).await?;
            let Some(last) = rows.last() else { break };
            paging.after = Some(last.id);
            let is_wanted = |row: &&StoredCase| {
                current.is_none_or(|current| current.written.1 != row.progress.definition)
                    && (outcome.is_none() || outcome == row.progress.outcome)
            };
            let ids = Vec::from_iter(rows.iter().filter(is_wanted).map(|row| row.id));
            let mut rest = &ids[..];
            while !rest.is_empty() {
                let (some, later) = rest.split_at(fitting(&mut tx, rest).await?);
                rest = later;
                let mut cases = context.load(&mut tx, some.into()).await?;
                cases.sort_by_key(|case| case.row.id.number);
                for case in cases {
                    let holds = condition.as_ref().map_or(Ok(true), |test| test.holds(&case.scope(&context.config)));
                    let changed = match holds {
                        _ if found.cases.len() == limit => return Ok(()),
                        Ok(false) => continue,
                        Ok(true) => self.work_out(&mut tx, &case).await,
                        Err(error) => Err(error.into()),
                    };
                    self.add(&mut tx, found, &case, changed).await?;
                }
            }
            ensure!(
                found.cases.len() <= MAX_CASES,
                "over {} cases match; take them in parts, with --limit",
                thousands(MAX_CASES as i64)
            );
        }
        Ok(())
    }

    async fn add(&self, tx: &mut Tx, found: &mut Findings, case: &LoadedCase, changed: Result<Changed>) -> Result<()> {
        let StoredCase { id, status, ref progress, .. } = case.row;
        let trial = &mut found.trial;
        found
            .unknown
            .retain(|name| case.definition.steps.named(name).is_none() && !progress.removed.contains_key(name));
        let mut changed = match changed {
            Err(error) if error.is::<StoreError>() => return Err(error),
            Err(why) => {
                remark(&mut trial.refused, id, format!("{why:#}"));
                return Ok(());
            }
            Ok(changed) => changed,
        };
        if let Some(edit) = changed.edit.as_ref().filter(|edit| edit.ticket.has_been_tried()) {
            for case_type in &self.context.others.0 {
                changed.repeats.extend(case_type.describe_edit(tx, edit).await?);
            }
        }
        found.cases.push(SeenCase(id, progress.version));
        trial.count += 1;
        trial.needs_second_person |= changed.needs_second_person;
        let step = (!status.is_resolved()).then(|| progress.step.clone());
        let place = trial.steps.iter().position(|known| known.step == step).unwrap_or_else(|| {
            let new = &changed.case.row.progress.step;
            let is_renamed =
                matches!(self.change, CaseChange::Migrate(_)) && step.as_ref().is_some_and(|old| old != new);
            trial.steps.push(ChangeAtStep { to: is_renamed.then(|| new.clone()), step, ..ChangeAtStep::default() });
            trial.steps.len() - 1
        });
        let at_step = &mut trial.steps[place];
        at_step.cases += 1;
        if matches!(self.change, CaseChange::Migrate(_) | CaseChange::Edit(..) | CaseChange::GoTo(..))
            && !changed.case.row.status.is_resolved()
        {
            let from = progress.waiting.due();
            let to = self.due(&changed.case, tx.now());
            let is_goto = matches!(self.change, CaseChange::GoTo(..));
            let was_past = !is_goto && from.is_some_and(|from| from <= tx.now());
            at_step.deadlines_passed += usize::from(!was_past && to.is_some_and(|to| to <= tx.now()));
            // A wait from before format 10 does not know to the millisecond when it began.
            if !is_goto && from.zip(to).map_or(from != to, |(from, to)| from.distance(to) >= Duration::from_secs(1)) {
                at_step.deadlines_moved += 1;
                at_step.deadlines.extend((at_step.deadlines.len() < MAX_NAMED).then_some(MovedDeadline {
                    case: id,
                    from,
                    to,
                }));
            }
        }
        let lists = [
            (&mut trial.repeats, changed.repeats),
            (&mut trial.warnings, changed.warnings),
            (&mut trial.details, changed.details),
        ];
        for (remarks, texts) in lists {
            texts.into_iter().for_each(|text| remark(remarks, id, text));
        }
        Ok(())
    }

    /// Also of a wait that it has yet to begin.
    fn due(&self, case: &LoadedCase, now: Time) -> Option<Time> {
        match case.has_begun_step() {
            true => case.row.progress.waiting.due(),
            false if case.step()?.when.as_ref().is_some_and(|when| case.is_false(&self.context.config, when)) => None,
            false => case.timed_wait(&self.context.config, case.step()?, now).ok()??.due(),
        }
    }
}

/// Texts that differ only in ids and numbers count as one, unless they are about the same case.
fn remark(remarks: &mut Vec<TrialRemark>, case: CaseId, mut text: String) {
    let is_new_to = |known: &TrialRemark| known.cases.last() != Some(&case);
    let mut place = remarks.iter().position(|known| known.text == text && is_new_to(known));
    if place.is_none() {
        let shape = error_shape(&text);
        place = remarks.iter().position(|known| is_new_to(known) && error_shape(&known.text) == shape);
    }
    if place.is_none() && remarks.len() >= MAX_REMARKS {
        text = "… and more".into();
        place = (remarks.len() > MAX_REMARKS).then_some(MAX_REMARKS);
    }
    match place.and_then(|place| remarks.get_mut(place)) {
        Some(known) => {
            known.count += 1;
            known.cases.extend((known.cases.len() < MAX_NAMED).then_some(case));
        }
        None => remarks.push(TrialRemark { text: storable(&text), count: 1, cases: vec![case] }),
    }
}
