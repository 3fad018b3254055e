//! The rules that say what needs attention, by subject. The console, `status`, the metrics and the alerts share them.
//!
//! Together they keep one promise: work that is due and not moving raises an item that names the cause.

mod backlog_age;
mod cases;
mod configuration;
mod database;
mod disputes;
mod expiry;
mod failed_records;
mod lateness;
mod listeners;
mod missed_slot;
mod nodes;
mod scene;
mod stopped;
mod vacuum;
mod visa_reads;

use anyhow::Result;
use futures_util::future::BoxFuture;

use self::scene::Scene;
use super::{Service, alerts::Memory};
use crate::model::Health;

impl Service {
    pub async fn health(&self) -> Result<Health> {
        Ok(self.health_and_states().await?.0)
    }

    pub(super) fn health_and_states(&self) -> BoxFuture<'_, Result<(Health, Memory)>> {
        Box::pin(async move {
            let scene = &mut Scene::read(self).await?;
            let found = [
                failed_records::look(scene).await?,
                visa_reads::unread(scene).await?,
                disputes::deadline(scene).await?,
                disputes::service_level(scene).await?,
                visa_reads::stranded(scene).await?,
                cases::look(scene).await?,
                stopped::cases(scene).await?,
                visa_reads::held(scene).await?,
                configuration::definition_differs(scene).await?,
                database::locked(scene).await?,
                database::outage(scene).await?,
                vacuum::look(scene).await?,
                nodes::unserved_backlog(scene).await?,
                lateness::finish(scene).await?,
                backlog_age::look(scene).await?,
                lateness::slow_queues(scene).await?,
                nodes::trouble(scene),
                nodes::dead(scene).await?,
                nodes::none(scene).await?,
                configuration::edited(scene),
                configuration::nodes_disagree(scene),
                missed_slot::look(scene),
                stopped::switches(scene),
                listeners::failing(scene),
                listeners::silent(scene),
                stopped::paused_queues(scene).await?,
                stopped::held_records(scene),
                expiry::certificates(scene),
                expiry::keys(scene),
                configuration::decision_table(scene),
            ];
            let mut attention = found.concat();
            let memory = Memory::read(&mut scene.tx).await?;
            for item in &mut attention {
                let mut state = memory.states.get(&item.id).cloned().unwrap_or_else(|| self.new_state(scene.now));
                state.follow(item, scene.now);
                item.standing = state.standing;
            }
            attention.sort_by_key(|item| (item.severity, !item.standing.is_new(), item.rule));
            Ok((Health { now: scene.now, attention, nodes: std::mem::take(&mut scene.nodes) }, memory))
        })
    }
}
