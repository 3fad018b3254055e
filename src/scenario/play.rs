//! Taking a scenario's steps. After each, the engine runs until it is idle.

use std::{collections::BTreeMap, fs, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value, json};

use super::{
    command::{self, ParsedCommand},
    deliver::Deliverer,
    evidence,
    format::{ScenarioAction, ScenarioStep, WrittenAnswer},
    read::Scenario,
    report::ScenarioFailure,
    stubs::StubNames,
    world::{self, World},
};
use crate::{
    cli::{Printed, TestArgs},
    engine::SteppedNode,
    handlers::Select,
    model::{DAY, Time, locked, span, sql_text, thousands},
    outside::Database,
    rules::Scope,
    sandbox::{self, Answer, Sandbox},
    service::Service,
    store::Upgrade,
};

/// How soon after some work the clock stops to look for alerts, where notices of them are sent.
const FIRST_LOOK: Duration = Duration::from_secs(60);

pub struct Player<'a> {
    pub service: Arc<Service>,
    world: &'a World,
    scenario: &'a Scenario,
    args: &'a TestArgs,
    names: StubNames,
    sandbox: Arc<Sandbox>,
    node: SteppedNode,
    deliverer: Deliverer,
    operators: BTreeMap<String, Arc<Service>>,
    /// The case or the record that was last dealt with.
    subject: Option<String>,
    /// How often the clock has stopped in this step.
    stops: i64,
}

impl<'a> Player<'a> {
    pub async fn new(
        world: &'a World,
        scenario: &'a Scenario,
        names: StubNames,
        sandbox: Arc<Sandbox>,
        args: &'a TestArgs,
    ) -> Result<Self> {
        let service = Service::open(world.config()?, false, Upgrade::Allowed).await?;
        let mut tx = service.db.write().await?;
        tx.set_installation("0").await?;
        tx.commit().await?;
        service.prepare_key(&|_| ()).await?;
        let work = service.workloads(&[])?;
        // The clock leaps, and the node must not look dead for that.
        let node = SteppedNode::start(&service.db, work, DAY * 2).await?;
        let deliverer =
            Deliverer { sandbox: sandbox.clone(), config: service.config.clone(), delivered: 0, collected: 0 };
        let operators = BTreeMap::new();
        Ok(Self { service, world, scenario, args, names, sandbox, node, deliverer, operators, subject: None, stops: 0 })
    }

    pub async fn close(self) {
        self.service.db.close().await;
    }

    /// With `--verbose`, `log` gets what each step found and caused.
    pub async fn play(&mut self, log: &mut Vec<String>) -> Result<(), ScenarioFailure> {
        let scenario = self.scenario;
        for (name, files, line) in &scenario.scratch {
            for file in files {
                let fill = async { self.run_sql(Some(name), &fs::read_to_string(file)?).await };
                if let Err(error) = fill.await {
                    let why = format!("{}: {error:#}", file.display());
                    return Err(ScenarioFailure { notes: self.notes(), ..ScenarioFailure::at(*line, why) });
                }
            }
        }
        for step in &scenario.steps {
            let calls_before = locked(&self.sandbox.stubs).calls.len();
            self.stops = 0;
            let taken = tokio::time::timeout(self.args.timeout, Box::pin(self.take(step))).await;
            let found = match taken {
                Ok(found) => found,
                Err(_) => return Err(ScenarioFailure::at(step.line, self.too_long())),
            };
            if self.args.verbose {
                let calls = &locked(&self.sandbox.stubs).calls[calls_before..];
                log.extend(evidence::logged(step.line, found.as_ref().ok(), calls));
            }
            let failure = match (found, &step.that) {
                (Err(error), _) => Some(ScenarioFailure::at(step.line, format!("{error:#}"))),
                (Ok(found), Some(that)) => evidence::test(that, &found, &self.service.config, step.line).err(),
                _ => None,
            };
            if let Some(failure) = failure {
                return Err(self.with_evidence(failure).await);
            }
        }
        let last = scenario.steps.last().map_or(1, |step| step.line);
        let verdict = self.service.verify(false, None).await;
        let problems = verdict.map_or_else(|error| format!("{error:#}"), |verdict| json!(verdict.problems).to_string());
        if problems == "[]" {
            Ok(())
        } else {
            Err(ScenarioFailure::at(last, format!("the books do not balance: {problems}")))
        }
    }

