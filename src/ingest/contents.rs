//! Getting a case's data files, and knowing content that has come before. A file's digest is kept for good.

use std::{
    collections::{HashMap, HashSet},
    io::Read,
    time::Duration,
};

use anyhow::{Result, bail, ensure};

use super::{
    case_files::CaseFiles,
    listener::FileListener,
    progress::{FileContent, FoundFile, Ingestion},
    remainder,
    run::{IngestRunner, engine},
    taken,
};
use crate::{
    config::{Disposal, Duplicates},
    engine::{cases, cluster::nodes},
    files::{self, Columns, FileTable, Input},
    model::{CaseId, CaseKind, CaseStatus, FileFormat, SourceId, Time, mask_cards},
    store::{self, Tx, is_shortage, rows, sql},
};

/// A file that goes on this soon after it was taken is thought to have been taken too early.
const SOON: Duration = Duration::from_secs(3600);

pub const OTHER_CONTENT: &str = "its files have been changed since it began on them";

/// The last file of some name that another case took.
struct Namesake {
    case: CaseId,
    digest: String,
    size: u64,
    at: Time,
}

/// In the order of `files`. It fails if one has come before, unless that is accepted.
pub async fn fetch(run: &mut IngestRunner<'_>, files: Vec<FoundFile>) -> Result<Vec<Input>> {
    let namesakes = namesakes(&mut run.read().await?, &run.case, &files).await.map_err(engine)?;
    let format = run.listener.format(run.case.progress.process_type.as_deref());
    let now = run.now();
    let id = run.case.id;
    run.case.progress.downloaded_on = run.listener.downloads.as_ref().map(|_| nodes::host());
    let fetch = move |case_files: &CaseFiles| {
        let inputs = case_files.listener.opened(files.iter().map(|file| case_files.fetch(file)), now)?;
        let mut contents = Vec::new();
        let mut rest = None;
        for (file, input) in files.iter().zip(&inputs) {
            let namesake = namesakes.get(&*mask_cards(file.name.as_str()));
            contents.extend(examine(file, input, &format, namesake)?);
            if let Some(earlier) = namesake.filter(|earlier| now.since(earlier.at) < SOON)
                && remainder::lacks_header(case_files, file, input, earlier.case)
            {
                rest = Some((file.clone(), earlier.case));
            }
        }
        anyhow::Ok((inputs, contents, namesakes, rest))
    };
    let (inputs, mut contents, namesakes, rest) = run.files().blocking(fetch).await??;
    let mut tx = run.read().await?;
    if !run.case.progress.has_effects(&mut tx).await.map_err(engine)? {
        note_failed_namesakes(&mut tx, run.listener, &run.case, &mut contents).await.map_err(engine)?;
    } else if run.case.progress.is_under_way(&mut tx).await.map_err(engine)? {
        let begun_on = digests(&mut tx, id).await.map_err(engine)?;
        let found = HashSet::from_iter(contents.iter().map(|content| content.digest.clone()));
        run.case.progress.has_other_content = !begun_on.is_empty() && begun_on != found;
        ensure!(
            !run.case.progress.has_other_content,
            "{OTHER_CONTENT}; put back what it read, or retry {id} with --anyway to finish with the rows as it read them, and then send only the missing rows"
        );
    }
    drop(tx);
    run.case.progress.contents = contents;
    if let Some((FoundFile { name, version, .. }, earlier)) = rest.filter(|_| !run.case.progress.anyway) {
        let source = run.case.progress.source.clone();
        let difference = format!("more of it has come, as {id}");
        taken::note_change(run.begin().await?, earlier, &source, &name, version, &difference).await.map_err(engine)?;
        run.commit().await?;
        bail!(
            "{name} lacks the header of the {name} that {earlier} took, and seems to be the rest of that upload; give it a header and whole rows"
        );
    }
    admit(run, &namesakes).await.map(|()| inputs)
}

/// By their masked names.
async fn namesakes(tx: &mut Tx, case: &Ingestion, files: &[FoundFile]) -> store::Result<HashMap<String, Namesake>> {
    let select = "SELECT c.file, c.case_id, c.digest, c.size, c.at FROM @rows CROSS JOIN bq_contents c
        WHERE c.source = $1 AND c.file = v.file AND c.case_id <> $2 AND c.size IS NOT NULL
        AND c.at = (SELECT max(at) FROM bq_contents WHERE source = $1 AND file = v.file AND case_id <> $2)";
    let names = rows!(files, |file| { file: mask_cards(file.name.as_str()).as_ref() });
    let found: Vec<(String, CaseId, String, i64, Time)> =
        tx.all(sql!(select, &case.progress.source, case.id).with(names)).await?;
    let entry = |(file, case, digest, size, at): (_, _, _, i64, _)| {
        (file, Namesake { case, digest, size: size.unsigned_abs(), at })
    };
    Ok(found.into_iter().map(entry).collect())
}

