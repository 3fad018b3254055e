//! A handler whose `http` is a path needs a `url` in each access group that it can run in.

use std::collections::BTreeSet;

use super::{Config, FlowConfig, HandlerKind, Problem, SourceConfig};

/// The flows that have been looked at, each with its access group.
type SeenFlows<'a> = BTreeSet<(&'a str, Option<&'a str>)>;

impl Config {
    pub(super) fn validate_group_urls(&self) -> Result<(), Problem> {
        let seen = &mut SeenFlows::new();
        for (name, queue) in &self.queues {
            let Some(handler) = &queue.handler else { continue };
            let others = queue.allowed_access_groups.iter().map(|group| Some(group.as_str()));
            for group in [queue.access_group.as_deref()].into_iter().chain(others) {
                self.require_url(&handler.kind, group, &["queues", name.as_str(), "handler"], seen)?;
            }
        }
        for (name, job) in &self.jobs {
            self.require_url(&job.handler.kind, job.access_group.as_deref(), &["jobs", name, "handler"], seen)?;
        }
        for (name, schedule) in &self.schedules {
            let at = |key| ["schedules", name.as_str(), key];
            let group = schedule.access_group.as_deref();
            if let Some(handler) = &schedule.handler {
                self.require_url(&handler.kind, group, &at("handler"), seen)?;
            }
            if let Some(job) = schedule.job.as_ref().and_then(|job| self.jobs.get(job)).filter(|_| group.is_some()) {
                self.require_url(&job.handler.kind, group, &at("access_group"), seen)?;
            }
        }
        let by_itself = self.flows.iter().filter(|(name, flow)| self.runs_by_itself(name, flow, seen));
        for (name, flow) in Vec::from_iter(by_itself) {
            self.require_urls_of_flow(name, self.group_of(flow), seen)?;
        }
        Ok(())
    }

    /// With no caller to give it an access group.
    fn runs_by_itself(&self, name: &str, flow: &FlowConfig, seen: &SeenFlows) -> bool {
        let is_listened_for = self.listeners.values().any(
            |listener| matches!(&listener.own, SourceConfig::Folder(folder) if folder.flow.as_deref() == Some(name)),
        );
        let is_fed = self.flows.values().any(|other| other.feeds(name) || other.called_flows().any(|it| it == name));
        flow.select.is_some() || is_listened_for || !(is_fed || seen.iter().any(|(other, _)| *other == name))
    }

    fn require_url<'a>(
        &'a self,
        handler: &'a HandlerKind,
        group: Option<&'a str>,
        at: &[&str],
        seen: &mut SeenFlows<'a>,
    ) -> Result<(), Problem> {
        match handler {
            HandlerKind::Http(http) => {
                self.whole_url(&http.url, group).map(drop).map_err(|why| Problem::at(&[at, &["http"]].concat(), why))
            }
            HandlerKind::Flow(name) => self.require_urls_of_flow(name, self.own_group(name).or(group), seen),
            _ => Ok(()),
        }
    }

    fn own_group(&self, flow: &str) -> Option<&str> {
        self.group_of(self.flows.get(flow)?)
    }

    fn require_urls_of_flow<'a>(
        &'a self,
        name: &'a str,
        group: Option<&'a str>,
        seen: &mut SeenFlows<'a>,
    ) -> Result<(), Problem> {
        let Some(flow) = self.flows.get(name).filter(|_| seen.insert((name, group))) else { return Ok(()) };
        for (number, step) in (1..).zip(&flow.steps) {
            let Some(call) = step.call() else { continue };
            let at = ["flows", name, "steps", &format!("{number}"), "call"];
            self.require_url(&call.handler.kind, call.access_group.as_deref().or(group), &at, seen)?;
        }
        // The flows of one manifest share its access group.
        flow.flows.iter().try_for_each(|part| self.require_urls_of_flow(part, group, seen))?;
        flow.next_flows().try_for_each(|next| self.require_urls_of_flow(next, self.own_group(next).or(group), seen))
    }
}