    fn too_long(&self) -> String {
        let limit = span(self.args.timeout);
        match self.stops {
            0 | 1 => format!(
                "the engine did not come to rest in {limit}; look for work that goes round in a circle, or raise --timeout"
            ),
            stops => format!(
                "the clock reached only {} in {limit}, after {} stops; stop a frequent schedule, end a failure that is tried for ever, or raise --timeout",
                self.service.db.now(),
                thousands(stops)
            ),
        }
    }

    /// Gives what `that` tests.
    async fn take(&mut self, step: &ScenarioStep) -> Result<Value> {
        // What is due at the start must find the first answers in place.
        if !matches!(step.does, ScenarioAction::Answer(_) | ScenarioAction::Sql { .. }) && !self.node.has_begun() {
            self.settle().await?;
        }
        let found = match &step.does {
            ScenarioAction::Answer(answer) => return self.answer(answer, step.line).map(|()| Value::Null),
            ScenarioAction::Calls(name) => return self.calls(name),
            ScenarioAction::Select { group, text } => return self.select(group.as_deref(), text).await,
            ScenarioAction::Advance(time) => return self.advance(time).await.map(|()| Value::Null),
            ScenarioAction::Sql { group, text } => {
                self.run_sql(group.as_deref(), text).await?;
                if !self.node.has_begun() {
                    return Ok(Value::Null);
                }
                Value::Null
            }
            ScenarioAction::Command { words, operator, refused } => {
                self.command(words, operator.as_ref(), refused.as_ref()).await?
            }
            ScenarioAction::VisaItem { connection, queue_type, item } => {
                let schedule = self.deliverer.deliver_to_visa(connection, queue_type.as_deref(), item)?;
                self.command(&["schedule".into(), "run".into(), schedule.to_string()], None, None).await?;
                Value::Null
            }
            ScenarioAction::Deliver { listener, content, headers } => {
                let is_request = self.deliverer.deliver(listener, content, headers)?;
                ensure!(is_request || step.that.is_none(), "only a request has a response that `that` could test");
                self.subject = None;
                self.settle().await?;
                let response = locked(&self.sandbox.inboxes).get_mut(listener).and_then(|inbox| inbox.response.take());
                let response = response.unwrap_or_default();
                self.subject = response["ids"][0].as_str().map(Into::into);
                let is_refused = is_request && response["status"] != 202 && step.that.is_none();
                ensure!(!is_refused, "the request was refused: {response}; if it should be, test `status` with that");
                return Ok(response);
            }
        };
        self.settle().await.map(|_| found)
    }

    /// False if there was nothing to do.
    async fn settle(&mut self) -> Result<bool> {
        let has_worked = self.node.settle().await;
        locked(&self.sandbox.fault).take().map_or(has_worked, |fault| Err(anyhow!(fault)))
    }

    /// The clock stops at each timer. It also stops daily, for whatever a node only polls.
    async fn advance(&mut self, text: &str) -> Result<()> {
        let db = self.service.db.clone();
        let end = Time::typed(text, db.now(), self.service.config.timezone)?;
        ensure!(end >= db.now(), "the clock is at {} already, and cannot go back", db.now());
        let mut idle_since = db.now();
        while db.now() < end {
            let now = db.now();
            let idle = now.since(idle_since);
            let pause =
                if self.service.config.attention.has_listeners() { (idle * 3).clamp(FIRST_LOOK, DAY) } else { DAY };
            let timers = [self.node.timers().await?, self.service.timers().await?].concat();
            self.deliverer.collect_files();
            sandbox::set_time(timers.into_iter().filter(|time| *time > now).fold(end.min(now + pause), Ord::min));
            self.stops += 1;
            if self.settle().await? {
                idle_since = db.now();
            }
        }
        Ok(())
    }

