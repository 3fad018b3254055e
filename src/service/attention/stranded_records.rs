//! Items that were saved and not marked as read, and so are not queued.

use anyhow::Result;

use super::scene::Scene;
use crate::{model::*, visa};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let item = |(case, page, count): (CaseId, i64, i64)| {
        let message =
            format!("{case}: page {page} was not marked as read, which holds back {}", counted(count, "record"));
        let item =
            Rule::StrandedRecords.warning(case, message, format!("batchq case retry {case}"), Target::Case(case));
        item.of_size(count).in_console("R marks and queues them now").offering(Intent::Case(case, CaseAction::Retry))
    };
    Ok(visa::case::stranded(&mut scene.tx).await?.into_iter().map(item).collect())
}
