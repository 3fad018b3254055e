//! What stands in the way of a failed case's retry. `status` and the retry's plan say the same.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};

use super::{
    blocking, contents,
    inventory::Inventory,
    line::{self, LatestLoads},
    progress::{Commit, Content, Ingestion},
};
use crate::{
    config::{Config, Disposal, Duplicates},
    listeners::identity::Sources,
    model::{Attention, CaseId, mask_cards},
    store::Tx,
};

/// The warnings of a retry's plan. It is refused if the files are gone, and without `anyway` if it would repeat rows
/// or overwrite newer ones. The case's step tests those two again when its turn has come.
pub async fn warnings(tx: &mut Tx, config: &Arc<Config>, id: CaseId, anyway: bool) -> Result<Vec<String>> {
    let mut case = Ingestion::read(tx, id).await?;
    if case.progress.commit == Commit::Yes {
        return Ok(Vec::new());
    }
    case.progress.retried = true;
    let listener = case.progress.listener_in(config, &Sources::read(tx, config).await?)?;
    let inventory = Inventory::preview(&listener, &case, tx.now()).await?;
    // A console may not see the folder at all, nor a node's downloads. The node that runs the case will.
    let folder = listener.folder.clone();
    if inventory.files.is_empty() && case.progress.kept_in.is_none() && blocking(move || folder.list().is_ok()).await? {
        return Err(inventory.fault.unwrap_or_else(|| anyhow!("its files are gone; send the files again")));
    }
    let is_unchanged = |content: &Content| {
        inventory.files.iter().any(|file| file.name == content.name && file.version == content.version)
    };
    case.progress.contents.retain(is_unchanged);
    let mut warnings = contents::repeats(tx, &[&case]).await?.remove(&id).unwrap_or_default();
    if let Some(repeat) = warnings.first().filter(|_| !anyway && listener.settings.duplicates == Duplicates::Refuse) {
        bail!(contents::refusal(id, repeat));
    }
    let process_type = inventory.manifest.map(|manifest| manifest.process_type).or(case.progress.process_type);
    let targets = listener.overwritten(process_type.as_deref());
    let overtaken = LatestLoads::read(tx).await?.after(id, &targets);
    if let Some(overtaken) = overtaken.first().filter(|_| !anyway) {
        bail!(line::refusal(id, overtaken));
    }
    warnings.extend(overtaken);
    let sent_again = inventory.files.iter().filter(|file| case.progress.set_aside && !file.set_aside);
    warnings.extend(sent_again.map(|file| format!("{} will be taken from {}", file.name, listener.folder)));
    Ok(warnings.iter().map(|warning| mask_cards(warning).into_owned()).collect())
}

/// An item for each of these failed cases. Its remedy is a retry only where that is safe, and can work.
pub async fn attention(
    tx: &mut Tx,
    config: &Arc<Config>,
    sources: &Sources,
    failed: &[Ingestion],
) -> Result<Vec<Attention>> {
    let latest = LatestLoads::read(tx).await?;
    let repeats = contents::repeats(tx, &Vec::from_iter(failed)).await?;
    let item = |case: &Ingestion| {
        let Ingestion { id, progress, .. } = case;
        let item = case.failure(id, 1);
        let Ok(listener) = progress.listener_in(config, sources) else {
            let remedy = format!("put the listener {} back, then {}", progress.listener, item.remedy);
            return Attention { remedy, ..item };
        };
        let repeat = repeats.get(id).and_then(|all| all.first());
        let overtaken = latest.after(*id, &listener.overwritten(progress.process_type.as_deref()));
        let advice = if progress.commit == Commit::Yes {
            return item;
        } else if let Some(repeat) = repeat.filter(|_| listener.settings.duplicates == Duplicates::Refuse) {
            format!("do not load it: {repeat}. Send any rows that are missing in a new file")
        } else if let Some(overtaken) = overtaken.first() {
            format!("do not load it: {overtaken}. Send any rows that are still wanted in a new file")
        } else if progress.set_aside && listener.disposal(false) == Disposal::Delete {
            "its files were deleted; mend the cause, and have them sent again".to_owned()
        } else {
            return item;
        };
        let remedy = format!("{advice}, then: batchq alert ack {}", item.id);
        Attention { remedy, keys: None, offer: None, ..item }
    };
    Ok(failed.iter().map(item).collect())
}
