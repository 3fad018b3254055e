//! The Stage and Load stages of a file listener's case: check every row, then queue the good ones.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc::{Sender, channel};

use super::listener::FileListener;
use super::progress::Queued;
use super::run::{IngestRunner, engine};
use crate::engine::{BATCH, Destination, NewRecord};
use crate::files::{Columns, FileError, FileRow, FileTable, Input};
use crate::flows::{load::RowChanges, read_through, rejects};
use crate::model::{
    FileFormat, FileTrial, IngestStage, JsonSize, MAX_PAYLOAD_BYTES, Provenance, Reject, TraceKind, check_key, counted,
    locked, number_as_key,
};

/// A file with more is taken for the wrong file.
const MAX_REJECTS: i64 = 100_000;
const MAX_MENDABLE_BYTES: usize = 16 << 10;
const BATCH_BYTES: usize = 4 << 20;
const REPORT_EVERY: Duration = Duration::from_millis(500);

/// What the check has seen so far, for the case to save while it runs.
#[derive(Default)]
struct Meter {
    read: AtomicI64,
    rejected: AtomicI64,
    /// Each with its position among all of them.
    unsaved: Mutex<UnsavedRejects>,
}

#[derive(Default)]
struct UnsavedRejects {
    rejects: Vec<(i64, Reject)>,
    /// As JSON, those that can be mended one by one.
    whole: Vec<(i64, String)>,
}

pub async fn queue(run: &mut IngestRunner<'_>, input: Input) -> Result<()> {
    run.clear_rejects().await?;
    run.enter(IngestStage::Stage).await?;
    let meter = Arc::new(Meter::default());
    stage(run, input.clone(), &meter).await?;
    run.confirm_reading().await?;
    run.case.progress.expected = Some(meter.read.load(Relaxed));
    run.enter(IngestStage::Load).await?;

    let queue = run.listener.common.queue.clone().context("the listener has no queue")?;
    let to = Destination {
        case: Some(run.case.id),
        ..Destination::messages(&run.listener.config, queue, &format!("listener {}", run.listener.name))
    };
    let (sender, mut batches) = channel(2);
    let listener = run.listener.clone();
    let done = run.case.progress.queued.clone();
    let reader = tokio::task::spawn_blocking(move || read(&listener, &input, &done, &sender));
    while let Some((records, queued)) = batches.recv().await {
        run.confirm_reading().await?;
        run.begin().await?.enqueue(&to, records).await.map_err(engine)?;
        if let Some(stage) = run.case.progress.stages.last_mut() {
            // The case's progress is what its latest stage has read, so that includes the rows that it passes over.
            stage.read = queued.rows + meter.rejected.load(Relaxed);
            stage.inserted = queued.rows;
        }
        run.case.progress.queued = queued;
        run.work.note_progress();
        run.commit().await?;
    }
    reader.await??;
    run.confirm_reading().await?;
    let changes = RowChanges { inserted: run.case.progress.queued.rows, ..RowChanges::default() };
    run.case.progress.committed(changes, run.now());
    run.save().await
}

/// Saves the check's counts and rejects while it works, and when it has ended, however it ends.
async fn stage(run: &mut IngestRunner<'_>, input: Input, meter: &Arc<Meter>) -> Result<()> {
    let id = run.case.id;
    let listener = run.listener.clone();
    let counting = meter.clone();
    let mut checking = tokio::task::spawn_blocking(move || check(&listener, &input, &counting));
    loop {
        let ended = tokio::time::timeout(REPORT_EVERY, &mut checking).await;
        run.case.progress.count(meter.read.load(Relaxed), meter.rejected.load(Relaxed));
        let tx = run.begin().await?;
        let unsaved = std::mem::take(&mut *locked(&meter.unsaved));
        rejects::save(tx, id, &unsaved.rejects).await.map_err(engine)?;
        rejects::keep_whole(tx, id, &unsaved.whole).await.map_err(engine)?;
        run.commit().await?;
        if let Ok(checked) = ended {
            return checked?;
        }
    }
}

/// Reads the whole file before anything is queued, so that a broken one queues nothing.
fn check(listener: &FileListener, input: &Input, meter: &Arc<Meter>) -> Result<()> {
    let required = required(listener);
    let mut rejected = 0;
    let mut columns = None;
    for row in open(listener, input, &listener.settings.format)? {
        let checked = row.as_ref().map_err(FileError::clone);
        if let Err(error) = checked.and_then(|row| key(row, &required, listener.common.key.as_deref())) {
            ensure!(error.row.is_some(), error);
            let columns = match &mut columns {
                Some(columns) => columns,
                None => columns.insert(open(listener, input, &listener.settings.format)?.columns()?),
            };
            let whole = (rejected < rejects::SHOWN as i64).then(|| mendable(listener, row.ok(), columns)).flatten();
            let mut unsaved = locked(&meter.unsaved);
            unsaved.rejects.push((rejected, rejects::of_file(&error)));
            unsaved.whole.extend(whole.map(|fields| (rejected, fields)));
            rejected += 1;
            meter.rejected.store(rejected, Relaxed);
        }
        meter.read.fetch_add(1, Relaxed);
        ensure!(Arc::strong_count(meter) > 1, "nobody waits for this check any more");
        ensure!(rejected <= MAX_REJECTS, "more than {} were rejected; mend the file", counted(MAX_REJECTS, "row"));
    }
    ensure!(rejected == 0 || rejected < meter.read.load(Relaxed), "every row was rejected; mend the file");
    Ok(())
}

