//! Reads of Visa's queues that have not happened, or have not finished.

use anyhow::Result;

use super::scene::Scene;
use crate::{
    engine::{cases::AnyCase, schedules},
    model::*,
    sandbox,
    visa::{self, VisaEndpoint, hold},
};

/// A Visa queue type that has gone unread for so long that the purge draws near.
pub async fn unread(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let reads = visa::case::last_reads(&mut scene.tx).await?;
    let stored = schedules::stored(&mut scene.tx).await?;
    // A scenario leaves out the reads that would succeed with nothing.
    let failing = if sandbox::is_on() { Some(hold::failing(&mut scene.tx).await?) } else { None };
    let unread = |name: ScheduleName| {
        let read = reads.iter().find(|read| read.0 == name).map(|read| read.1);
        let since = match &failing {
            Some(failing) => failing.iter().find(|failing| failing.0 == name)?.1,
            None => read.or_else(|| Some(stored.iter().find(|stored| stored.name == name)?.created_at))?,
        };
        (scene.now.distance(since) > scene.config.attention.visa_unread).then_some((since, name))
    };
    let item = |connection: VisaEndpoint| {
        let unread: Vec<_> = connection.schedules().filter_map(unread).collect();
        let (since, name) = unread.iter().min()?;
        let age = scene.ago(*since);
        let others = and_others(unread.len());
        let message =
            format!("{name} has had no successful read for {age}{others}; Visa purges unread items after 10 days");
        let remedy = format!("batchq check, then: batchq schedule run {name}");
        let item = Rule::VisaUnread.warning(&connection.name, message, remedy, Target::Schedule(name.clone()));
        // Each day nearer the purge is news.
        let days = (1..=scene.now.distance(*since).as_secs() / DAY.as_secs()).take(10).map(|day| format!("day {day}"));
        let item = item.about(connection.name.clone(), days).of_size(unread.len() as i64).critical_if(true);
        let keys = "batchq check tries the connection, and R reads the queue now";
        Some(item.in_console(keys).offering(Intent::RunSchedule(name.clone(), None)))
    };
    Ok(VisaEndpoint::all(scene.config).filter_map(item).collect())
}

/// Items that were saved and not marked as read, and so are not queued.
pub async fn stranded(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut items = Vec::new();
    for (case, page, count) in visa::case::stranded(&mut scene.tx).await? {
        let mut message =
            format!("{case}: page {page} was not marked as read, which holds back {}", counted(count, "record"));
        let mut remedy = format!("batchq case retry {case}");
        if let Some(error) = AnyCase::read(&mut scene.tx, case).await?.error {
            message += &format!(": {error}");
            remedy = format!("mend the cause, then: {remedy}");
        }
        let item = Rule::StrandedRecords.warning(case, message, remedy, Target::Case(case)).of_size(count);
        items.push(item.in_console("R marks and queues them now").offering(Intent::Case(case, CaseAction::Retry)));
    }
    Ok(items)
}

/// A connection's new records, which wait for a queue type that cannot be read.
pub async fn held(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut items = Vec::new();
    for connection in VisaEndpoint::all(scene.config) {
        let Some(hold::Hold { unread, failing, until }) = hold::current(&mut scene.tx, &connection).await? else {
            continue;
        };
        if let count @ 1.. = hold::waiting(&mut scene.tx, &connection).await? {
            let count = counted(count, "new record");
            let others = and_others(failing);
            let until = scene.brief(until);
            let message =
                format!("{unread} cannot be read{others}, which holds back {count} until {until}, to keep their order");
            let stop = if failing > 1 { "stop each of those, as with" } else { "stop it" };
            let remedy =
                format!("batchq schedule run {unread}; or to let them go, {stop}: batchq schedule stop {unread}");
            let item = Rule::VisaHeld.warning(&connection.name, message, remedy, Target::Schedule(unread.clone()));
            let keys = "R reads it now; stopping each schedule that cannot be read lets them go";
            items.push(item.in_console(keys).offering(Intent::RunSchedule(unread, None)));
        }
    }
    Ok(items)
}
