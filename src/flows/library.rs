//! The configuration's flows, with their decision tables and the databases that they reach.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::OnceCell;

use super::{
    decision::{self, FlowDecision},
    row::Row,
};
use crate::{
    config::{Config, FlowConfig, StepKind},
    engine::Failure,
    files::{FileError, FileTable, Watched},
    handlers::Select,
    model::{FileFormat, Flow, RowPolicy, StubName, typed_parameter},
    outside::{AccessGroups, Database},
    sandbox::Stub,
};

/// The least time for which a user's database is waited for.
pub const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Library {
    pub groups: Arc<AccessGroups>,
    /// Set once nothing is left in the journal that this configuration could convert.
    pub(super) upgraded: OnceCell<()>,
    pub(super) tables: Vec<Arc<StepTable>>,
}

/// A `decide` step's.
pub struct StepTable {
    pub flow: String,
    /// Its place among the flow's steps.
    pub step: usize,
    pub file: PathBuf,
    /// The step's own settings.
    format: FileFormat,
    /// Its path from anywhere, and all the settings that it is read with.
    source: (PathBuf, FileFormat),
    /// It gives the table as it was when it was last sound.
    pub watched: Watched<FlowDecision>,
}

impl StepTable {
    /// Its rows as they are written.
    pub fn open(&self) -> Result<FileTable, FileError> {
        decision::open(&self.source.0, &self.source.1)
    }

    pub fn title(&self) -> String {
        let sheet = self.format.sheet.as_ref().map(|sheet| format!(", sheet {sheet}"));
        format!("{}{}", self.file.display(), sheet.unwrap_or_default())
    }
}

crate::model::proved_once!(Library: Send + Sync { groups, upgraded, tables });

impl Library {
    pub fn new(groups: &Arc<AccessGroups>) -> Self {
        let config = groups.config();
        let mut tables = Vec::new();
        for (name, flow) in &config.flows {
            for (step, kind) in flow.steps.iter().map(|step| &step.kind).enumerate() {
                let StepKind::Decide { file, format: own, .. } = kind else { continue };
                // The rest of a flow's settings describe the files of its rows.
                let FileFormat { encoding, date_order, decimal_mark, .. } = flow.format.clone();
                // Any row may be a rule, whatever it looks like.
                let summary_rows = Some(RowPolicy::Read);
                let format =
                    own.or(&FileFormat { encoding, date_order, decimal_mark, summary_rows, ..FileFormat::default() });
                let path = config.path(file);
                let source = (path.clone(), format.clone());
                let known = names_in(config, flow);
                let watched = Watched::new(vec![path.clone()], move || decision::read(&path, &format, &known));
                let format = FileFormat::clone(own);
                tables.push(Arc::new(StepTable {
                    flow: name.clone(),
                    step,
                    file: file.clone(),
                    format,
                    source,
                    watched,
                }));
            }
        }
        Self { groups: groups.clone(), upgraded: OnceCell::new(), tables }
    }

    pub fn config(&self) -> &Arc<Config> {
        self.groups.config()
    }

    /// A flow, or one that shares a manifest's files among others.
    pub fn process_type(&self, name: &str) -> Result<&FlowConfig> {
        let flows = &self.config().flows;
        let known = || if flows.is_empty() { "none".into() } else { Vec::from_iter(flows.keys().cloned()).join(", ") };
        flows.get(name).with_context(|| format!("there is no [flows.{name}]; the configuration has: {}", known()))
    }

    /// One that can be given a row.
    pub fn flow(&self, name: &str) -> Result<&FlowConfig> {
        let flow = self.process_type(name)?;
        ensure!(flow.flows.is_empty(), "[flows.{name}] only shares a manifest's files among other flows");
        Ok(flow)
    }

    /// A flow's steps share a table that they read in the same way.
    pub fn table(&self, flow: &str, file: &Path, format: &FileFormat) -> Result<Arc<StepTable>> {
        let table = self.tables.iter().find(|own| own.flow == flow && own.file == file && own.format == *format);
        table.cloned().context("the decision table is gone")
    }

