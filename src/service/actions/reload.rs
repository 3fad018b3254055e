//! Having every node read its configuration again.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::action::{Action, Deed, Proposal};
use crate::{
    config::Config,
    engine::{nodes, reloads, tallies},
    model::{Changes, Done, Node, Reloaded, State, Subject, counted, span},
    service::Service,
};

/// A node looks for a request every second, and may have to wait for the database.
const PATIENCE: Duration = Duration::from_secs(45);

pub struct Reload;

impl Action for Reload {
    type Output = Done;

    fn subjects(&self, service: &Service) -> Vec<Subject> {
        service.config.file.iter().cloned().map(Subject::File).collect()
    }

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let checked = service.config.file.as_deref().map(Config::read).transpose()?;
        let nodes = live_nodes(service).await?;
        let foreseen = |node: &Node| {
            let ours = checked
                .as_ref()
                .map(Config::summary)
                .filter(|ours| ours.file == node.config.file && node.host == nodes::host());
            let changes = ours.map(|ours| Changes::between(&node.config.definitions, &ours.definitions).to_string());
            format!("{}: {}", node.name, changes.unwrap_or_else(|| "it has a file of its own".into()))
        };
        let details = nodes.iter().map(foreseen).chain(["Running records finish as they began.".into()]);
        let mut warnings = Vec::new();
        if let Some(new) = &checked {
            for case_type in &service.case_types.0 {
                warnings.extend(case_type.describe_reload(&mut service.db.read().await?, new).await?);
            }
        }
        let asks = !warnings.is_empty();
        if let Some(new) = &checked {
            warnings.extend(left_without_a_queue(service, &nodes, new).await?);
        }
        let title = format!("Reload the configuration on {}", counted(nodes.len() as i64, "node"));
        Ok(Proposal { asks, warnings, ..Proposal::new(title, details) })
    }

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (asked, mut tx) = (live_nodes(service).await?, deed.begin(service).await?);
        let (number, started) = (reloads::ask(&mut tx).await?, Instant::now());
        deed.commit(tx, "reload", "the configuration", &format!("Asked {}", counted(asked.len() as i64, "node")))
            .await?;
        let mut answers = Vec::new();
        for node in asked {
            answers.push(loop {
                let is_alive = live_nodes(service).await?.iter().any(|live| live.id == node.id);
                let silence = match reloads::answer_of(&mut service.db.read().await?, node.id, number).await? {
                    Some(answer) => break answer,
                    None if !is_alive => "it has ended, or its heartbeat is late".into(),
                    None if started.elapsed() > PATIENCE => format!("it has not answered in {}", span(PATIENCE)),
                    None => {
                        tokio::time::sleep(Duration::from_millis(50)).await;
                        continue;
                    }
                };
                break Reloaded { node: node.name, changes: Changes::default(), refused: Some(silence) };
            });
        }
        answers.sort_by_key(|answer| answer.refused.is_none());
        let message = match answers.is_empty() {
            true => "The file is sound. No node is running".into(),
            false => answers.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
        };
        Ok(Done { nodes: Some(answers), ..Done::saying(message) })
    }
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

async fn live_nodes(service: &Service) -> Result<Vec<Node>> {
    Ok(nodes::list(&mut service.db.read().await?).await?.into_iter().filter(|node| node.alive).collect())
}
