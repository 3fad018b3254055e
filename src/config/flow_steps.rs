//! One of a flow's `steps`.

use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    HandlerConfig, HandlerKind,
    lists::{Texts, one_or_more},
    period::PeriodSetting,
};
use crate::{
    model::{FileFormat, span},
    rules::Expression,
};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "RawStep")]
#[schemars(with = "RawStep")]
pub struct FlowStep {
    pub name: Option<String>,
    /// Any other row passes it unchanged.
    pub when: Option<Expression>,
    pub kind: StepKind,
}

#[derive(Clone, Debug)]
pub enum StepKind {
    Filter(Expression),
    RejectIf { test: Expression, reason: Option<String> },
    Set(BTreeMap<String, Expression>),
    Lookup(LookupStep),
    Decide { file: PathBuf, format: Box<FileFormat>, if_none: IfNone },
    Window(WindowStep),
    Call(CallStep),
}

/// What becomes of a row for which a lookup or a decision table has nothing.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfNone {
    #[default]
    Null,
    Skip,
    Reject,
}

#[derive(Clone, Debug)]
pub struct LookupStep {
    pub select: String,
    pub params: Vec<Expression>,
    pub if_none: IfNone,
    pub access_group: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WindowStep {
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    pub by: Vec<Expression>,
    #[serde(with = "PeriodSetting")]
    pub last: Duration,
    pub time: Expression,
    pub count: Option<String>,
    #[serde(default)]
    pub sum: BTreeMap<String, Expression>,
}

#[derive(Clone, Debug)]
pub struct CallStep {
    pub handler: HandlerConfig,
    /// Without it, the result's own fields are added.
    pub field: Option<String>,
    pub at_once: usize,
    pub timeout: Option<Duration>,
    pub access_group: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a step such as { filter = \"…\" }")]
#[schemars(rename = "FlowStep")]
struct RawStep {
    name: Option<String>,
    when: Option<Expression>,
    filter: Option<Expression>,
    reject_if: Option<Expression>,
    reason: Option<String>,
    set: Option<BTreeMap<String, Expression>>,
    lookup: Option<String>,
    params: Option<Vec<Expression>>,
    decide: Option<PathBuf>,
    #[serde(default, rename = "a file's settings")]
    #[schemars(flatten)]
    format: FileFormat,
    if_none: Option<IfNone>,
    window: Option<WindowStep>,
    call: Option<HandlerConfig>,
    r#as: Option<String>,
    at_once: Option<usize>,
    #[serde(default, with = "PeriodSetting")]
    timeout: Option<Duration>,
    access_group: Option<String>,
}

impl TryFrom<RawStep> for FlowStep {
    type Error = &'static str;

    fn try_from(mut all: RawStep) -> Result<Self, Self::Error> {
        let found = [
            all.filter.map(StepKind::Filter),
            all.reject_if.map(|test| StepKind::RejectIf { test, reason: all.reason.take() }),
            all.set.map(StepKind::Set),
            all.lookup.map(|select| {
                let params = all.params.take().unwrap_or_default();
                let if_none = all.if_none.take().unwrap_or_default();
                StepKind::Lookup(LookupStep { select, params, if_none, access_group: all.access_group.take() })
            }),
            all.decide.map(|file| StepKind::Decide {
                file,
                format: std::mem::take(&mut all.format).into(),
                if_none: all.if_none.take().unwrap_or_default(),
            }),
            all.window.map(StepKind::Window),
            all.call.map(|handler| {
                // What works in a database is quickest with many rows in one transaction, and then keeps their order.
                let usual = if handler.kind.calls_out() { 8 } else { 1 };
                StepKind::Call(CallStep {
                    handler,
                    field: all.r#as.take(),
                    at_once: all.at_once.take().unwrap_or(usual),
                    timeout: all.timeout.take(),
                    access_group: all.access_group.take(),
                })
            }),
        ];
        let mut found = found.into_iter().flatten();
        let (Some(kind), None) = (found.next(), found.next()) else {
            return Err("a step has one of filter, reject_if, set, lookup, decide, window and call");
        };
        let strays = [
            (all.reason.is_some(), "reason is for reject_if"),
            (all.params.is_some(), "params is for a lookup; a call's go inside its handler"),
            (all.if_none.is_some(), "if_none is for lookup and decide"),
            (
                all.r#as.is_some() || all.at_once.is_some() || all.timeout.is_some(),
                "as, at_once and timeout are for a call",
            ),
            (all.access_group.is_some(), "access_group is for lookup and call"),
        ];
        let stray = strays.into_iter().find(|(is_there, _)| *is_there);
        stray.map_or(Ok(Self { name: all.name, when: all.when, kind }), |(_, why)| Err(why))
    }
}

impl FlowStep {
    /// Those in the configuration, apart from a call's conditions.
    pub fn expressions(&self) -> Vec<&Expression> {
        let own = match &self.kind {
            StepKind::Filter(test) | StepKind::RejectIf { test, .. } => vec![test],
            StepKind::Set(values) => values.values().collect(),
            StepKind::Lookup(lookup) => lookup.params.iter().collect(),
            StepKind::Decide { .. } => Vec::new(),
            StepKind::Window(window) => window.by.iter().chain([&window.time]).chain(window.sum.values()).collect(),
            StepKind::Call(call) => call.handler.kind.expressions(),
        };
        self.when.iter().chain(own).collect()
    }

    pub fn call(&self) -> Option<&CallStep> {
        if let StepKind::Call(call) = &self.kind { Some(call) } else { None }
    }
}

impl fmt::Display for FlowStep {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.kind {
            _ if let Some(name) = &self.name => f.write_str(name),
            StepKind::Filter(test) => write!(f, "filter {test}"),
            StepKind::RejectIf { test, .. } => write!(f, "reject if {test}"),
            StepKind::Set(values) => write!(f, "set {}", listed(values.keys())),
            StepKind::Lookup(LookupStep { params, .. }) if params.is_empty() => f.write_str("lookup"),
            StepKind::Lookup(lookup) => write!(f, "lookup by {}", listed(&lookup.params)),
            StepKind::Decide { file, format, .. } => match &format.sheet {
                None => write!(f, "decide {}", file.display()),
                Some(sheet) => write!(f, "decide {}, sheet {sheet}", file.display()),
            },
            StepKind::Window(window) => write!(f, "window of {} by {}", span(window.last), listed(&window.by)),
            StepKind::Call(CallStep { handler, field, access_group, .. }) => {
                match &handler.kind {
                    // Its title is all that tells it from a call of the same path in another group.
                    HandlerKind::Http(http)
                        if let Some(group) = access_group.as_ref().filter(|_| http.url.is_path()) =>
                    {
                        write!(f, "call http in {group}")?;
                    }
                    HandlerKind::Flow(name) => write!(f, "call flow {name}")?,
                    kind => write!(f, "call {}", kind.noun())?,
                }
                field.iter().try_for_each(|field| write!(f, " as {field}"))
            }
        }
    }
}

fn listed(items: impl IntoIterator<Item: ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}
