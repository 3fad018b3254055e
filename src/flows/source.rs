//! A batch run's rows, a chunk at a time: a select's, or those of a manifest's files.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Seek, Write},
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
    files::{Columns, FileError, Input, Others, Spelling, Table},
    handlers::{Select, Selected},
    model::{FileFormat, Reject},
    outside::{
        folder::{FileName, Version},
        repository::Folder,
    },
};

const MOST_BYTES: usize = 1 << 20;

/// What a listener has brought.
pub struct Files {
    pub delivery: Delivery,
    pub format: FileFormat,
    /// Each file's folder, and the file as it was checked.
    pub versions: Vec<(Folder, FileName, Version)>,
}

impl Files {
    pub async fn confirm(self: &Arc<Self>) -> Result<()> {
        let files = self.clone();
        let confirm = move || {
            files.versions.iter().try_for_each(|(folder, name, version)| {
                ensure!(
                    folder.is_remote() || folder.inspect(name)? == Some(*version),
                    "{name} changed while it was read"
                );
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

    /// A file that has no manifest is counted first, since a tolerance may be a share of its rows.
    pub async fn of_files(files: Arc<Files>, plan: &Plan, most_rows: usize) -> Result<Self> {
        let (own, known, names, needs) = (files.clone(), plan.names(), plan.names(), plan.needs());
        let count = move || {
            let rows = own.delivery.sources.iter().map(|source| open(&source.input, &own.format, &known));
            let mut rows = rows.collect::<Result<Vec<_>, _>>()?.into_iter().flatten();
            rows.try_fold(0, |count, row| row.err().filter(|error| error.row.is_none()).map_or(Ok(count + 1), Err))
        };
        let expected = match files.delivery.expected {
            Some(expected) => expected,
            None => tokio::task::spawn_blocking(count).await??,
        };
        Ok(Self::start(expected, most_rows, move |filler| {
            files.delivery.count(|source| read_file(&files, source, &names, &needs, filler)).map(drop)
        }))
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

/// `names` are those that the flow knows.
pub fn open(input: &Input, format: &FileFormat, names: &[String]) -> Result<Table, FileError> {
    let known: Vec<_> = names.iter().map(String::as_str).collect();
    Table::of(input, format, &Columns { required: &[], optional: &known, others: Others::Keep })
}

fn read_file(files: &Files, source: &Source, names: &[String], needs: &[Need], filler: &mut Filler) -> Result<Count> {
    let (mut count, mut is_checked) = (Count::default(), false);
    filler.send()?;
    filler.chunk.file = source.input.name.clone();
    for row in open(&source.input, &files.format, names)? {
        count.read += 1;
        match row {
            Ok(row) => {
                let (fields, spelling) = (row.to_object(), row.spelling());
                // A JSON object may leave out what it has no value for.
                if spelling.is_delimited && !std::mem::replace(&mut is_checked, true) {
                    Plan::require_of(needs, &source.input.name, &Vec::from_iter(fields.keys().cloned()))?;
                }
                if filler.chunk.spelling.is_none() {
                    filler.chunk.spelling = Some(spelling.clone());
                }
                filler.add(row.line().cast_signed(), fields, row.bytes())?;
            }
            Err(error) if error.row.is_none() => bail!(error),
            Err(error) => {
                filler.chunk.unread.push(rejects::of_file(&error));
                count.reject(error, files.delivery.allowed(source.expected))?;
            }
        }
    }
    Ok(count)
}
