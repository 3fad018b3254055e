//! The rules that say what needs attention, a file each. The console, `status`, the metrics and the alerts share them.
//!
//! Together they keep one promise: work that is due and not moving raises an item that names the cause.

mod backlog_age;
mod breaker_open;
mod case_stopped;
mod cases;
mod certificate_expiry;
mod config_edited;
mod database_locked;
mod database_outage;
mod dead_node;
mod decision_table;
mod definition_differs;
mod dispute_deadline;
mod failed_records;
mod held_records;
mod key_expiry;
mod listener_failing;
mod listener_silent;
mod missed_slot;
mod no_node;
mod node_trouble;
mod nodes_disagree;
mod scene;
mod service_level;
mod stopped;
mod stranded_records;
mod unserved_backlog;
mod visa_held;
mod visa_unread;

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
                visa_unread::look(scene).await?,
                dispute_deadline::look(scene).await?,
                service_level::look(scene).await?,
                stranded_records::look(scene).await?,
                cases::look(scene).await?,
                case_stopped::look(scene).await?,
                visa_held::look(scene).await?,
                definition_differs::look(scene).await?,
                database_locked::look(scene).await?,
                database_outage::look(scene).await?,
                unserved_backlog::look(scene).await?,
                backlog_age::look(scene).await?,
                node_trouble::look(scene).await?,
                dead_node::look(scene).await?,
                no_node::look(scene).await?,
                config_edited::look(scene).await?,
                nodes_disagree::look(scene).await?,
                missed_slot::look(scene).await?,
                stopped::look(scene).await?,
                listener_failing::look(scene).await?,
                listener_silent::look(scene).await?,
                breaker_open::look(scene).await?,
                held_records::look(scene).await?,
                certificate_expiry::look(scene).await?,
                key_expiry::look(scene).await?,
                decision_table::look(scene).await?,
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