/// The row as its record would have it. One that could not be split into its columns has them empty.
fn mendable(listener: &FileListener, row: Option<FileRow>, columns: &[String]) -> Option<String> {
    let mut fields = row.map(FileRow::into_object).unwrap_or_default();
    columns.iter().for_each(|name| _ = fields.entry(name).or_insert(Value::Null));
    let mut record = NewRecord::new(None, Value::Object(fields).to_string());
    if listener.common.queue.as_ref().is_some_and(|queue| listener.config.queue(queue).mask) {
        record.mask();
    }
    Some(record.payload).filter(|payload| payload.len() <= MAX_MENDABLE_BYTES)
}

/// Sends the good rows that follow the ones that are `done`.
fn read(
    listener: &FileListener,
    input: &Input,
    done: &Queued,
    batches: &Sender<(Vec<NewRecord>, Queued)>,
) -> Result<()> {
    let changed = || format!("the file no longer starts with the {} already queued from it", counted(done.rows, "row"));
    let mut rows = 0;
    let mut digest = Sha256::new();
    let mut batch = Vec::new();
    let mut bytes = 0;
    let required = required(listener);
    let format = &listener.settings.format;
    let columns = open(listener, input, format)?.columns()?;
    let table = open(listener, input, format)?;
    let nameless = table.nameless();
    let keyed = |row: FileRow| {
        Ok::<_, FileError>((key(&row, &required, listener.common.key.as_deref())?, row.line(), row.into_object()))
    };
    let file = Provenance::new(TraceKind::File, &input.name);
    let mut records =
        table.map(|row| keyed(row?)).filter(|record| !matches!(record, Err(error) if error.row.is_some())).peekable();
    while let Some((key, line, mut fields)) = records.next().transpose()? {
        rows += 1;
        // The digest is of what the row itself has, which no later row can change.
        fields.retain(|name, value| {
            !nameless.contains(name) || value.as_str().is_some_and(|text| !text.trim().is_empty())
        });
        let mut record = NewRecord::new(key, serde_json::to_string(&fields)?);
        digest.update(&record.payload);
        if fields.len() < columns.len() {
            for name in &columns {
                fields.entry(name).or_insert(if nameless.contains(name) { "".into() } else { Value::Null });
            }
            record.payload = serde_json::to_string(&fields)?;
        }
        drop(fields);
        let queued = || Queued { rows, digest: digest.clone().finalize().to_vec() };
        if rows <= done.rows {
            ensure!(rows < done.rows || queued().digest == done.digest, changed());
            continue;
        }
        bytes += record.payload.len();
        batch.push(NewRecord { provenance: Some(file.at_line(line.cast_signed())), ..record });
        if batch.len() == BATCH || bytes >= BATCH_BYTES || records.peek().is_none() {
            batches.blocking_send((std::mem::take(&mut batch), queued()))?;
            bytes = 0;
        }
    }
    ensure!(rows >= done.rows, changed());
    Ok(())
}

/// For `file try`: what the listener would queue.
pub fn try_rows(listener: &FileListener, input: &Input, format: &FileFormat) -> FileTrial {
    let required = required(listener);
    let column = listener.common.key.as_deref();
    let table = open(listener, input, format).and_then(|mut table| table.columns().map(|_| table));
    read_through(table, |row| key(row, &required, column).map(|_| Some(row.to_object().into())))
}

pub(super) fn required(FileListener { common, settings, .. }: &FileListener) -> Vec<&str> {
    let key = common.key.iter().filter(|key| !settings.required.contains(key));
    key.chain(&settings.required).map(String::as_str).collect()
}

pub fn open(listener: &FileListener, input: &Input, format: &FileFormat) -> Result<FileTable, FileError> {
    FileTable::of(input, format, &Columns { required: &required(listener), ..Columns::ANY })
}

/// The key of a row's record, or why the row is rejected.
fn key(row: &FileRow, required: &[&str], column: Option<&str>) -> Result<Option<String>, FileError> {
    if let Some(column) = required.iter().find(|column| row.get(column).is_none()) {
        return Err(row.error(format!("{column} has no value, and needs one")));
    }
    let key = column.map(|column| row.id(column)).transpose()?.flatten();
    check_key(key).map_err(|excess| row.error(excess))?;
    // No row's JSON is longer than its weight.
    if row.weight() > MAX_PAYLOAD_BYTES {
        JsonSize::of(Value::Object(row.to_object()).to_string()).check().map_err(|excess| row.error(excess))?;
    }
    let is_json = !row.spelling().is_delimited;
    Ok(match column.filter(|_| is_json).and_then(|column| row.to_object().swap_remove(column)) {
        Some(Value::Number(number)) => Some(number_as_key(&number)),
        _ => key.map(str::to_owned),
    })
}
