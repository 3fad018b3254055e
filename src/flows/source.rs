//! A batch run's rows, a chunk at a time: a select's, or those of a manifest's files.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Seek, Write},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::{sync::mpsc, task::JoinHandle};

use super::{
    load::{Count, Delivery, Source},
    plan::{Need, Plan},
    rejects,
    row::Row,
};
use crate::{
    files::{Columns, FileError, Others, Spelling, Table},
    handlers::{Select, Selected},
    model::{FileFormat, Reject},
    outside::folder::{FileName, Version, inspect},
};

const MOST_BYTES: usize = 1 << 20;

/// What a manifest has brought.
pub struct Files {
    pub delivery: Delivery,
    pub format: FileFormat,
    /// Each file's folder, and the file as it was checked.
    pub versions: Vec<(PathBuf, FileName, Version)>,
}

impl Files {
    pub async fn confirm(self: &Arc<Self>) -> Result<()> {
        let files = self.clone();
        let confirm = move || {
            files.versions.iter().try_for_each(|(folder, name, version)| {
                ensure!(inspect(folder, name)? == Some(*version), "{name} changed while it was read");
                Ok(())
            })
        };
        tokio::task::spawn_blocking(confirm).await?
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Chunk {
    /// Empty for a select.
    pub file: String,
    /// `None` for a select.
    pub spelling: Option<Spelling>,
    /// For each row its line, or its number in the select.
    pub lines: Vec<i64>,
    pub rows: Vec<Row>,
    /// The rows among them that could not be read.
    pub unread: Vec<Reject>,
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.rows.len() + self.unread.len()
    }
}

/// Fills chunks on a thread of its own.
struct Filler {
    chunk: Chunk,
    bytes: usize,
    most_rows: usize,
    to: mpsc::Sender<Chunk>,
}

impl Filler {
    fn add(&mut self, line: i64, row: Row, bytes: usize) -> Result<()> {
        self.chunk.lines.push(line);
        self.chunk.rows.push(row);
        self.bytes += bytes;
        if self.chunk.len() >= self.most_rows || self.bytes >= MOST_BYTES { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        let next = Chunk { file: self.chunk.file.clone(), ..Chunk::default() };
        let (full, _) = (std::mem::replace(&mut self.chunk, next), std::mem::take(&mut self.bytes));
        ensure!(full.len() == 0 || self.to.blocking_send(full).is_ok(), "nobody waits for these rows any more");
        Ok(())
    }
}

pub struct Reader {
    pub expected: i64,
    chunks: mpsc::Receiver<Chunk>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Reader {
    fn start(expected: i64, most_rows: usize, read: impl FnOnce(&mut Filler) -> Result<()> + Send + 'static) -> Self {
        let (to, chunks) = mpsc::channel(2);
        let thread = tokio::task::spawn_blocking(move || {
            let mut filler = Filler { chunk: Chunk::default(), bytes: 0, most_rows, to };
            // What came before an error is still shown.
            read(&mut filler).and(filler.send())
        });
        Self { expected, chunks, thread: Some(thread) }
    }

    pub fn of_row(row: Row) -> Self {
        Self::start(1, 1, |filler| filler.add(1, row, 0))
    }

    /// The rows go to a nameless temporary file first. So their number is known, and the user's database is read as
    /// fast as it can answer, however slow the steps are.
    pub async fn of_select(select: Select, most_rows: usize) -> Result<Self> {
        let (sender, mut selected) = mpsc::channel::<Vec<Selected>>(2);
        let spool = tokio::task::spawn_blocking(move || {
            let (mut file, mut count) = (BufWriter::new(tempfile::tempfile()?), 0);
            while let Some(rows) = selected.blocking_recv() {
                count += rows.len() as i64;
                // PostgreSQL gives a JSON column as it was written, line breaks and all. They can only be spacing.
                rows.iter().try_for_each(|(_, row)| writeln!(file, "{}", row.replace('\n', " ")))?;
            }
            let mut file: File = file.into_inner()?;
            file.rewind().map(|()| (file, count))
        });
        let streamed = select.stream(sender).await;
        let (file, count) = spool.await?.context("cannot keep the select's rows in a temporary file; check TMPDIR")?;
        streamed?;
        Ok(Self::start(count, most_rows, |filler| {
            (1..).zip(BufReader::new(file).lines()).try_for_each(|(number, line)| {
                let line = line?;
                filler.add(
                    number,
                    serde_json::from_str(&line).with_context(|| format!("cannot read row {number}"))?,
                    line.len(),
                )
            })
        }))
    }

    pub fn of_files(files: &Arc<Files>, plan: &Plan, most_rows: usize) -> Self {
        let (files, names, needs) = (files.clone(), plan.names(), plan.needs());
        Self::start(files.delivery.expected, most_rows, move |filler| {
            files.delivery.count(|source| read_file(&files, source, &names, &needs, filler))
        })
    }

    /// `None` only when all have been read.
    pub async fn next(&mut self) -> Result<Option<Chunk>> {
        let chunk = self.chunks.recv().await;
        if let Some(thread) = self.thread.take_if(|_| chunk.is_none()) {
            thread.await??;
        }
        Ok(chunk)
    }
}

pub async fn first_rows(select: Select, most: usize) -> Result<Vec<Row>> {
    let (mut reader, mut rows) = (Reader::of_select(select.limited(most), most).await?, Vec::new());
    while let Some(chunk) = reader.next().await? {
        rows.extend(chunk.rows);
    }
    Ok(rows)
}

fn read_file(files: &Files, source: &Source, names: &[String], needs: &[Need], filler: &mut Filler) -> Result<Count> {
    let named = |error| FileError { file: source.name.to_string(), ..error };
    let known: Vec<_> = names.iter().map(String::as_str).collect();
    let columns = Columns { required: &[], optional: &known, others: Others::Keep };
    let (mut count, mut is_checked) = (Count::default(), false);
    filler.send()?;
    filler.chunk.file = source.name.to_string();
    for row in Table::open(&source.path, &files.format, &columns).map_err(named)? {
        count.read += 1;
        match row.map_err(named) {
            Ok(row) => {
                let (fields, spelling) = (row.to_object(), row.spelling());
                // A JSON object may leave out what it has no value for.
                if spelling.is_delimited && !std::mem::replace(&mut is_checked, true) {
                    Plan::require_of(needs, source.name.as_str(), &Vec::from_iter(fields.keys().cloned()))?;
                }
                filler.chunk.spelling = Some(spelling);
                filler.add(row.line().cast_signed(), fields, row.bytes())?;
            }
            Err(error) if error.row.is_none() => bail!(error),
            Err(error) => {
                filler.chunk.unread.push(rejects::of_file(&error));
                count.reject(error, files.delivery.tolerance.of(source.expected))?;
            }
        }
    }
    Ok(count)
}