/// Such a file is likely to be the corrected one, and stays so when the earlier case has been retried.
async fn note_failed_namesakes(
    tx: &mut Tx,
    listener: &FileListener,
    case: &Ingestion,
    contents: &mut [FileContent],
) -> Result<()> {
    if case.progress.process_type.is_none() {
        return Ok(());
    }
    // A cancelled one cannot be finished, so it counts only until a file of its name has been taken.
    let select = format!(
        "SELECT c.file, c.case_id FROM {} k CROSS JOIN bq_contents c WHERE k.status IN ($1, $2) AND k.kind = $3
         AND c.case_id = k.id AND c.source || '' = $4 AND c.file IN (SELECT file FROM @rows)
         AND (k.status = $1 OR c.at = (SELECT max(at) FROM bq_contents WHERE source = $4 AND file = c.file))",
        cases::VIEW
    );
    let names = rows!(contents.iter(), |content| { file: mask_cards(content.name.as_str()).as_ref() });
    let source = &case.progress.source;
    let select = sql!(select, CaseStatus::Failed, CaseStatus::Cancelled, CaseKind::Ingest, source).with(names);
    let mut candidates = tx.all::<(String, CaseId)>(select).await?;
    // Format 5 kept no contents of a case that failed.
    let select = format!(
        "SELECT k.id FROM {} k WHERE k.status = $1 AND k.kind = $2 AND k.name || '' = $3
         AND NOT EXISTS (SELECT 1 FROM bq_contents c WHERE c.case_id = k.id)",
        cases::VIEW
    );
    for id in tx.all::<CaseId>(sql!(select, CaseStatus::Failed, CaseKind::Ingest, &case.name)).await? {
        let other = Ingestion::peek(tx, id).await?.filter(|other| other.progress.source == *source);
        let files = other.into_iter().flat_map(|other| other.progress.files);
        candidates.extend(files.map(|file| (mask_cards(file.name.as_str()).into_owned(), id)));
    }
    let mut failed = HashMap::new();
    for (file, other) in candidates.into_iter().filter(|(_, other)| *other != case.id) {
        if let Some(earlier) = Ingestion::peek(tx, other).await?
            && earlier.progress.would_be_repeated(tx, listener).await?
        {
            failed.insert(file, other);
        }
    }
    for content in contents {
        let before = case.progress.contents.iter().find(|before| before.digest == content.digest);
        content.follows =
            failed.get(&*mask_cards(content.name.as_str())).copied().or(before.and_then(|before| before.follows));
    }
    Ok(())
}

/// A later case that has taken a file with the name of one of this case's.
pub async fn later_namesake(tx: &mut Tx, case: &Ingestion) -> store::Result<Option<CaseId>> {
    let others = namesakes(tx, case, &case.progress.files).await?.into_values().map(|namesake| namesake.case);
    Ok(others.filter(|other| other.number > case.id.number).max_by_key(|other| other.number))
}

/// Of the files that a case has taken.
pub async fn digests(tx: &mut Tx, case: CaseId) -> store::Result<HashSet<String>> {
    Ok(tx.all::<String>(sql!("SELECT digest FROM bq_contents WHERE case_id = $1", case)).await?.into_iter().collect())
}

/// `None` for a file that is never a duplicate.
fn examine(
    file: &FoundFile,
    input: &Input,
    format: &FileFormat,
    namesake: Option<&Namesake>,
) -> Result<Option<FileContent>> {
    let (size, digest) = match input.size().and_then(|size| Ok((size, files::digest(input)?))) {
        Ok(known) => known,
        Err(error) if is_shortage(&error.to_string()) => return Err(error.into()),
        // Reading it says better what is wrong with it.
        Err(_) => return Ok(None),
    };
    // Every day without business gives the same file.
    let table = FileTable::of(input, format, &Columns::ANY);
    if size == 0 || table.is_ok_and(|mut table| table.next().is_none()) {
        return Ok(None);
    }
    let starts_with = |earlier: &Namesake| {
        let start = input.open().and_then(|bytes| files::digest_of_bytes(bytes.take(earlier.size)));
        start.is_ok_and(|start| start == earlier.digest)
    };
    let continued = namesake.filter(|earlier| earlier.size < size && earlier.digest != digest && starts_with(earlier));
    let start = continued.map(|earlier| earlier.digest.clone());
    Ok(Some(FileContent { name: file.name.clone(), version: file.version, size, digest, start, follows: None }))
}

