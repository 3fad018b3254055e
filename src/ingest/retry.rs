//! What stands in the way of a failed case's retry. `status` and the retry's plan say the same.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use anyhow::{Result, anyhow, bail, ensure};

use super::{
    blocking, contents,
    inventory::Inventory,
    progress::{Commit, FileContent, Ingestion},
};
use crate::{
    config::{Config, Disposal, Duplicates},
    flows::{
        self,
        overtaking::{self, LatestLoads},
    },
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
    let is_under_way = case.progress.is_under_way(tx).await?;
    if inventory.files.is_empty() && case.progress.kept_in.is_none() && blocking(move || folder.list().is_ok()).await? {
        if !is_under_way {
            return Err(inventory.fault.unwrap_or_else(|| anyhow!("its files are gone; send the files again")));
        }
        ensure!(anyway, without_files(id, "its files are gone"));
    }
    let is_unchanged = |content: &FileContent| {
        inventory.files.iter().any(|file| file.name == content.name && file.version == content.version)
    };
    case.progress.contents.retain(is_unchanged);
    let mut warnings = contents::repeats(tx, &[&case]).await?.remove(&id).unwrap_or_default();
    if let Some(repeat) = warnings.first().filter(|_| !anyway && listener.settings.duplicates == Duplicates::Refuse) {
        bail!(contents::refusal(id, repeat));
    }
    if is_under_way {
        warnings
            .extend(anyway.then(|| format!("{id} goes on with the rows as it read them, whatever its files hold now")));
        warnings.extend(contents::later_namesake(tx, &case).await?.map(namesake_warning));
    }
    let process_type = inventory.manifest.map(|manifest| manifest.process_type).or(case.progress.process_type.clone());
    let targets = listener.overwritten(process_type.as_deref());
    let overtaken = LatestLoads::read(tx).await?.after(id, case.created_at, &targets);
    if let Some(overtaken) = overtaken.first().filter(|_| !anyway) {
        bail!(overtaking::refusal(id, overtaken));
    }
    if overtaken.is_empty()
        && !is_under_way
        && let Some(later) = contents::later_namesake(tx, &case).await?
    {
        let warning = namesake_warning(later);
        ensure!(anyway || listener.settings.duplicates == Duplicates::Accept, contents::refusal(id, &warning));
        warnings.push(warning);
    }
    warnings.extend(overtaken);
    let sent_again = inventory.files.iter().filter(|file| case.progress.set_aside && !file.set_aside);
    warnings.extend(sent_again.map(|file| format!("{} will be taken from {}", file.name, listener.folder)));
    Ok(warnings.iter().map(|warning| mask_cards(warning).into_owned()).collect())
}

pub fn without_files(id: CaseId, why: &str) -> String {
    format!("{why}; to finish with the rows as it read them, retry {id} with --anyway")
}

fn namesake_warning(later: CaseId) -> String {
    format!("{later} has taken a file of the same name since, and any row that both have would be done twice")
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
    let mut begun = HashSet::new();
    let mut namesakes = HashMap::new();
    for case in failed {
        if let Ok(listener) = case.progress.listener_in(config, sources)
            && case.progress.would_be_repeated(tx, &listener).await?
        {
            begun.insert(case.id);
        }
        namesakes.extend(contents::later_namesake(tx, case).await?.map(|later| (case.id, namesake_warning(later))));
    }
    let item = |case: &Ingestion| {
        let Ingestion { id, progress, .. } = case;
        let item = case.failure(id, 1);
        let Ok(listener) = progress.listener_in(config, sources) else {
            let remedy = format!("put the listener {} back, then {}", progress.listener, item.remedy);
            return Attention { remedy, ..item };
        };
        let refuses_duplicates = listener.settings.duplicates == Duplicates::Refuse;
        let repeat = repeats.get(id).and_then(|all| all.first()).filter(|_| refuses_duplicates);
        let overtaken = latest.after(*id, case.created_at, &listener.overwritten(progress.process_type.as_deref()));
        let is_deleted = progress.set_aside && listener.disposal(false) == Disposal::Delete;
        let advice = if progress.commit == Commit::Yes {
            return item;
        } else if begun.contains(id) || progress.has_other_content {
            let obstacles = [
                namesakes.get(id).cloned(),
                repeat.cloned(),
                overtaken.first().cloned(),
                progress.has_other_content.then(|| contents::OTHER_CONTENT.into()),
                is_deleted.then(|| "its files were deleted".into()),
            ];
            return finishing(item, *id, &Vec::from_iter(obstacles.into_iter().flatten()));
        } else if let Some(repeat) = repeat {
            format!("do not load it: {repeat}. Send any rows that are missing in a new file")
        } else if let Some(overtaken) = overtaken.first() {
            format!("do not load it: {overtaken}. Send any rows that are still wanted in a new file")
        } else if is_deleted {
            "its files were deleted; mend the cause, and have them sent again".to_owned()
        } else if let Some(namesake) = namesakes.get(id).filter(|_| refuses_duplicates) {
            format!(
                "{namesake}. If that had other rows, mend the cause and retry {id} with --anyway. If it was the corrected file"
            )
        } else {
            return item;
        };
        let remedy = format!("{advice}, then: batchq alert ack {}", item.id);
        Attention { remedy, keys: None, offer: None, ..item }
    };
    Ok(failed.iter().map(item).collect())
}

/// A run that is under way must be finished, since sending its rows again would repeat what it has done.
fn finishing(item: Attention, id: CaseId, obstacles: &[String]) -> Attention {
    if obstacles.is_empty() {
        return flows::remedy_after_calls(item, id);
    }
    let remedy = format!(
        "do not send its rows again. Note that {}. To finish it all the same, with the rows as it read them, mend the cause or raise `tolerance`, then: batchq case retry {id} --anyway",
        obstacles.join(", and that ")
    );
    Attention { remedy, keys: None, offer: None, ..item }
}
