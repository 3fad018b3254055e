//! Taking a scenario's steps. After each, the engine runs until it is idle.

use std::{collections::BTreeMap, fs, sync::Arc};

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};

use super::{
    deliver::{Delivered, Deliverer},
    evidence,
    format::{ScenarioAction, ScenarioStep, WrittenAnswer},
    read::Scenario,
    report::ScenarioFailure,
    stubs::StubNames,
    workspace::Workspace,
};
use crate::{
    cli::TestArgs,
    engine::SteppedNode,
    model::{DAY, decode, locked},
    rules::Scope,
    sandbox::{Answer, Sandbox},
    service::Service,
    store::Upgrade,
};

pub struct Player<'a> {
    pub service: Arc<Service>,
    pub workspace: &'a Workspace,
    pub scenario: &'a Scenario,
    pub args: &'a TestArgs,
    names: StubNames,
    pub sandbox: Arc<Sandbox>,
    pub node: SteppedNode,
    pub deliverer: Deliverer,
    pub operators: BTreeMap<String, Arc<Service>>,
    /// The case or the record that was last dealt with.
    pub subject: Option<String>,
    /// How often the clock has stopped in this step.
    pub stops: i64,
}

impl<'a> Player<'a> {
    pub async fn new(
        workspace: &'a Workspace,
        scenario: &'a Scenario,
        names: StubNames,
        sandbox: Arc<Sandbox>,
        args: &'a TestArgs,
    ) -> Result<Self> {
        let service = Service::open(workspace.config()?, false, Upgrade::Allowed).await?;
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
        Ok(Self {
            service,
            workspace,
            scenario,
            args,
            names,
            sandbox,
            node,
            deliverer,
            operators,
            subject: None,
            stops: 0,
        })
    }

    pub async fn close(self) {
        self.service.db.close().await;
    }

    /// With `--verbose`, `log` gets what each step found and caused.
    pub async fn play(&mut self, log: &mut Vec<String>) -> Result<(), ScenarioFailure> {
        let scenario = self.scenario;
        for (name, files, line) in &scenario.scratch {
            for file in files {
                let fill = async { self.run_sql(Some(name), &decode(&fs::read(file)?, None).exact()?).await };
                if let Err(error) = fill.await {
                    let why = format!("{}: {error:#}", file.display());
                    let mut failure = ScenarioFailure::at(*line, why);
                    failure.evidence.notes = self.notes();
                    return Err(failure);
                }
            }
        }
        for step in &scenario.steps {
            let calls_before = locked(&self.sandbox.stubs).calls.len();
            self.stops = 0;
            *locked(&self.sandbox.changed_at) = self.service.db.now();
            let taken = tokio::time::timeout(self.args.timeout, Box::pin(self.take(step))).await;
            let found = match taken {
                Ok(found) => found,
                Err(_) => return Err(ScenarioFailure::at(step.line, self.too_long())),
            };
            if self.args.verbose {
                let calls = &locked(&self.sandbox.stubs).calls[calls_before..];
                let clean =
                    |call: &Value| serde_json::from_str(&self.without_folder(&call.to_string())).unwrap_or_default();
                let calls = Vec::from_iter(calls.iter().map(|(name, call)| (name.clone(), clean(call))));
                log.extend(evidence::logged(step.line, found.as_ref().ok(), &calls));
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
        let problems = match self.service.verify(false, None).await {
            Ok(verdict) if verdict.problems.is_empty() => return Ok(()),
            Ok(verdict) => json!(verdict.problems).to_string(),
            Err(error) => format!("{error:#}"),
        };
        Err(ScenarioFailure::at(last, format!("the books do not balance: {problems}")))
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
                self.run_schedule(&schedule).await?;
                Value::Null
            }
            ScenarioAction::Deliver { listener, content, headers } => {
                let sent = self.deliverer.deliver(listener, content, headers)?;
                self.subject = None;
                self.settle().await?;
                let response = locked(&self.sandbox.inboxes).get_mut(listener).and_then(|inbox| inbox.response.take());
                let response = response.unwrap_or_default();
                self.subject = response["ids"][0].as_str().map(Into::into);
                return match (sent, &step.that) {
                    (Delivered::Request, None) if response["status"] != 202 => {
                        bail!("the request was refused: {response}; if it should be, test `status` with that")
                    }
                    (Delivered::IgnoredFile(why), None) => bail!("{why}; if it should be, add that = \"is_ignored\""),
                    (Delivered::Other, Some(_)) => {
                        bail!("only a request or a file has an answer that `that` could test")
                    }
                    (Delivered::Request | Delivered::Other, _) => Ok(response),
                    (file, _) => Ok(json!({ "is_ignored": matches!(file, Delivered::IgnoredFile(_)) })),
                };
            }
        };
        self.settle().await.map(|_| found)
    }

    /// False if there was nothing to do.
    pub(super) async fn settle(&mut self) -> Result<bool> {
        let has_worked = self.node.settle().await;
        locked(&self.sandbox.fault).take().map_or(has_worked, |fault| Err(anyhow!(fault)))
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
        let answer = Answer { reply: reply.clone(), when, times: *times, line, is_used: false };
        locked(&self.sandbox.stubs).answers.entry(name).or_default().push(answer);
        Ok(())
    }

    fn calls(&mut self, name: &str) -> Result<Value> {
        let names = self.names.under(name).map_err(anyhow::Error::msg)?;
        let stubs = locked(&self.sandbox.stubs);
        let calls = Vec::from_iter(stubs.calls.iter().filter(|(name, _)| names.contains(name)).map(|(_, call)| call));
        // The id of a flow's call may be only its row's number.
        let is_records = |call: &&&Value| !call["name"].as_str().is_some_and(|name| name.starts_with("flows."));
        if let Some(last) = calls.last() {
            self.subject = Some(last).filter(is_records).and_then(|call| call["id"].as_str()).map(Into::into);
        }
        Ok(serde_json::from_str(&self.without_folder(&json!({ "calls": calls }).to_string()))?)
    }

    /// The sandbox's folder differs from run to run.
    pub(super) fn without_folder(&self, text: &str) -> String {
        text.replace(&*self.sandbox.root(None).to_string_lossy(), "")
            .replace(&*self.sandbox.folder.to_string_lossy(), "")
    }

    /// What has had no effect, in a scenario that has passed.
    pub fn warnings(&self) -> Vec<String> {
        let stubs = locked(&self.sandbox.stubs);
        let answers = stubs.answers.iter().flat_map(|(name, answers)| answers.iter().map(move |answer| (name, answer)));
        let unused = answers.filter(|(_, answer)| !answer.is_used);
        let unused =
            unused.map(|(name, answer)| format!("the answer for {name} at line {} was never used", answer.line));
        unused.chain(self.deliverer.untaken()).collect()
    }
}
