//! A case's rejected rows, as files to mend and send again.
//!
//! The database has only the masked start of each, so they are taken from the case's own files.

use std::{
    collections::{BTreeMap, HashSet},
    io::BufWriter,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};

use super::{
    blocking,
    case_files::CaseFiles,
    contents,
    progress::{Commit, FoundFile, Ingestion},
    rows,
};
use crate::{
    config::Config,
    files::{self, FileTable, Input},
    flows::{self, Flows, rejects},
    listeners::identity::Sources,
    model::{CaseId, CaseKind, CaseStatus, counted, mask_cards},
    outside::draft::FileDraft,
    store::Db,
};

/// Says what it has written.
pub async fn export_rejects(
    db: &Db,
    config: &Arc<Config>,
    flows: &Flows,
    id: CaseId,
    folder: &Path,
) -> Result<Vec<String>> {
    ensure!(id.kind == CaseKind::Ingest, "{id} is not an ingestion case");
    let mut tx = db.read().await?;
    let case = Ingestion::read(&mut tx, id).await?;
    let mut lines = BTreeMap::<String, HashSet<u64>>::new();
    ensure!(case.status.is_resolved(), "{id} has not ended yet");
    for (file, line) in rejects::places(&mut tx, case.progress.flow_run.unwrap_or(id)).await? {
        lines.entry(file).or_default().insert(line.unsigned_abs());
    }
    let sources = Sources::read(&mut tx, config).await?;
    let calls = case.progress.run(&mut tx).await?.as_ref().and_then(flows::unfinished_calls);
    let taken = if case.progress.flow_run.is_some() { contents::digests(&mut tx, id).await? } else { HashSet::new() };
    drop(tx);
    ensure!(!lines.is_empty(), "{id} has rejected no rows");
    let listener = case.progress.listener_in(config, &sources)?;
    let mut said = Vec::new();
    let mut has_trailer = false;
    for file in &case.progress.files {
        let Some(lines) = lines.remove(&*mask_cards(file.name.as_str())) else { continue };
        let found = file.clone();
        let now = db.now();
        let open = move |files: &CaseFiles| files.listener.opened([fetch(files, &found)].into_iter(), now);
        let input = CaseFiles::of(&listener, &case).blocking(open).await??.remove(0);
        // In other content, these lines may be rows whose calls have been made.
        let read = input.clone();
        ensure!(
            taken.is_empty() || taken.contains(&blocking(move || files::digest(&read)).await??),
            "{} has been changed since {id} read it; `batchq case show {id}` lists the rejected rows",
            mask_cards(file.name.as_str())
        );
        let name = mask_cards(&input.name).replace('/', "-").replace('*', "x");
        let own = listener.clone();
        let table = match &case.progress.process_type {
            Some(process_type) => flows.open_file(process_type, input, &listener.settings.format).await?,
            None => blocking(move || rows::open(&own, &input, &own.settings.format)).await??,
        };
        has_trailer |= table.has_trailer();
        let path = crate::sandbox::place(folder).join(format!("{id}-{}.rejects.{}", stem(&name), table.extension()));
        said.push(blocking(move || write(table, &lines, path)).await??);
    }
    said.extend(has_trailer.then(|| "The trailer is that of the whole file, so correct its totals too.".into()));
    let is_loaded = case.progress.commit == Commit::Yes;
    said.extend((!is_loaded).then(|| match calls {
        Some(calls) => format!(
            "{id} has not finished with the other rows, but {calls}. Do not send those rows again. To finish a failed case, raise `tolerance` and retry it; then send only the rows that it still rejects."
        ),
        None => format!("{id} has not loaded the other rows either; to load them, mend its files and retry it."),
    }));
    Ok(said)
}

fn stem(mut name: &str) -> &str {
    const ENDS: [&str; 12] = ["pgp", "gpg", "asc", "gz", "zip", "csv", "tsv", "txt", "dat", "xlsx", "json", "jsonl"];
    while let Some((rest, _)) = name.rsplit_once('.').filter(|(_, end)| ENDS.contains(&end.to_lowercase().as_str())) {
        name = rest;
    }
    name
}

/// A move may change a file's time, but not its size.
fn fetch(files: &CaseFiles, file: &FoundFile) -> Result<Input> {
    if let Some(copy) = files.copy_of(file) {
        return Ok(copy);
    }
    let CaseFiles { listener, case: Ingestion { id, status, .. }, .. } = files;
    let name = &file.name;
    let destination = listener.destination(*id, *status == CaseStatus::Completed);
    let moved = destination.filter(|folder| folder.to_string() != listener.folder.to_string());
    if let Some(folder) = &moved
        && let Some(version) = folder.inspect(name)?.filter(|now| now.size == file.version.size)
    {
        return folder.fetch(name, version);
    }
    ensure!(
        listener.folder.inspect(name)? == Some(file.version),
        "{name} has been deleted or changed since {id} read it"
    );
    listener.folder.fetch(name, file.version)
}

/// Only its owner can read it, since it may hold card numbers, and it replaces nothing.
fn write(table: FileTable, lines: &HashSet<u64>, path: PathBuf) -> Result<String> {
    let write = || {
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let mut out = BufWriter::new(FileDraft::private(path.parent().unwrap_or(&path))?);
        let count = table.copy(|line| lines.contains(&line), &mut out)?;
        let draft = out.into_inner().map_err(|failed| failed.into_error())?;
        draft.finish()?.named()?.persist_noclobber(&path).map_err(|refusal| refusal.error)?;
        anyhow::Ok(count)
    };
    let count = write().with_context(|| format!("cannot write {}", path.display()))?;
    Ok(format!("Wrote {} to {}", counted(count, "rejected row"), path.components().collect::<PathBuf>().display()))
}
