//! Getting a case's data files, and noticing content that has come before.

use anyhow::{Result, bail};

use super::{
    blocking,
    progress::Found,
    run::{Run, engine},
};
use crate::{
    config::Duplicates,
    files::{self, Columns, Input, Others, Table},
    model::{CaseId, FileFormat, mask_cards},
    store::{self, Tx, rows, sql},
};

/// In the order of `files`.
pub async fn fetch(run: &mut Run<'_>, files: Vec<Found>) -> Result<Vec<Input>> {
    let (listener, id, now) = (run.listener.clone(), run.case.id, run.now());
    let fetch = move || {
        let inputs = listener.opened(files.iter().map(|file| file.fetch(&listener, id)), now)?;
        // Reading a file says better what is wrong with it.
        let digests = Vec::from_iter(inputs.iter().map(|input| files::digest(input).ok()));
        anyhow::Ok((inputs, digests))
    };
    let (inputs, digests) = blocking(fetch).await??;
    let digests = Vec::from_iter(inputs.iter().zip(digests).filter_map(|(input, digest)| Some((input, digest?))));
    run.case.progress.warnings = remember(run, digests).await?;
    run.commit().await.map(|()| inputs)
}

/// Gives a warning for each that has come before, unless that is refused.
async fn remember(run: &mut Run<'_>, mut digests: Vec<(&Input, String)>) -> Result<Vec<String>> {
    let (listener, id, mut repeats) = (run.listener, run.case.id, Vec::new());
    let process_type = run.case.progress.process_type.as_ref().and_then(|name| listener.config.flows.get(name));
    let format =
        process_type.map_or_else(|| listener.settings.format.clone(), |flow| flow.format.or(&listener.settings.format));
    // Every day without business gives the same file.
    let all = Vec::from_iter(digests.iter().map(|(input, _)| (*input).clone()));
    let mut kept =
        blocking(move || Vec::from_iter(all.iter().map(|input| has_rows(input, &format)))).await?.into_iter();
    digests.retain(|_| kept.next().unwrap_or(true));

    let tx = run.begin().await?;
    forget(tx, id).await.map_err(engine)?;
    for (input, digest) in &digests {
        let (name, select) = (
            mask_cards(&input.name),
            "SELECT case_id, file FROM bq_contents WHERE listener = $1 AND digest = $2 LIMIT 1",
        );
        let earlier: Option<(CaseId, String)> =
            tx.optional(sql!(select, listener.name, digest)).await.map_err(engine)?;
        repeats.extend(
            earlier.map(|(case, file)| format!("{name} is a duplicate: it has the same content as {file} of {case}")),
        );
        let row =
            rows!([digest], |digest| { case_id: id, file: name.as_ref(), listener: listener.name, digest: digest });
        tx.execute(row.insert_into("bq_contents")).await.map_err(engine)?;
    }
    if let (Some(repeat), Duplicates::Refuse) = (repeats.first(), listener.settings.duplicates) {
        run.work.roll_back();
        bail!("{repeat}; to take it all the same, set `duplicates` to accept, and retry");
    }
    Ok(repeats)
}

fn has_rows(input: &Input, format: &FileFormat) -> bool {
    let table = Table::of(input, format, &Columns { required: &[], optional: &[], others: Others::Keep });
    input.size().is_ok_and(|size| size > 0) && table.map_or(true, |mut table| table.next().is_some())
}

/// For a case that has taken nothing from its files, which may then be sent again.
pub async fn forget(tx: &mut Tx, case: CaseId) -> store::Result<()> {
    tx.execute(sql!("DELETE FROM bq_contents WHERE case_id = $1", case)).await.map(drop)
}

/// The cases that took a file with this text in its name.
pub async fn with_file(tx: &mut Tx, text: &str, most: usize) -> store::Result<Vec<CaseId>> {
    let mut select = sql!("SELECT DISTINCT case_id FROM bq_contents WHERE true");
    select.and_contains(&["file"], text);
    select.push_with(" LIMIT ?", most);
    tx.all(select).await
}
