//! Cases and their steps as operators see them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::{
    context::UserCases,
    stored::{CaseBody, CaseProgress, Obstacle, StoredCase, Waiting},
};
use crate::{
    config::{Awaited, CaseConfig, CaseStep, Config, Does},
    engine::{cases::places, records::replays},
    model::*,
    rules::Scope,
    store::{Json, Tx},
};

const MAX_SUBCASES: usize = 100;
const BODIES_AT_ONCE: usize = 20;
const MAX_COLUMN_BYTES: usize = 200;

pub async fn view(tx: &mut Tx, context: &UserCases, case: StoredCase, whole: bool) -> Result<Case> {
    let progress = &case.progress;
    let is_open = !case.status.is_resolved();
    let definition = context.definitions.get(tx, &progress.definition).await?;
    let does = definition.steps.named(&progress.step).map(|step| &step.does).filter(|_| is_open);
    let (assign, clocks) = match (does, &progress.waiting) {
        (Some(Does::Assign(assign)), Waiting::Person(clocks)) => (Some(assign), Some(clocks)),
        _ => (None, None),
    };
    let until = if let Waiting::Time(time) | Waiting::Event(Some(time)) = progress.waiting {
        Some(time)
    } else {
        clocks.filter(|clocks| clocks.passed.is_none()).map(|clocks| clocks.ready)
    };
    let waits_for = match (&progress.waiting, does, assign) {
        (_, None, _) => None,
        (Waiting::Event(_), ..) if matches!(progress.obstacle, Some(Obstacle::Passing(_))) && case.error.is_none() => {
            Some("an event that was queued in time".into())
        }
        (Waiting::Event(_), Some(Does::Await(wait)), _) => {
            let until = until.map(|until| format!(", until {}", until.brief(tx.now(), context.config.timezone)));
            Some(wait.in_words() + &until.unwrap_or_default())
        }
        _ if let Some(until) = until => Some(until.brief(tx.now(), context.config.timezone)),
        (Waiting::Task(Some(record)), Some(Does::Run { queue, .. }), _) => Some(format!("record {record} of {queue}")),
        (Waiting::Case(other), Some(Does::WaitFor(Awaited { step: Some(step), .. })), _) => {
            Some(format!("{other} to reach {step}"))
        }
        (Waiting::Case(other), ..) => Some(format!("{other} to end")),
        (.., Some(_)) if matches!(progress.obstacle, Some(Obstacle::Passing(_))) && case.error.is_none() => {
            Some("an event that was queued in time".into())
        }
        (.., Some(assign)) => Some(format!("a person of {}", assign.basket)),
        _ => case.error.is_none().then(|| "a node".into()),
    };
    let is_current = context.config.cases.get(&case.name).is_some_and(|now| now.written.1 == progress.definition);
    let offered = definition.steps.named(&progress.step).and_then(|step| step.actions());
    let offered = offered.filter(|_| progress.takes_actions(case.status));
    let detail = UserDetail {
        step: is_open.then(|| progress.step.clone()),
        outcome: progress.outcome.clone(),
        key: progress.key.as_deref().map(|key| mask_cards(key).into()),
        parent: progress.parent,
        origin: progress.provenance.clone(),
        since: case.resolved_at.unwrap_or(progress.since),
        basket: assign.map(|assign| assign.basket.clone()),
        actions: offered.iter().flat_map(|actions| actions.keys().cloned()).collect(),
        approve: assign.map(|assign| assign.approve.clone()).unwrap_or_default(),
        goal: clocks.and_then(|clocks| clocks.goal),
        deadline: clocks.and_then(|clocks| clocks.deadline),
        priority: clocks.map(|clocks| clocks.priority).unwrap_or_default(),
        columns: Default::default(),
        steps_are_current: is_current,
        whole: if whole { Some(story(tx, &case, &definition, is_current).await?) } else { None },
        waits_for,
        until,
    };
    Ok(case.view(CaseDetail::User(detail.into())))
}

