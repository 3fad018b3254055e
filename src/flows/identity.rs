//! What tells a call or a window from the other steps, whatever its name and its position, and what its input is.

use std::borrow::Cow;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::row::Row;
use crate::{
    config::{Config, FlowConfig, FlowStep, HandlerKind, StepKind, WindowStep},
    model::{Time, Zone},
    rules::{Calendars, Expression, Scope},
};

/// How many flows one row may go on to.
pub const MAX_PARTS: usize = 100;

#[derive(Clone, Default)]
pub struct StepId {
    /// Of what the step does.
    pub digest: String,
    /// The same, for the other ways to write its URL: whole, or as a path of an access group's.
    pub aliases: Vec<String>,
    /// All of the flow's steps that do just the same, in their order.
    pub twins: Vec<Twin>,
    /// Which of them it is.
    pub position: usize,
}

impl StepId {
    pub fn own(&self) -> &Twin {
        &self.twins[self.position]
    }
}

/// What tells a step from others that do just the same.
#[derive(Clone)]
pub struct Twin {
    pub title: String,
    pub when: Option<String>,
}

impl Twin {
    fn new(step: &FlowStep, title: &str) -> Self {
        let when = step.when.as_ref().map(|when| when.to_string().split_whitespace().collect());
        Self { title: title.into(), when }
    }
}

/// A step as the configuration has it.
pub struct Listed<'a> {
    pub flow: &'a FlowConfig,
    pub step: &'a FlowStep,
    pub title: String,
    /// `None` for a step that has no effect.
    pub id: Option<StepId>,
}

/// In letters, since digits could pass for a card number and be masked.
pub fn digest(text: &str, length: usize) -> String {
    Sha256::digest(text).iter().take(length).map(|byte| char::from(b'a' + byte % 26)).collect()
}

/// The steps of a flow and of those that its rows go on to, in the order in which they run.
pub fn outline<'a>(config: &'a Config, name: &str) -> Vec<Listed<'a>> {
    let mut parts = Vec::from_iter(config.flows.get_key_value(name));
    let mut next = 0;
    let mut steps = Vec::new();
    while let Some(&(name, flow)) = parts.get(next).filter(|_| next < MAX_PARTS) {
        let place = if next == 0 { String::new() } else { format!("{name}: ") };
        steps.extend(flow.steps.iter().map(|step| Listed { flow, step, title: format!("{place}{step}"), id: None }));
        parts.extend(flow.flows.iter().chain(flow.next_flows()).filter_map(|name| config.flows.get_key_value(name)));
        next += 1;
    }
    let effects = Vec::from_iter(steps.iter().map(|listed| effect(listed.step, None)));
    for (at, own) in effects.iter().enumerate() {
        let Some(text) = own else { continue };
        let twins = steps.iter().zip(&effects).filter(|(_, other)| *other == own);
        let twins = twins.map(|(twin, _)| Twin::new(twin.step, &twin.title)).collect();
        let position = effects[..at].iter().filter(|other| *other == own).count();
        let step = steps[at].step;
        let others = other_spellings(config, step).filter_map(|url| effect(step, Some(&url)));
        let aliases = others.filter(|other| !effects.iter().flatten().any(|own| own == other));
        let aliases = aliases.map(|other| digest(&other, 10)).collect();
        steps[at].id = Some(StepId { digest: digest(text, 10), aliases, twins, position });
    }
    steps
}

fn other_spellings<'a>(config: &'a Config, step: &'a FlowStep) -> impl Iterator<Item = String> {
    let bases = config.access_groups.values().filter_map(|group| Some(group.url.as_ref()?.to_string()));
    bases.filter_map(|base| {
        let HandlerKind::Http(http) = &step.call()?.handler.kind else { return None };
        let [base, url] = [base.trim_end_matches('/'), http.url.template.as_str()].map(without_credentials);
        if url.starts_with('/') { Some(format!("{base}{url}")) } else { url.strip_prefix(base).map(Into::into) }
    })
}

/// What a step does, without what can be changed and leave that the same: its name, `as`, `when`, conditions and
/// limits, its access group, fixed headers and a URL's credentials. Stored answers go by this, so it must never change.
/// `url` stands in for a request's own.
fn effect(step: &FlowStep, url: Option<&str>) -> Option<String> {
    let handler = match &step.kind {
        StepKind::Call(call) => &call.handler.kind,
        StepKind::Window(WindowStep { by, last, time, count, sum }) => {
            return Some(json!(["window", by, last.as_millis(), time, count, sum]).to_string());
        }
        _ => return None,
    };
    let spaced = |text: &String| Vec::from_iter(text.split_whitespace()).join(" ");
    let target = match handler {
        HandlerKind::Sql(sql) => json!(Vec::from_iter(sql.statements.iter().map(spaced))),
        HandlerKind::Command(command) => json!([command.words, command.args]),
        HandlerKind::Http(http) => {
            json!([http.method.as_str(), url.unwrap_or(without_credentials(http.url.template.as_str()))])
        }
        HandlerKind::Mail(mail) => json!([mail.to, mail.subject, mail.text]),
        HandlerKind::Jms(jms) => json!(jms.to.identity()),
        HandlerKind::Case(case) => json!(case.name),
        HandlerKind::Flow(name) => json!(name),
    };
    let expressions = Vec::from_iter(handler.expressions().into_iter().map(|one| spaced(&one.to_string())));
    Some(json!([handler.noun(), target, expressions]).to_string())
}

fn without_credentials(url: &str) -> &str {
    let rest = url.split_once("://").filter(|_| !url.starts_with('/')).map_or(url, |(_, rest)| rest);
    let authority = rest.split(['/', '?']).next().unwrap_or_default();
    &rest[authority.rfind('@').map_or(0, |at| at + 1)..]
}

/// Whether it is sent the whole row, besides what its expressions give.
pub fn takes_row(handler: &HandlerKind) -> bool {
    match handler {
        HandlerKind::Sql(sql) => sql.params.is_none(),
        HandlerKind::Http(http) => http.json.is_none() && !["GET", "HEAD", "DELETE"].contains(&http.method.as_str()),
        HandlerKind::Jms(jms) => jms.json.is_none(),
        HandlerKind::Case(case) => case.data.is_none(),
        HandlerKind::Mail(_) => false,
        HandlerKind::Command(_) | HandlerKind::Flow(_) => true,
    }
}

/// Whether a call sends the same for both rows. A stored row may lack a field that is null.
pub fn is_same_input(handler: &HandlerKind, one: &Row, other: &Row) -> bool {
    let has_same = |name: &String| one.get(name).unwrap_or(&Value::Null) == other.get(name).unwrap_or(&Value::Null);
    let is_same_row = one.keys().chain(other.keys()).all(has_same);
    if is_same_row || takes_row(handler) {
        return is_same_row;
    }
    let record = json!({ "id": 1, "key": "key", "attempt": 1 });
    let calendars = Calendars::new();
    let is_same = |expression: &Expression| {
        let value = |row| {
            let absent = expression.names().iter().map(|name| (name.clone(), Value::Null));
            let scope = Scope::of_row(row, Zone::UTC, &calendars).at(Time(0));
            expression.value(&scope.with("record", Cow::Borrowed(&record)).or_fields(Cow::Owned(absent.collect()))).ok()
        };
        (!expression.reads("payload") && expression.names().iter().all(has_same))
            || value(one).is_some_and(|own| value(other) == Some(own))
    };
    handler.expressions().into_iter().all(is_same)
}
