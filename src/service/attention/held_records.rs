//! Records that an operator has held.

use anyhow::Result;

use super::scene::Scene;
use crate::model::*;

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let item = |Queue { name, held, .. }: &Queue| {
        let message = format!("{name} has {}", counted(*held, "held record"));
        let remedy = format!("batchq record retry --queue {name} --status Held");
        let held = RecordFilter { queue: Some(name.clone()), status: Some(Status::Held), ..RecordFilter::default() };
        let item = Rule::HeldRecords.warning(name, message, remedy, Target::Queue(name.clone()));
        item.in_console("R releases them").offering(Intent::requeue(held))
    };
    Ok(scene.queues.iter().filter(|queue| queue.held > 0).map(item).collect())
}