    fn answer(&mut self, WrittenAnswer { name, reply, when, times, .. }: &WrittenAnswer, line: usize) -> Result<()> {
        let config = self.service.config.clone();
        let when = when.clone().map(|when| -> Box<dyn Fn(&Value) -> _ + Send> {
            Box::new(move |call| {
                let scope = Scope::of(&call["payload"], config.timezone, &config.calendars);
                let scope = scope.or_fields(std::borrow::Cow::Owned(call.as_object().cloned().unwrap_or_default()));
                when.holds(&scope).map_err(|error| format!("the answer at line {line}: {error}"))
            })
        });
        let name = self.names.one(name).map_err(anyhow::Error::msg)?;
        let answer = Answer { reply: reply.clone(), when, times: *times };
        locked(&self.sandbox.stubs).answers.entry(name).or_default().push(answer);
        Ok(())
    }

    fn calls(&mut self, name: &str) -> Result<Value> {
        let names = self.names.under(name).map_err(anyhow::Error::msg)?;
        let stubs = locked(&self.sandbox.stubs);
        let calls = Vec::from_iter(stubs.calls.iter().filter(|(name, _)| names.contains(name)).map(|(_, call)| call));
        if let Some(call) =
            calls.last().filter(|call| !call["name"].as_str().is_some_and(|name| name.starts_with("flows.")))
        {
            self.subject = call["id"].as_str().map(Into::into);
        }
        Ok(serde_json::from_str(&self.without_folder(&json!({ "calls": calls }).to_string()))?)
    }

    /// The sandbox's folder differs from run to run.
    fn without_folder(&self, text: &str) -> String {
        text.replace(&*self.sandbox.root(None).to_string_lossy(), "")
            .replace(&*self.sandbox.folder.to_string_lossy(), "")
    }

    fn operator(&mut self, name: Option<&String>) -> Result<Arc<Service>> {
        let Some(name) = name else { return Ok(self.service.clone()) };
        if !self.operators.contains_key(name) {
            *locked(&self.sandbox.operator) = Some(name.clone());
            self.operators.insert(name.clone(), self.service.reloaded(self.world.config()?)?);
        }
        Ok(self.operators[name].clone())
    }

    async fn print(&self, service: &Service, command: ParsedCommand) -> (Result<()>, Printed) {
        let (outcome, printed) = command.run(service).await;
        (outcome, Printed { text: self.without_folder(&printed.text), ..printed })
    }

    async fn command(
        &mut self,
        words: &[String],
        operator: Option<&String>,
        refused: Option<&String>,
    ) -> Result<Value> {
        let command = ParsedCommand::new(words, true)?;
        ensure!(!command.is_read_only(), "a scenario's operators are never read-only");
        let service = self.operator(operator)?;
        let reached = words.iter().any(|word| word == "--dry-run").then(|| locked(&self.sandbox.reached).clone());
        let (outcome, printed) = self.print(&service, command).await;
        // What a dry run has reached was not done.
        reached.into_iter().for_each(|reached| *locked(&self.sandbox.reached) = reached);
        let found = command::answer(&printed);
        self.subject = evidence::subject(words, &found).or(self.subject.take());
        if let Some(fault) = locked(&self.sandbox.fault).take() {
            bail!(fault);
        }
        let shown = words.join(" ");
        match (outcome.map_err(|error| self.without_folder(&format!("{error:#}"))), refused) {
            (Ok(()), None) => Ok(found),
            (Ok(()), Some(_)) => bail!("`{shown}` was not refused; it answered {found}"),
            (Err(why), Some(words)) if why.contains(words.as_str()) => Ok(json!({ "error": why })),
            (Err(why), Some(words)) => bail!("`{shown}` was refused, but without the words \"{words}\": {why}"),
            (Err(why), None) => bail!("`{shown}` was refused: {why}"),
        }
    }

