//! Having every node read its configuration again.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{context::ActionContext, version};
use crate::{
    config::Config,
    engine::{
        cluster::{nodes, reloads},
        counters::tallies,
    },
    jobs::{self, JobCase},
    model::{CaseKind, CaseStatus, ConfigChanges, Dependency, Done, Node, Plan, Reloaded, State, counted, span},
    service::Service,
};

/// A node looks for a request every second, and may have to wait for the database.
const TIMEOUT: Duration = Duration::from_secs(45);

pub async fn plan(service: &Service, mut plan: Plan) -> Result<Plan> {
    let file = Vec::from_iter(service.config.file.clone().map(Dependency::File));
    version::pin(service, &mut plan, file).await?;
    let checked = service.config.file.as_deref().map(Config::read).transpose()?;
    let nodes = live_nodes(service).await?;
    let summary = checked.as_ref().map(Config::summary);
    let foreseen = |node: &Node| {
        let ours = summary.as_ref().filter(|ours| ours.file == node.config.file && node.host == nodes::host());
        let changes = ours.map(|ours| ConfigChanges::between(&node.config.definitions, &ours.definitions).to_string());
        format!("{}: {}", node.name, changes.unwrap_or_else(|| "it has a file of its own".into()))
    };
    plan.details.extend(nodes.iter().map(foreseen));
    plan.details.push("Running records finish as they began.".into());
    if let Some(new) = &checked {
        for case_type in &service.case_types.0 {
            plan.warnings.extend(case_type.describe_reload(&mut service.db.read().await?, new).await?);
        }
        plan.details.extend(outdated(service, new).await?);
        plan.asks = !plan.warnings.is_empty();
        plan.warnings.extend(left_without_a_queue(service, &nodes, new).await?);
        plan.warnings.extend(halted_jobs(service, new).await?);
    }
    Ok(Plan { title: format!("Reload the configuration on {}", counted(nodes.len() as i64, "node")), ..plan })
}

pub async fn perform(context: ActionContext<'_>) -> Result<Done> {
    let asked = live_nodes(context.service).await?;
    let mut tx = context.begin().await?;
    let number = reloads::ask(&mut tx).await?;
    let started = Instant::now();
    let result = format!("Asked {}", counted(asked.len() as i64, "node"));
    context.commit(tx, "reload", "the configuration", &result).await?;
    let mut answers = Vec::new();
    for node in asked {
        answers.push(wait_for_answer(context.service, node, number, started).await?);
    }
    answers.sort_by_key(|answer| answer.refused.is_none());
    let mut message = match answers.is_empty() {
        true => "The file is sound. No node is running".into(),
        false => answers.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
    };
    // The nodes have said what is wrong with a file that cannot be read.
    if let Some(new) = context.service.config.file.as_deref().and_then(|file| Config::read(file).ok()) {
        message.extend(outdated(context.service, &new).await?.map(|line| format!("\n{line}")));
    }
    Ok(Done { nodes: Some(answers), ..Done::saying(message) })
}

async fn outdated(service: &Service, new: &Config) -> Result<impl Iterator<Item = String> + use<>> {
    Ok(service.user_cases.outdated(new).await?.into_iter().map(|(_, sentence)| sentence))
}

async fn wait_for_answer(service: &Service, node: Node, request: i64, started: Instant) -> Result<Reloaded> {
    let silence = loop {
        let is_alive = live_nodes(service).await?.iter().any(|live| live.id == node.id);
        let answer = reloads::answer_of(&mut service.db.read().await?, node.id, request).await?;
        match answer {
            Some(answer) => return Ok(answer),
            None if !is_alive => break "it has ended, or its heartbeat is late".into(),
            None if started.elapsed() > TIMEOUT => break format!("it has not answered in {}", span(TIMEOUT)),
            None => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    };
    Ok(Reloaded { node: node.name, changes: ConfigChanges::default(), refused: Some(silence) })
}

/// Nothing is lost, but nothing runs them, as after a rename.
async fn left_without_a_queue(service: &Service, nodes: &[Node], new: &Config) -> Result<Vec<String>> {
    let mut left = BTreeMap::<_, i64>::new();
    for tally in tallies::all(&mut service.db.read().await?).await? {
        let is_served =
            nodes.iter().any(|node| node.config.definitions.contains_key(&format!("queues.{}", tally.queue)));
        let is_open = tally.state.is_unfinished() || tally.state == State::Failed;
        if is_served && is_open && tally.present > 0 && !new.queues.contains_key(&tally.queue) {
            *left.entry(tally.queue).or_default() += tally.present;
        }
    }
    let warning = |(queue, count)| {
        format!("The file has no [queues.{queue}], so nothing will run its {}.", counted(count, "unfinished record"))
    };
    Ok(left.into_iter().map(warning).collect())
}

async fn halted_jobs(service: &Service, new: &Config) -> Result<Vec<String>> {
    let active = JobCase::with_status(&mut service.db.read().await?, CaseKind::Job, CaseStatus::Active).await?;
    let warning = |JobCase { id, name, .. }: &JobCase| {
        format!("[jobs.{name}] has changed, so {id} halts until `batchq case change {id}` gives it the new definition.")
    };
    Ok(active.iter().filter(|case| jobs::differs(new, case)).map(warning).collect())
}

async fn live_nodes(service: &Service) -> Result<Vec<Node>> {
    Ok(nodes::list(&mut service.db.read().await?).await?.into_iter().filter(|node| node.alive).collect())
}
