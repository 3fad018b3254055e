//! What a type of case must keep to: every name known, and every step reachable.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Assign, Awaited, CaseConfig, CaseStep, CaseSteps, Config, Does, Escalation, Problem, require, section,
    validate::{validate_name, validate_period},
};
use crate::{
    model::{CaseKind, QueueName},
    rules::Expression,
};

impl Config {
    pub(super) fn validate_case(&self, name: &str, case: &CaseConfig) -> Result<(), Problem> {
        validate_name(&["cases", name])?;
        let is_own = case.prefix.kind() == CaseKind::User
            && self.cases.values().filter(|other| other.prefix == case.prefix).count() == 1;
        require(is_own, &["cases", name, "prefix"], "another kind of case has this prefix")?;
        let key = case.key.as_ref().map_or(Ok(()), Expression::check);
        key.map_err(|error| Problem::at(&["cases", name, "key"], error.to_string()))?;
        validate_period(case.retention, &["cases", name, "retention"])?;
        let at = ["cases", name, "steps"];
        let steps = &case.steps;
        require(!steps.0.is_empty(), &at, "needs at least one step")?;
        for (position, step) in steps.0.iter().enumerate() {
            let number = (position + 1).to_string();
            let problem = |problem: Problem| {
                Problem::at(&["cases", name, "steps", &number], format!("step {}: {}", step.name, problem.message))
            };
            require(steps.position(&step.name) == Some(position), &at, "another step has this name")
                .map_err(problem)?;
            self.validate_step(step, steps).map_err(problem)?;
        }
        let reached = BTreeSet::from_iter(steps.after(&steps.0[0].name, false).into_iter().map(|step| &step.name));
        let stranded = steps.0.iter().skip(1).find(|step| !reached.contains(&step.name));
        stranded.map_or(Ok(()), |step| Err(Problem::at(&at, format!("step {} cannot be reached", step.name))))
    }

    /// Each basket, with the `columns` of the types that assign to it.
    pub fn baskets(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut baskets = BTreeMap::<_, BTreeSet<_>>::new();
        for case in self.cases.values() {
            for assign in case.steps.assignments() {
                baskets.entry(assign.basket.clone()).or_default().extend(case.columns.keys().cloned());
            }
        }
        baskets
    }

    /// Whether a case comes to run this queue only through an action that needs a second person, itself or in a subcase.
    pub fn is_behind_approval(&self, queue: &QueueName) -> bool {
        let guarded = self
            .cases
            .values()
            .flat_map(|case| case.steps.0.iter().filter(|step| case.steps.is_behind_approval(&step.name, |_| false)));
        let mut steps = Vec::from_iter(guarded);
        let mut opened = BTreeSet::new();
        while let Some(step) = steps.pop() {
            match &step.does {
                Does::Run { queue: own, .. } if own == queue => return true,
                Does::Open { kind: CaseKind::User, name, .. } if opened.insert(name) => {
                    steps.extend(self.cases.get(name).into_iter().flat_map(|case| &case.steps.0));
                }
                _ => {}
            }
        }
        false
    }

    pub(super) fn require_case(&self, name: &str, keys: &[&str]) -> Result<&CaseConfig, Problem> {
        section(&self.cases, "cases", name, keys).map(AsRef::as_ref)
    }

    fn validate_step(&self, step: &CaseStep, steps: &CaseSteps) -> Result<(), Problem> {
        for target in step.targets() {
            require(steps.position(target).is_some(), &[], format!("there is no step {target}"))?;
        }
        for expression in step.expressions() {
            expression.check().map_err(|error| Problem::at(&[], error.to_string()))?;
            if let Some(name) = steps.0.iter().flat_map(CaseStep::gives).find(|name| expression.subtracts_in(name)) {
                let why = format!("{name} is read as a subtraction; write payload['{name}'], or a name with _");
                return Err(Problem::at(&[], expression.error(why).to_string()));
            }
        }
        for span in step.spans() {
            span.check().map_err(|error| Problem::at(&[], error.to_string()))?;
        }
        match &step.does {
            Does::Run { queue, .. } => self.require_queue(Some(queue), &[]),
            Does::Open { kind: CaseKind::Job, name, .. } => {
                let selects = self.jobs.get(name).is_some_and(|job| job.select.is_some());
                require(selects, &[], format!("there is no [jobs.{name}] with a select; add one"))
            }
            Does::Open { kind: CaseKind::Flow, name, .. } => self.require_flow(name, &[]).map(drop),
            Does::Open { name, .. } => self.require_case(name, &[]).map(drop),
            Does::WaitFor(Awaited { step: Some(awaited), .. }) => {
                let is_known = self.cases.values().any(|case| case.steps.position(awaited).is_some());
                require(is_known, &[], format!("no type of case has a step {awaited}"))
            }
            Does::Assign(assign) => self.validate_level(assign),
            _ => Ok(()),
        }
    }

    fn validate_level(&self, Assign { level, actions, approve, .. }: &Assign) -> Result<(), Problem> {
        for action in approve {
            require(
                actions.contains_key(action),
                &[],
                format!("approve names {action}, which is none of its actions"),
            )?;
        }
        level.validate(self, &[])?;
        level.escalations().try_for_each(|escalation| match escalation {
            Escalation::Act(action) => require(actions.contains_key(action), &[], format!("it has no action {action}")),
            Escalation::Open(name) => self.require_case(name, &[]).map(drop),
            Escalation::Queue(_) | Escalation::Named(_) => Ok(()),
        })
    }
}
