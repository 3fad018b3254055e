//! The steps and the branches of users' cases that a scenario can reach.

use strum::IntoEnumIterator;

use crate::{
    config::{CaseStep, Config, Does, Limit},
    sandbox::{self, Branch, Point},
};

fn point(case: &str, step: &str, branch: Option<Branch>) -> Point {
    Point::new(format!("cases.{case}"), &format!("step {step}"), branch)
}

pub fn reach(case: &str, step: &str, branch: impl FnOnce() -> Option<Branch>) {
    sandbox::reach(|| point(case, step, branch()));
}

pub fn followed(key: &str) -> Option<Branch> {
    Some(Branch::Followed(key.into()))
}

pub fn escalated(limit: Limit) -> Option<Branch> {
    followed(&format!("on_{limit}").replace([' ', '-'], "_"))
}

pub fn points(config: &Config) -> Vec<Point> {
    let steps = config.cases.iter().flat_map(|(name, case)| case.steps.0.iter().map(move |step| (name, step)));
    steps.flat_map(|(name, step)| branches(step).into_iter().map(|branch| point(name, &step.name, branch))).collect()
}

/// The step itself comes first, as `None`.
fn branches(step: &CaseStep) -> Vec<Option<Branch>> {
    let mut all = vec![None];
    all.extend(step.when.iter().map(|_| Some(Branch::LeftOut)));
    all.extend(step.on_failed.iter().map(|_| followed("on_failed")));
    match &step.does {
        Does::Run { on_skipped, .. } => all.extend(on_skipped.iter().map(|_| followed("on_skipped"))),
        Does::Await(wait) => {
            all.extend(wait.events.keys().map(|event| Some(Branch::Event(event.clone()))));
            all.extend(wait.until.iter().map(|_| followed("until")));
        }
        Does::Assign(assign) => {
            all.extend(assign.actions.keys().map(|action| Some(Branch::Action(action.clone()))));
            all.extend(Limit::iter().filter(|limit| assign.level.escalation(*limit).is_some()).map(escalated));
        }
        _ => {}
    }
    all
}
