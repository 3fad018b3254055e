//! What a configuration has that a scenario can answer for, and whose results are read.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    format::{ScenarioAction, WrittenAnswer},
    read::Scenario,
    report::ScenarioFailure,
};
use crate::{
    config::{CaseConfig, Config, Does, HandlerConfig, HandlerKind, StepKind, TargetKind},
    flows,
    model::{CaseKind, QueueName, StubName, nearest},
    rules::Expression,
    sandbox::{ReplyEnd, Stubs},
    visa,
};

#[derive(Clone, Copy, PartialEq)]
enum StubKind {
    Handler,
    /// A select or a lookup.
    Query,
    /// A destination or a Visa connection, which gives no result.
    Receiver,
}

pub struct StubNames(BTreeMap<StubName, StubKind>);

/// Also refuses a step that names what the configuration lacks, before anything is run.
pub fn prepare(config: &Config, scenario: &Scenario) -> Result<(StubNames, Stubs), ScenarioFailure> {
    let mut names = StubNames(BTreeMap::new());
    let mut stubs = Stubs::default();
    for (name, kind, reader) in all(config) {
        stubs.readers.extend(reader.map(|reader| (name.clone(), reader)));
        names.0.insert(name, kind);
    }
    for step in &scenario.steps {
        let checked = match &step.does {
            ScenarioAction::Calls(name) => names.under(name).map(drop),
            ScenarioAction::Answer(answer) => names.learn(answer, &mut stubs),
            _ => Ok(()),
        };
        checked.map_err(|why| ScenarioFailure::at(step.line, why))?;
    }
    Ok((names, stubs))
}

fn short(name: &StubName) -> &str {
    name.as_str().split_once('.').map_or(name.as_str(), |(_, rest)| rest)
}

impl StubNames {
    /// The one of this name, with or without its section's kind; or else all those of the flow of this name.
    pub fn under(&self, typed: &str) -> Result<Vec<StubName>, String> {
        let matching = |fits: &dyn Fn(&str) -> bool| {
            Vec::from_iter(self.0.keys().filter(|name| fits(name.as_str()) || fits(short(name))).cloned())
        };
        let exact = matching(&|name| name == typed);
        if exact.len() > 1 {
            return Err(format!("{typed} can mean {}; write one of those", listed(&exact)));
        }
        let found = if exact.is_empty() { matching(&|name| name.starts_with(&format!("{typed}."))) } else { exact };
        if !found.is_empty() {
            return Ok(found);
        }
        let hint = nearest(typed, self.0.keys().map(short)).map(|near| format!(" (did you mean {near}?)"));
        let all = if self.0.is_empty() { "none".into() } else { Vec::from_iter(self.0.keys().map(short)).join(", ") };
        Err(format!("nothing called {typed} reaches outside batchq{}; these do: {all}", hint.unwrap_or_default()))
    }

    pub fn one(&self, typed: &str) -> Result<StubName, String> {
        match &self.under(typed)?[..] {
            [only] => Ok(only.clone()),
            several => Err(format!("{typed} can mean {}; write one of those", listed(several))),
        }
    }