    /// Without a name, it is the only one, or else batchq's own.
    async fn scratch(&self, name: Option<&str>) -> Result<Database> {
        let only = if let [(only, ..)] = &self.scenario.scratch[..] { Some(only.as_str()) } else { None };
        let group = name.or(only).and_then(|name| world::group(&self.service.config, name));
        let advice = "name the access group of one that the scenario's `scratch` lists";
        ensure!(self.sandbox.has_scratch(group), "this needs a scratch database; {advice}");
        self.service.groups.database(group).await
    }

    /// A dump begins and ends its own transaction.
    async fn run_sql(&self, group: Option<&str>, text: &str) -> Result<()> {
        let db = self.scratch(group).await?.db;
        if sql_text::ends_transaction(text) {
            return Ok(db.load(self.args.timeout).await?.script(text).await?);
        }
        let mut tx = db.at_its_own_level().write().await?;
        tx.script(text).await?;
        Ok(tx.commit().await?)
    }

    async fn select(&self, group: Option<&str>, text: &str) -> Result<Value> {
        let select = Select::new(&self.scratch(group).await?.db, text, None, &[], &Map::new(), None).await?;
        let (sender, mut chunks) = tokio::sync::mpsc::channel::<Vec<_>>(1);
        let gather = async {
            let mut rows = Vec::new();
            while let Some(chunk) = chunks.recv().await {
                rows.extend(chunk.into_iter().map(|(_, row): (_, String)| serde_json::from_str::<Value>(&row)));
            }
            rows.into_iter().collect::<Result<Vec<_>, _>>()
        };
        let (streamed, rows) = tokio::join!(select.stream(sender), gather);
        streamed?;
        Ok(json!({ "rows": rows.context("a row cannot be read")? }))
    }

    fn notes(&self) -> Vec<String> {
        let on_sqlite = self.world.on_sqlite.iter();
        let mut notes = Vec::from_iter(
            on_sqlite.map(|name| format!("The SQL of {name} is for PostgreSQL, and ran on SQLite; see --postgres.")),
        );
        notes.extend(evidence::unanswered(&locked(&self.sandbox.stubs).calls));
        notes
    }

    async fn lines(&self, words: &[&str]) -> Vec<String> {
        let words = Vec::from_iter(words.iter().map(ToString::to_string));
        let Ok(command) = ParsedCommand::new(&words, false) else { return Vec::new() };
        self.print(&self.service, command).await.1.text.lines().map(Into::into).collect()
    }

    /// Adds the trace of the case or the record that it is about, and what needs attention.
    async fn with_evidence(&self, failure: ScenarioFailure) -> ScenarioFailure {
        let mut trace = Vec::new();
        let latest = async |kind: &str, order: &[&str]| {
            let lines = self.lines(&[&[kind, "list", "--csv", "--limit", "1"], order].concat()).await;
            Some(lines.get(1)?.split(',').next()?.to_owned())
        };
        let candidates = [self.subject.clone(), latest("case", &[]).await, latest("record", &["--reverse"]).await];
        for id in candidates.into_iter().flatten() {
            trace = self.lines(&["trace", &id]).await;
            if !trace.is_empty() {
                let kind = if id.contains('-') { "case" } else { "record" };
                trace.push(String::new());
                trace.extend(self.lines(&[kind, "show", &id]).await);
                break;
            }
        }
        let attention = self.service.health().await.map(|health| health.attention).unwrap_or_default();
        let mut notes = self.notes();
        notes.extend(
            attention.into_iter().map(|item| format!("Needs attention: {}", self.without_folder(&item.message))),
        );
        ScenarioFailure { at: Some(self.service.db.now()), trace, notes, ..failure }
    }
}
