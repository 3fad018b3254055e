//! Cases that have failed, and active ones that cannot go on.

use std::time::Duration;

use anyhow::Result;

use super::scene::{Scene, and_others};
use crate::{engine::cases::AnyCase, model::*, visa};

/// A failed ingestion that nobody retries is shown for this long.
const FAILED_INGESTION_SHOWN: Duration = DAY.saturating_mul(3);

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let stranded = visa::case::stranded(&mut scene.tx).await?;
    let mut failed = visa::case::failed_reads(&mut scene.tx, scene.config).await?;
    failed.retain(|case| stranded.iter().all(|stranded| stranded.0 != case.id));
    failed.extend(AnyCase::failed_since(&mut scene.tx, CaseKind::Ingest, scene.now - FAILED_INGESTION_SHOWN).await?);
    let mut items = Vec::new();
    // One outage fails every queue type alike, and is one item.
    for alike in failed.chunk_by(|a, b| a.id.kind == CaseKind::Visa && a.error == b.error) {
        let AnyCase { id, name, error, .. } = &alike[0];
        let message =
            format!("{id} ({name}) failed{}: {}", and_others(alike.len()), error.as_deref().unwrap_or_default());
        let subject =
            if id.kind == CaseKind::Visa { name.split('/').next().unwrap_or(name).to_owned() } else { id.to_string() };
        let remedy = format!("mend the cause, then: batchq case retry {id}");
        let item = Rule::CaseFailed.warning(subject, message, remedy, Target::Case(*id));
        items.push(item.in_console("mend the cause, then R retries").offering(Intent::Case(*id, CaseAction::Retry)));
    }
    for kind in [CaseKind::Job, CaseKind::Ingest] {
        for AnyCase { id, name, error, .. } in AnyCase::in_trouble(&mut scene.tx, kind).await? {
            let message = format!("{id} ({name}) cannot go on: {}", error.unwrap_or_default());
            items.push(Rule::CaseFailed.warning(
                id,
                message,
                "mend the cause; it tries again by itself",
                Target::Case(id),
            ));
        }
    }
    Ok(items)
}