/// Fills in what today's `columns` give. They see the data as it is shown, masked.
pub async fn add_columns(tx: &mut Tx, config: &Config, views: &mut [Case]) -> Result<()> {
    let columns = |case: &Case| Some(&config.cases.get(&case.name)?.columns).filter(|columns| !columns.is_empty());
    let mut wanted = Vec::from_iter(views.iter_mut().filter_map(|case| Some((columns(case)?, case))));
    for some in wanted.chunks_mut(BODIES_AT_ONCE) {
        let ids = Vec::from_iter(some.iter().map(|(_, case)| case.id));
        for (stored, Json(CaseBody { mut data, .. })) in places::load::<CaseProgress, _>(tx, ids).await? {
            let Some((columns, case)) = some.iter_mut().find(|(_, case)| case.id == stored.id) else { continue };
            let CaseDetail::User(detail) = &mut case.detail else { continue };
            mask_json(&mut data);
            let scope = Scope::of(&data, config.timezone, &config.calendars);
            for (name, expression) in columns.iter() {
                // A field may come only at a later step.
                let mut value = expression.value(&scope).unwrap_or_default();
                mask_json(&mut value);
                let text = value.to_string();
                if text.len() > MAX_COLUMN_BYTES {
                    value = format!("{}…", &text[..text.floor_char_boundary(MAX_COLUMN_BYTES)]).into();
                }
                detail.columns.insert(name.clone(), value);
            }
        }
    }
    Ok(())
}

async fn story(tx: &mut Tx, case: &StoredCase, definition: &CaseConfig, is_current: bool) -> Result<UserStory> {
    let (_, Json(CaseBody { mut data, mut history, last_action, .. })) =
        places::load::<CaseProgress, _>(tx, [case.id]).await?.pop().context("the case is gone")?;
    mask_json(&mut data);
    for (original, replay, at, by) in replays::in_case(tx, case.id, MAX_SUBCASES).await? {
        let place = history.partition_point(|event| event.at <= at);
        let step = history.get(place).or(history.last()).map(|event| event.step.clone()).unwrap_or_default();
        history.insert(
            place,
            CaseEvent { at, step, event: format!("record {original} was replayed as record {replay}"), by },
        );
    }
    let path = definition.steps.0.iter().map(|step| Waypoint {
        step: step.name.clone(),
        does: step.in_words(),
        reached: case.progress.reached.contains(&step.name),
    });
    let name = &case.name;
    let warning = (!is_current).then(|| {
        format!(
            "Its steps are no longer the current ones of [cases.{name}]; `batchq case migrate {}` gives it those",
            case.id
        )
    });
    let subcases = places::subcases(tx, case.id, MAX_SUBCASES).await?;
    Ok(UserStory {
        warning,
        data,
        path: path.collect(),
        history,
        subcases,
        last_action: last_action.map(|last| last.action),
    })
}

impl UserCases {
    /// The cases that wait for a person of this basket, the most urgent first.
    pub async fn in_basket(&self, tx: &mut Tx, basket: &str) -> Result<Vec<CaseId>> {
        let mut known = self.config.baskets();
        let mut steps = Vec::new();
        for (name, step, version, _) in places::counts_by_definition(tx).await? {
            let definition = self.definitions.get(tx, &version.as_str().into()).await?;
            let Some(assign) = definition.steps.named(&step).and_then(CaseStep::assignment) else { continue };
            known.entry(assign.basket.clone()).or_default();
            steps.extend((assign.basket == basket).then_some((name, step, version)));
        }
        let listed = if known.is_empty() { "none".into() } else { Vec::from_iter(known.keys().cloned()).join(", ") };
        ensure!(known.contains_key(basket), "there is no basket {basket}; the case types have: {listed}");
        Ok(places::assigned_at(tx, &steps).await?)
    }

    /// Each type's steps in their order, then any that only older cases have.
    pub async fn steps(&self, tx: &mut Tx) -> Result<Vec<StepCount>> {
        let mut counts = BTreeMap::from_iter(places::counts(tx).await?);
        let versions = places::counts_by_definition(tx).await?;
        let configured =
            self.config.cases.iter().flat_map(|(name, case)| case.steps.0.iter().map(move |step| (name, step)));
        let mut all = Vec::from_iter(configured.map(|(name, step)| {
            let place = (name.clone(), step.name.clone());
            (counts.remove(&place).unwrap_or_default(), place, Some(step))
        }));
        all.extend(counts.into_iter().map(|(place, count)| (count, place, None)));
        let mut steps = Vec::new();
        for ((cases, oldest), (name, step), configured) in all {
            let current = self.config.cases.get(&name);
            let here = versions.iter().filter(|(of_type, at, ..)| (of_type, at) == (&name, &step));
            let outdated = here.filter(|(.., version, _)| current.is_none_or(|now| now.written.1.as_str() != version));
            steps.push(StepCount {
                does: configured.map_or("no longer configured".into(), CaseStep::in_words),
                outdated: outdated.map(|(.., count)| count).sum(),
                actions: configured.and_then(CaseStep::actions).into_iter().flat_map(BTreeMap::keys).cloned().collect(),
                others: current.iter().flat_map(|now| &now.steps.0).map(|step| step.name.clone()).collect(),
                name,
                step,
                cases,
                oldest,
            });
        }
        Ok(steps)
    }
}