    pub fn tables_of(&self, flow: &str) -> Vec<&Arc<StepTable>> {
        self.tables.iter().filter(|table| table.flow == flow).collect()
    }

    /// Each flow that has a table which is refused as it stands, and why.
    pub fn problems(&self) -> Vec<(&str, FileError)> {
        self.tables.iter().filter_map(|table| Some((table.flow.as_str(), table.watched.problem()?))).collect()
    }

    pub async fn database(&self, group: Option<&str>) -> Result<Database> {
        Ok(self.groups.database(group).await.map_err(|error| Failure::on_the_way(Failure::UNAVAILABLE, error))?)
    }

    pub async fn select(&self, name: &str, parameters: &Row) -> Result<Select> {
        let flow = self.flow(name)?;
        let Some(text) = &flow.select else {
            bail!("flow {name} has no select, so its rows must come from a manifest, a queue or --one");
        };
        let group = flow.access_group.as_deref();
        let db = self.database(group).await?.db;
        let stub = Stub::new(&StubName::of_select("flows", name)).map(|stub| stub.in_group(group));
        let select = Select::new(&db, text, None, &flow.parameters, parameters, stub).await?;
        let mut seen = HashSet::new();
        match select.columns().iter().find(|name| !seen.insert(name.to_lowercase())) {
            Some(name) => bail!("the select has two columns called {name}; give one another name with AS"),
            None => Ok(select),
        }
    }

    /// Reads each `NAME=VALUE`. Some may be missing.
    pub fn parameters(&self, name: &str, typed: &[String]) -> Result<Row> {
        let wanted = &self.flow(name)?.parameters;
        let read = |text: &String| {
            let (own, value) = typed_parameter(text).map_err(anyhow::Error::msg)?;
            let known = if wanted.is_empty() { "none".into() } else { wanted.join(", ") };
            ensure!(wanted.iter().any(|wanted| wanted == own), "flow {name} has no parameter {own}; it has: {known}");
            Ok((own.to_owned(), value))
        };
        typed.iter().map(read).collect()
    }

    pub fn require_parameters(&self, name: &str, given: &Row) -> Result<()> {
        let missing = self.flow(name)?.parameters.iter().find(|wanted| !given.contains_key(*wanted));
        missing.map_or(Ok(()), |own| bail!("flow {name} needs its parameter {own}; give it with --set {own}=…"))
    }

    pub fn list(&self) -> Vec<Flow> {
        let config = self.config();
        let describe = |(name, flow): (&String, &FlowConfig)| {
            let mut sources = Vec::from_iter(flow.select.is_some().then(|| "select".to_owned()));
            sources.extend(config.queues_running(name).map(|(queue, _)| format!("queue {queue}")));
            let feeds = |other: &FlowConfig| other.feeds(name) || other.called_flows().any(|called| called == name);
            let feeders = config.flows.iter().filter(|(_, other)| feeds(other));
            sources.extend(feeders.map(|(other, _)| format!("flow {other}")));
            sources.extend(sources.is_empty().then(|| "files or a caller".into()));
            let parts = flow.flows.iter().map(|part| format!("flow {part}"));
            Flow {
                name: name.clone(),
                sources,
                parameters: flow.parameters.clone(),
                steps: flow.steps.iter().map(ToString::to_string).collect(),
                to: flow.targets().iter().map(ToString::to_string).chain(parts).collect(),
                is_runnable: flow.select.is_some(),
            }
        };
        config.flows.iter().map(describe).collect()
    }
}

/// The fields that a flow, and those after it, name in the configuration.
fn names_in(config: &Config, flow: &FlowConfig) -> Vec<String> {
    let mut names = Vec::new();
    for (flow, _) in config.flows_from(flow, None) {
        let expressions =
            flow.steps.iter().flat_map(|step| step.expressions()).chain(flow.to.iter().flat_map(|to| to.expressions()));
        names.extend(expressions.flat_map(|expression| expression.names()).chain(flow.types.keys()).cloned());
    }
    names
}
