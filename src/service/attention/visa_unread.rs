//! A Visa queue type that has gone unread for so long that the purge draws near.

use anyhow::Result;

use super::scene::Scene;
use crate::{
    engine::schedules,
    model::*,
    visa::{self, VisaEndpoint},
};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let reads = visa::case::last_reads(&mut scene.tx).await?;
    let stored = schedules::stored(&mut scene.tx).await?;
    let unread = |name: ScheduleName| {
        let read = reads.iter().find(|read| read.0 == name).map(|read| read.1);
        let since = read.or_else(|| Some(stored.iter().find(|stored| stored.name == name)?.created_at))?;
        (scene.now.distance(since) > scene.config.attention.visa_unread).then_some((since, name))
    };
    let item = |connection: VisaEndpoint| {
        let unread: Vec<_> = connection.schedules().filter_map(unread).collect();
        let (since, name) = unread.iter().min()?;
        let (age, others) = (scene.ago(*since), and_others(unread.len()));
        let message =
            format!("{name} has had no successful read for {age}{others}; Visa purges unread items after 10 days");
        let remedy = format!("batchq check, then: batchq schedule run {name}");
        let item = Rule::VisaUnread.warning(&connection.name, message, remedy, Target::Schedule(name.clone()));
        // Each day nearer the purge is news.
        let days = (1..=scene.now.distance(*since).as_secs() / DAY.as_secs()).take(10).map(|day| format!("day {day}"));
        let item = item
            .about(connection.name.clone(), days)
            .of_size(unread.len() as i64)
            .critical_if(true)
            .in_console("batchq check tries the connection, and R reads the queue now");
        Some(item.offering(Intent::RunSchedule(name.clone(), None)))
    };
    Ok(VisaEndpoint::all(scene.config).filter_map(item).collect())
}