/// Remembers the case's contents, and commits. Cases do this one at a time, so two with one content cannot both pass.
async fn admit(run: &mut IngestRunner<'_>, namesakes: &HashMap<String, Namesake>) -> Result<()> {
    let listener = run.listener;
    let mut case = run.case.clone();
    let tx = run.begin().await?;
    let grown = case.progress.contents.clone().into_iter().filter(|content| content.start.is_some());
    // Rows that only replace themselves may come again with more behind them.
    if listener.is_idempotent(case.progress.process_type.as_deref()) {
        case.progress.contents.iter_mut().for_each(|content| content.start = None);
    }
    let repeats = repeats(tx, &[&case]).await.map_err(engine)?.remove(&case.id).unwrap_or_default();
    let has_effects = case.progress.has_effects(tx).await.map_err(engine)?;
    // One that has begun and was cut off must finish.
    let is_accepted = listener.settings.duplicates == Duplicates::Accept
        || case.progress.anyway
        || (has_effects && !case.progress.retried);
    let refusal = repeats.first().filter(|_| !is_accepted).map(|repeat| refusal(case.id, repeat));
    for content in grown {
        let Some(earlier) = namesakes.get(&*mask_cards(content.name.as_str())) else { continue };
        let is_early = listener.settings.on_success == Disposal::Leave && tx.now().since(earlier.at) < SOON;
        if refusal.is_some() || is_early {
            let difference = taken::growth(earlier.size, content.size);
            taken::note_change(tx, earlier.case, &case.progress.source, &content.name, content.version, &difference)
                .await
                .map_err(engine)?;
        }
    }
    if refusal.is_none() {
        case.progress.contents.iter_mut().for_each(|content| content.follows = None);
        if !has_effects {
            forget(tx, case.id).await.map_err(engine)?;
        }
        remember(tx, case.id, &case.progress.source, &case.progress.contents).await.map_err(engine)?;
    }
    run.case.progress.contents = case.progress.contents;
    run.case.progress.warnings = if refusal.is_none() { repeats } else { Vec::new() };
    run.commit().await?;
    match refusal {
        Some(refusal) => bail!(refusal),
        None => Ok(()),
    }
}

pub fn refusal(case: CaseId, repeat: &str) -> String {
    format!("{repeat}; to take those rows a second time, retry {case} with --anyway")
}

/// For each of these cases that has any: in words, its files whose rows have been taken before.
pub async fn repeats(tx: &mut Tx, cases: &[&Ingestion]) -> store::Result<HashMap<CaseId, Vec<String>>> {
    let mut repeats = HashMap::<CaseId, Vec<String>>::new();
    let mut questions = Vec::new();
    for case in cases {
        let mut firsts = HashMap::new();
        for FileContent { name, digest, start, follows, .. } in &case.progress.contents {
            let name = mask_cards(name.as_str());
            let same = format!("{name} is a duplicate: it has the same content as");
            if let Some(first) = firsts.get(digest) {
                repeats.entry(case.id).or_default().push(format!("{same} {first} of {}", case.id));
            }
            if let Some(failed) = follows {
                repeats.entry(case.id).or_default().push(format!(
                    "{name} may repeat calls or rows: {failed} failed on a file of this name after some had taken effect"
                ));
            }
            questions.push((*case, digest, same));
            let longer = format!("{name} is in part a duplicate: it starts with all of");
            questions.extend(start.as_ref().map(|start| (*case, start, longer)));
            firsts.entry(digest).or_insert(name);
        }
    }
    let select = "SELECT v.number, (SELECT c.file || ' of ' || c.case_id FROM bq_contents c
        WHERE c.source = v.source AND c.digest = v.digest AND c.case_id <> v.id ORDER BY c.at LIMIT 1) FROM @rows";
    let rows = rows!(questions.iter().enumerate(), |(number, (case, digest, _))| {
        number: number, id: case.id, source: case.progress.source, digest: digest,
    });
    for (number, earlier) in tx.all::<(usize, Option<String>)>(sql!(select).with(rows)).await? {
        if let Some(((case, _, words), earlier)) = questions.get(number).zip(earlier) {
            repeats.entry(case.id).or_default().push(format!("{words} {earlier}"));
        }
    }
    Ok(repeats)
}

async fn remember(tx: &mut Tx, case: CaseId, source: &SourceId, contents: &[FileContent]) -> store::Result<()> {
    let now = tx.now();
    let rows = rows!(contents, |content| {
        file: mask_cards(content.name.as_str()).as_ref(), digest: content.digest, size: content.size as i64,
        case_id: case, source: source, at: now,
    });
    tx.execute(rows.insert_new_into("bq_contents")).await.map(drop)
}

/// For a case that has taken nothing from its files, which may then be sent again.
pub async fn forget(tx: &mut Tx, case: CaseId) -> store::Result<()> {
    tx.execute(sql!("DELETE FROM bq_contents WHERE case_id = $1", case)).await.map(drop)
}

/// The cases that took a file with this text in its name, and have not been pruned.
pub async fn with_file(tx: &mut Tx, text: &str, max: usize) -> store::Result<Vec<CaseId>> {
    let exists = format!("EXISTS (SELECT 1 FROM {} c WHERE c.id = case_id)", cases::VIEW);
    let mut select = sql!(format!("SELECT DISTINCT case_id FROM bq_contents WHERE {exists}"));
    select.and_contains(&["file"], text);
    select.push_with(" LIMIT ?", max);
    tx.all(select).await
}
