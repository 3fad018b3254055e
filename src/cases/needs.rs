//! What open cases still need of the configuration. They keep their own steps, and use all else as it is now.

use std::{collections::BTreeMap, fmt};

use anyhow::Result;

use super::context::UserCases;
use crate::{
    config::{CaseStep, Config, Does, Escalation, ServiceLevel},
    engine::{cases::places, cluster::nodes},
    model::{Attention, CaseKind, Node, QueueName, Rule, Target, counted},
    rules::Expression,
    store::Tx,
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Queue(QueueName),
    Calendar(String),
    Subcase(CaseKind, String),
}

/// It is no failure of the step, so `on_failed` is not followed, and the case tries again by itself.
#[derive(Debug, thiserror::Error)]
#[error("there is no [{0}] in the configuration")]
pub struct MissingDependency(String);

/// As its section is named.
impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Queue(name) => write!(f, "queues.{name}"),
            Self::Calendar(name) => write!(f, "calendars.{name}"),
            Self::Subcase(CaseKind::Job, name) => write!(f, "jobs.{name}"),
            Self::Subcase(CaseKind::Flow, name) => write!(f, "flows.{name}"),
            Self::Subcase(_, name) => write!(f, "cases.{name}"),
        }
    }
}

impl Need {
    fn is_in(&self, config: &Config) -> bool {
        match self {
            Self::Queue(name) => config.is_users_queue(name),
            Self::Calendar(name) => config.calendars.contains_key(name),
            Self::Subcase(CaseKind::Job, name) => config.jobs.get(name).is_some_and(|job| job.select.is_some()),
            Self::Subcase(CaseKind::Flow, name) => config.flows.contains_key(name),
            Self::Subcase(_, name) => config.cases.contains_key(name),
        }
    }

    pub fn require(&self, config: &Config) -> Result<()> {
        if self.is_in(config) { Ok(()) } else { Err(MissingDependency(self.to_string()).into()) }
    }

    /// Without its calendar, a service level would count nights and holidays.
    pub fn require_calendar(config: &Config, level: &ServiceLevel) -> Result<()> {
        level.calendar.clone().map_or(Ok(()), |name| Self::Calendar(name).require(config))
    }

    /// Those that its expressions name.
    pub fn calendars_of(step: &CaseStep) -> impl Iterator<Item = Self> {
        step.expressions().flat_map(Expression::calendars).cloned().map(Self::Calendar)
    }

    fn of(step: &CaseStep) -> impl Iterator<Item = Self> {
        let own = match &step.does {
            Does::Run { queue, .. } => vec![Self::Queue(queue.clone())],
            Does::Open { kind, name, .. } => vec![Self::Subcase(*kind, name.clone())],
            Does::Assign(assign) => {
                let escalations = assign.level.escalations().filter_map(|escalation| match escalation {
                    Escalation::Open(name) => Some(Self::Subcase(CaseKind::User, name.clone())),
                    other => other.queue().cloned().map(Self::Queue),
                });
                escalations.chain(assign.level.calendar.clone().map(Self::Calendar)).collect()
            }
            _ => Vec::new(),
        };
        own.into_iter().chain(Self::calendars_of(step))
    }
}

/// What `config` lacks, and for each type how many of its open cases may still need that.
async fn unmet(tx: &mut Tx, context: &UserCases, config: &Config) -> Result<BTreeMap<(Need, String), i64>> {
    let mut unmet = BTreeMap::new();
    for (name, step, definition, count) in places::counts_by_definition(tx).await? {
        if config.cases.get(&name).is_some_and(|current| current.written.1.as_str() == definition) {
            continue;
        }
        let definition = context.definitions.get(tx, &definition.as_str().into()).await?;
        // A subcase of a user's type that is open already has steps of its own.
        let present =
            definition.steps.named(&step).filter(|step| !matches!(step.does, Does::Open { kind: CaseKind::User, .. }));
        let mut needs =
            Vec::from_iter(present.into_iter().chain(definition.steps.after(&step, true)).flat_map(Need::of));
        needs.sort();
        needs.dedup();
        for need in needs.into_iter().filter(|need| !need.is_in(config)) {
            *unmet.entry((need, name.clone())).or_default() += count;
        }
    }
    Ok(unmet)
}

fn is_on_a_node(section: &str, nodes: &[Node]) -> bool {
    nodes.iter().any(|node| node.alive && node.config.definitions.contains_key(section))
}

/// For each type in `config`, how many of its open cases have other steps than those.
pub async fn outdated(tx: &mut Tx, config: &Config) -> Result<BTreeMap<String, i64>> {
    let mut outdated = BTreeMap::new();
    for (name, _, definition, count) in places::counts_by_definition(tx).await? {
        if config.cases.get(&name).is_some_and(|current| current.written.1.as_str() != definition) {
            *outdated.entry(name).or_default() += count;
        }
    }
    Ok(outdated)
}

/// For a reload to `new`.
pub async fn warnings(tx: &mut Tx, context: &UserCases, new: &Config) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for ((need, name), count) in unmet(tx, context, new).await? {
        let cases = counted(count, "open case");
        warnings.push(format!("[{need}] is not in the file, and is still needed by {cases} of {name}."));
    }
    let nodes = nodes::list(tx).await?;
    let mut removed = BTreeMap::<_, i64>::new();
    for (name, .., count) in places::counts_by_definition(tx).await? {
        if !new.cases.contains_key(&name) && is_on_a_node(&format!("cases.{name}"), &nodes) {
            *removed.entry(name).or_default() += count;
        }
    }
    warnings.extend(removed.into_iter().map(|(name, count)| {
        let cases = counted(count, "open case");
        format!("[cases.{name}] is removed, and has {cases}. They keep their steps, but no record can act on them.")
    }));
    Ok(warnings)
}

pub async fn attention(tx: &mut Tx, context: &UserCases, nodes: &[Node]) -> Result<Vec<Attention>> {
    let mut unmet = unmet(tx, context, &context.config).await?;
    unmet.retain(|(need, _), _| !is_on_a_node(&need.to_string(), nodes));
    let item = |((need, name), count): ((Need, String), i64)| {
        let message =
            format!("[{need}] is not configured, and is still needed by {} of {name}", counted(count, "open case"));
        let remedy = format!("put [{need}] back in the configuration, then: batchq reload");
        Rule::CaseStuck.warning(format!("{need} for {name}"), message, remedy, Target::Elsewhere).of_size(count)
    };
    Ok(unmet.into_iter().map(item).collect())
}
