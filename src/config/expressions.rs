//! The calendars that expressions name.

use super::{Config, HandlerConfig, Problem};
use crate::rules::Expression;

impl Config {
    pub(super) fn validate_calendars_in_expressions(&self) -> Result<(), Problem> {
        let require = |keys: [&str; 2], expressions: Vec<&Expression>| {
            let mut calendars = expressions.into_iter().flat_map(Expression::calendars);
            calendars.try_for_each(|calendar| self.require_calendar(Some(calendar), &keys))
        };
        for (name, queue) in &self.queues {
            require(
                ["queues", name.as_str()],
                queue.handler.iter().flat_map(expressions).chain(&queue.priority).collect(),
            )?;
        }
        for (name, schedule) in &self.schedules {
            let own = schedule.handler.iter().flat_map(expressions).chain(schedule.set.values());
            require(["schedules", name.as_str()], own.collect())?;
        }
        for (name, job) in &self.jobs {
            require(["jobs", name], expressions(&job.handler))?;
        }
        for (name, flow) in &self.flows {
            let steps = flow.steps.iter().flat_map(|step| step.expressions());
            let calls = flow.steps.iter().filter_map(|step| step.call()).flat_map(|call| expressions(&call.handler));
            let targets = flow.to.iter().flat_map(|to| to.expressions());
            require(["flows", name], steps.chain(calls).chain(targets).collect())?;
        }
        for (name, case) in &self.cases {
            require(["cases", name], case.steps.0.iter().flat_map(|step| step.expressions()).collect())?;
        }
        self.visa.iter().try_for_each(|(name, visa)| require(["visa", name.as_str()], visa.fields.values().collect()))
    }
}

fn expressions(handler: &HandlerConfig) -> Vec<&Expression> {
    handler.kind.expressions().into_iter().chain(handler.conditions.iter().map(|(_, test)| test)).collect()
}
