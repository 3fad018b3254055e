//! A connection's new records, which wait for a queue type that cannot be read.

use anyhow::Result;

use super::scene::Scene;
use crate::{
    model::*,
    visa::{VisaEndpoint, hold},
};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut items = Vec::new();
    for connection in VisaEndpoint::all(scene.config) {
        let Some(hold::Hold { unread, until }) = hold::current(&mut scene.tx, &connection).await? else { continue };
        if let count @ 1.. = hold::waiting(&mut scene.tx, &connection).await? {
            let count = counted(count, "new record");
            let until = until.brief(scene.now, scene.config.timezone);
            let message =
                format!("{unread} cannot be read, which holds back {count} until {until}, to keep their order");
            let remedy = format!("batchq schedule run {unread}; or to let them go: batchq schedule stop {unread}");
            let item = Rule::VisaHeld.warning(&connection.name, message, remedy, Target::Schedule(unread.clone()));
            items.push(
                item.in_console("R reads it now; stopping its schedule lets them go")
                    .offering(Intent::RunSchedule(unread, None)),
            );
        }
    }
    Ok(items)
}
