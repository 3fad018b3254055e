//! A flow as a scenario sees it: the names of its stubs, and the places that can be reached.

use super::library::Library;
use crate::{
    config::{FlowConfig, FlowStep, IfNone, LookupStep, StepKind, TargetKind},
    model::StubName,
    sandbox::{CoveragePoint, StepBranch},
};

/// One for each step. It has its `name`, or else a call's `as`, or else its kind.
pub fn of_steps(flow: &str, config: &FlowConfig) -> Vec<StubName> {
    all(flow, config).into_iter().take(config.steps.len()).collect()
}

/// One for each of [`FlowConfig::targets`].
pub fn of_targets(flow: &str, config: &FlowConfig) -> Vec<StubName> {
    all(flow, config).split_off(config.steps.len())
}

fn name(flow: &str, own: &str) -> StubName {
    StubName::of("flows", format!("{flow}.{own}"))
}

/// The second of a name is `NAME-2`. Whatever reaches nothing outside gets a name that is never used.
fn all(flow: &str, config: &FlowConfig) -> Vec<StubName> {
    let steps = config.steps.iter().map(|step| match (&step.name, &step.kind) {
        (Some(name), StepKind::Call(_) | StepKind::Lookup(_)) => name.clone(),
        (None, StepKind::Call(call)) => call.field.clone().unwrap_or("call".into()),
        (None, StepKind::Lookup(_)) => "lookup".into(),
        _ => String::new(),
    });
    let targets = config.targets().into_iter().map(|target| match target.kind {
        TargetKind::Table(target) => target.table,
        TargetKind::File(_) => "file".into(),
        _ => String::new(),
    });
    let own = Vec::from_iter(["select".into()].into_iter().chain(steps).chain(targets));
    let numbered = |at: usize| match own[..at].iter().filter(|earlier| **earlier == own[at]).count() {
        0 => name(flow, &own[at]),
        earlier => name(flow, &format!("{}-{}", own[at], earlier + 1)),
    };
    (1..own.len()).map(numbered).collect()
}

/// `at` counts a flow's steps from 0.
pub(super) fn step_point(flow: &str, at: usize, step: &FlowStep, branch: Option<StepBranch>) -> CoveragePoint {
    CoveragePoint::new(format!("flows.{flow}"), &format!("step {} ({step})", at + 1), branch)
}

/// `at` counts its targets from 0.
pub(super) fn target_point(flow: &str, config: &FlowConfig, at: usize, branch: Option<StepBranch>) -> CoveragePoint {
    CoveragePoint::new(format!("flows.{flow}"), &format!("destination {} ({})", at + 1, config.targets()[at]), branch)
}

pub(super) fn points(library: &Library) -> Vec<CoveragePoint> {
    let mut points = Vec::new();
    for (name, flow) in &library.config().flows {
        for (at, step) in flow.steps.iter().enumerate() {
            let own = match step.kind {
                StepKind::Filter(_) => Some(StepBranch::Filtered),
                StepKind::RejectIf { .. } => Some(StepBranch::Rejected),
                StepKind::Lookup(LookupStep { if_none, .. }) | StepKind::Decide { if_none, .. } => match if_none {
                    IfNone::Skip => Some(StepBranch::Filtered),
                    IfNone::Reject => Some(StepBranch::Rejected),
                    IfNone::Null => None,
                },
                _ => None,
            };
            let branches = step.when.iter().map(|_| StepBranch::LeftOut).chain(own).map(Some);
            points.extend([None].into_iter().chain(branches).map(|branch| step_point(name, at, step, branch)));
        }
        for (at, target) in flow.targets().iter().enumerate() {
            points.push(target_point(name, flow, at, None));
            points.extend(target.when.iter().map(|_| target_point(name, flow, at, Some(StepBranch::LeftOut))));
        }
    }
    for table in &library.tables {
        let lines = table.watched.get().map(|decision| Vec::from_iter(decision.lines())).unwrap_or_default();
        points.extend(lines.into_iter().map(|line| CoveragePoint::Rule { table: table.title(), line }));
    }
    points
}