    /// A flow needs a query's columns before it has any row.
    fn learn(&self, answer: &WrittenAnswer, stubs: &mut Stubs) -> Result<(), String> {
        let name = self.one(&answer.name)?;
        let kind = self.0[&name];
        let has_outcome = matches!(answer.reply.end, ReplyEnd::Skipped | ReplyEnd::Investigate);
        let has_result = answer.reply.failure().is_none() && !answer.reply.result.is_null();
        match kind {
            _ if has_outcome && kind != StubKind::Handler => Err("outcome is for a handler".into()),
            _ if !answer.columns.is_empty() && kind != StubKind::Query => {
                Err("columns is for a select or a lookup".into())
            }
            StubKind::Receiver if has_result => Err(format!("{name} gives no result; it can only fail")),
            StubKind::Query => {
                let rows = answer.reply.clone().into_rows().unwrap_or_default();
                let rows = rows.iter().map(Value::as_object).collect::<Option<Vec<_>>>();
                let rows = rows.ok_or("the result of a select or a lookup is a list of rows, such as [{ id = 1 }]")?;
                let known = stubs.columns.entry(name).or_default();
                for column in answer.columns.iter().chain(rows.iter().flat_map(|row| row.keys())) {
                    known.extend((!known.contains(column)).then(|| column.clone()));
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

fn listed(names: &[StubName]) -> String {
    Vec::from_iter(names.iter().map(StubName::as_str)).join(" or ")
}

/// Each with what reads its result, in words that follow "but".
fn all(config: &Config) -> Vec<(StubName, StubKind, Option<String>)> {
    let mut all = Vec::new();
    let mut add_handler = |name: StubName, handler: &HandlerConfig, reader: Option<String>| {
        let judged = handler.conditions.iter().find(|(_, test)| test.reads("result"));
        let reader = judged.map(|(condition, _)| format!("its {condition} reads its result")).or(reader);
        match handler.kind {
            HandlerKind::Case(_) | HandlerKind::Flow(_) => {}
            // Their results are made by batchq.
            HandlerKind::Mail(_) | HandlerKind::Jms(_) => all.push((name, StubKind::Handler, None)),
            _ => all.push((name, StubKind::Handler, reader)),
        }
    };
    for (name, queue) in &config.queues {
        let reader = next_reads(config, &queue.on_completed).or_else(|| case_reads(config, name));
        queue.handler.iter().for_each(|handler| add_handler(StubName::of("queues", name), handler, reader.clone()));
    }
    for (name, schedule) in &config.schedules {
        let reader = next_reads(config, &schedule.on_completed);
        schedule
            .handler
            .iter()
            .for_each(|handler| add_handler(StubName::of("schedules", name), handler, reader.clone()));
    }
    let rows_are_read = || Some("its rows are needed".into());
    let mut others = Vec::new();
    for (name, job) in &config.jobs {
        add_handler(StubName::of("jobs", name), &job.handler, next_reads(config, &job.on_completed));
        others.extend(job.select.iter().map(|_| (StubName::of_select("jobs", name), StubKind::Query, rows_are_read())));
    }
    for (name, flow) in &config.flows {
        others
            .extend(flow.select.iter().map(|_| (StubName::of_select("flows", name), StubKind::Query, rows_are_read())));
        for (step, stub) in flow.steps.iter().zip(flows::stubs::of_steps(name, flow)) {
            match &step.kind {
                StepKind::Lookup(_) => others.push((stub, StubKind::Query, rows_are_read())),
                StepKind::Call(call) => {
                    add_handler(
                        stub,
                        &call.handler,
                        call.field.as_ref().map(|field| format!("its result is the row's {field}")),
                    );
                }
                _ => {}
            }
        }
        let targets = flow.targets().into_iter().zip(flows::stubs::of_targets(name, flow));
        let outside = targets.filter(|(target, _)| matches!(target.kind, TargetKind::Table(_) | TargetKind::File(_)));
        others.extend(outside.map(|(_, stub)| (stub, StubKind::Receiver, None)));
    }
    others.extend(config.visa.keys().map(|name| (visa::stub::name(name), StubKind::Receiver, None)));
    others.extend(config.smtp.iter().map(|_| (StubName::of("queues", QueueName::mail()), StubKind::Handler, None)));
    [all, others].concat()
}

/// Whether one of them reads these fields of its payload.
fn any_reads<'a>(expressions: impl IntoIterator<Item = &'a Expression>, fields: &[&str]) -> bool {
    let reads = |path: &[String]| {
        let path = path.strip_prefix(&["payload".to_owned()]).unwrap_or(path);
        path.len() >= fields.len() && path.iter().zip(fields).all(|(own, wanted)| own == wanted)
    };
    expressions.into_iter().flat_map(Expression::paths).any(reads)
}

/// Those that see the payload of a queue's record. A condition's `result` is the handler's own, so those are apart.
fn expressions_of_queue<'a>(config: &'a Config, queue: &QueueName) -> Vec<&'a Expression> {
    let Some(handler) = config.queues.get(queue).and_then(|queue| queue.handler.as_ref()) else { return Vec::new() };
    let mut all = handler.kind.expressions();
    match &handler.kind {
        HandlerKind::Case(opens) if opens.data.is_none() && opens.act.is_none() => {
            all.extend(config.cases.get(&opens.name).into_iter().flat_map(|case| own_expressions(case)));
        }
        HandlerKind::Flow(name) => {
            for (flow, _) in config.flows.get(name).into_iter().flat_map(|flow| config.flows_from(flow, None)) {
                all.extend(flow.steps.iter().flat_map(|step| step.expressions()));
                all.extend(flow.to.iter().flat_map(|to| to.expressions()));
            }
        }
        _ => {}
    }
    all
}

fn own_expressions(case: &CaseConfig) -> impl Iterator<Item = &Expression> {
    case.steps.0.iter().flat_map(|step| step.expressions()).chain(&case.key).chain(case.columns.values())
}

/// Those that see a case's data: its own, its queues', and those of the subcases that get all of it.
fn expressions_of_case<'a>(config: &'a Config, case: &'a CaseConfig) -> Vec<&'a Expression> {
    let mut all = Vec::from_iter(own_expressions(case));
    for step in &case.steps.0 {
        match &step.does {
            Does::Run { queue, .. } => {
                let handler = config.queues.get(queue).and_then(|queue| queue.handler.as_ref());
                all.extend(handler.into_iter().flat_map(|handler| &handler.conditions).map(|(_, test)| test));
                all.extend(expressions_of_queue(config, queue));
            }
            Does::Open { kind: CaseKind::User, name, data: None, .. } => {
                all.extend(config.cases.get(name).into_iter().flat_map(|subcase| own_expressions(subcase)));
            }
            _ => {}
        }
    }
    all
}

fn next_reads(config: &Config, next: &Option<QueueName>) -> Option<String> {
    let next = next.as_ref().filter(|next| any_reads(expressions_of_queue(config, next), &["result"]))?;
    Some(format!("queue {next} reads its result"))
}

/// A case keeps a result under its step's name, and its parent sees that in the subcase's `data`.
fn case_reads(config: &Config, queue: &QueueName) -> Option<String> {
    let steps = || config.cases.iter().flat_map(|(name, case)| case.steps.0.iter().map(move |step| (name, case, step)));
    let mut runs = steps().filter(|(.., step)| matches!(&step.does, Does::Run { queue: own, .. } if own == queue));
    runs.find_map(|(name, case, step)| {
        let reads = |case, fields: &[&str]| any_reads(expressions_of_case(config, case), fields);
        let mut parents =
            steps().filter(|(.., opens)| matches!(&opens.does, Does::Open { name: own, .. } if own == name));
        let reader = match reads(case, &[&step.name]) {
            true => name,
            false => parents.find(|(_, parent, opens)| reads(parent, &[&opens.name, "data", &step.name]))?.0,
        };
        Some(format!("cases.{reader} reads its result as `{}`", step.name))
    })
}
