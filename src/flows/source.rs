//! A batch run's rows, a chunk at a time: a select's, or those of a manifest's files.

use std::{collections::BTreeMap, io::BufRead, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

use super::{copy::Copier, load::Batch, plan::FlowPlan, reading::FileReading, rejects, row::Row};
use crate::{
    engine::{
        Failure,
        workers::memory::{self, Reservation},
    },
    files::{Input, LineSpool, Spelling, excerpt},
    handlers::{Select, Selected},
    model::{FileFormat, JsonSize, Reject},
    outside::{
        folder::{FileName, Version},
        repository::Folder,
    },
};

pub const CHUNK: usize = 1024;
/// What a chunk may weigh, if the node has the room.
pub const CHUNK_WEIGHT: usize = 4 << 20;

/// What a listener has brought.
pub struct Files {
    pub sources: Vec<SourceFile>,
    /// How many rows a manifest gives them in all.
    pub expected: Option<i64>,
    /// The listener's settings.
    pub format: FileFormat,
    pub outage: Duration,
    pub poll: Duration,
    /// Each file's folder, and the file as it was checked.
    pub versions: Vec<(Folder, FileName, Version)>,
}

#[derive(Clone)]
pub struct SourceFile {
    pub input: Input,
    /// How many rows a manifest gives it.
    pub expected: Option<i64>,
}

impl Files {
    pub async fn confirm(self: &Arc<Self>) -> Result<()> {
        let files = self.clone();
        let confirm = move || {
            for (folder, name, version) in files.versions.iter().filter(|(folder, ..)| !folder.is_remote()) {
                ensure!(folder.inspect(name)? == Some(*version), "{name} changed while it was read");
            }
            Ok(())
        };
        tokio::task::spawn_blocking(confirm).await?
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Chunk {
    /// Empty for a select.
    pub file: String,
    /// The part of the plan at which its rows enter.
    pub entry: usize,
    /// `None` for a select.
    pub spelling: Option<Spelling>,
    /// For each row its line, or its number in the select.
    pub lines: Vec<i64>,
    pub rows: Vec<Row>,
    /// The rows among them that could not be read.
    pub unread: Vec<Reject>,
    /// The rows that took the fast path, and their destination.
    #[serde(skip)]
    pub copied: Option<(usize, Batch)>,
    /// How many took it, those that were left out included.
    #[serde(skip)]
    copied_rows: usize,
    #[serde(skip)]
    pub weight: usize,
    #[serde(skip)]
    reserved: Reservation,
    /// Its reader waits until this is dropped.
    #[serde(skip)]
    in_use: Option<oneshot::Sender<()>>,
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.rows.len() + self.unread.len() + self.copied_rows
    }

    /// Of one that has taken no fast path.
    pub fn copy(&self) -> Self {
        Self { lines: self.lines.clone(), rows: self.rows.clone(), unread: self.unread.clone(), ..self.empty() }
    }

    /// The unread rows go with the second, so that the others keep their numbers.
    pub fn halves(mut self) -> [Self; 2] {
        let half = self.rows.len() / 2;
        let lines = self.lines.drain(..half).collect();
        let rows = self.rows.drain(..half).collect();
        [Self { lines, rows, ..self.empty() }, self]
    }

    /// One of its rows that a pass has rejected.
    pub fn reject(&self, at: usize, (failure, row): &(Failure, String)) -> Reject {
        Reject::of_row(&self.file, self.lines[at], &failure.error, row)
    }

    fn empty(&self) -> Self {
        Self { file: self.file.clone(), entry: self.entry, spelling: self.spelling.clone(), ..Self::default() }
    }
}

/// Fills chunks on a thread of its own.
struct Filler {
    chunk: Chunk,
    max_rows: usize,
    to: mpsc::Sender<Chunk>,
}

impl Filler {
    fn add(&mut self, line: i64, row: Row, weight: usize) -> Result<()> {
        if self.chunk.rows.is_empty() {
            self.chunk.reserved = memory::up_to(CHUNK_WEIGHT);
        }
        if memory::is_heavy(weight) {
            self.chunk.reserved = Handle::current().block_on(memory::give_way(weight));
        }
        self.chunk.lines.push(line);
        self.chunk.rows.push(row);
        self.chunk.weight += weight;
        self.send_if_full()
    }

    fn reject(&mut self, reject: Reject) -> Result<()> {
        self.chunk.unread.push(reject);
        self.send_if_full()
    }

    fn send_if_full(&mut self) -> Result<()> {
        let is_full = self.chunk.len() >= self.max_rows
            || self.chunk.weight >= self.chunk.reserved.weight().max(1)
            || self.chunk.copied.as_ref().is_some_and(|(_, batch)| batch.is_full());
        if is_full { self.send() } else { Ok(()) }
    }

    /// After a heavy row it reads nothing ahead.
    fn send(&mut self) -> Result<()> {
        let next = Chunk { file: self.chunk.file.clone(), entry: self.chunk.entry, ..Chunk::default() };
        let mut full = std::mem::replace(&mut self.chunk, next);
        let (in_use, dropped) = oneshot::channel();
        full.in_use = Some(in_use).filter(|_| full.weight > 2 * CHUNK_WEIGHT);
        ensure!(full.len() == 0 || self.to.blocking_send(full).is_ok(), "nobody waits for these rows any more");
        dropped.blocking_recv().ok();
        Ok(())
    }
}

pub struct ChunkReader {
    chunks: mpsc::Receiver<Chunk>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl ChunkReader {
    fn start(max_rows: usize, read: impl FnOnce(&mut Filler) -> Result<()> + Send + 'static) -> Self {
        let (to, chunks) = mpsc::channel(2);
        let thread = tokio::task::spawn_blocking(move || {
            let mut filler = Filler { chunk: Chunk::default(), max_rows, to };
            // What came before an error is still shown.
            read(&mut filler).and(filler.send())
        });
        Self { chunks, thread: Some(thread) }
    }

    pub fn of_row(row: Row) -> Self {
        Self::start(1, |filler| filler.add(1, row, 0))
    }

    /// The rows go to a nameless temporary file first. So their number is known, and the user's database is read as
    /// fast as it can answer, however slow the steps are.
    pub async fn of_select(select: Select, max_rows: usize) -> Result<(Self, i64)> {
        let (sender, mut selected) = mpsc::channel::<Vec<Selected>>(2);
        let spool = tokio::task::spawn_blocking(move || {
            let mut spool = LineSpool::new()?;
            while let Some(rows) = selected.blocking_recv() {
                // PostgreSQL gives a JSON column as it was written, line breaks and all. They can only be spacing.
                rows.iter().try_for_each(|(_, row)| spool.push(row.replace('\n', " ")))?;
            }
            let count = spool.count;
            spool.into_reader().map(|file| (file, count))
        });
        let streamed = select.stream(sender).await;
        let (file, count) = spool.await?.context("cannot keep the select's rows in a temporary file")?;
        streamed?;
        let reader = Self::start(max_rows, |filler| {
            (1..).zip(file.lines()).try_for_each(|(number, line)| {
                let line = line?;
                let size = JsonSize::of(&line);
                if let Err(excess) = size.check_structure() {
                    return filler.reject(Reject::of_row("", number, &excess.to_string(), &excerpt(&line)));
                }
                let row = serde_json::from_str(&line).with_context(|| format!("cannot read row {number}"))?;
                filler.add(number, row, size.weight())
            })
        });
        Ok((reader, count))
    }

    /// In the order of their flows, and within a flow in the manifest's. Rows can be copied to those that are `loading`.
    pub fn of_files(files: &Files, plan: &FlowPlan, loading: &[usize], max_rows: usize) -> Result<Self> {
        let mut entries = BTreeMap::new();
        for source in &files.sources {
            let entry = plan.entry_for(&source.input.name)?;
            let (.., sources) = entries.entry(entry).or_insert_with(|| {
                let reading = FileReading::new(plan, entry, &files.format);
                let copier = Copier::new(plan, &reading).filter(|copier| loading.contains(&copier.outlet));
                (reading, copier, Vec::new())
            });
            sources.push(source.clone());
        }
        Ok(Self::start(max_rows, move |filler| {
            entries.values().try_for_each(|(reading, copier, sources)| {
                sources.iter().try_for_each(|source| read_file(source, reading, copier.as_ref(), filler))
            })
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

pub async fn first_rows(select: Select, max: usize) -> Result<Vec<Row>> {
    let mut reader = ChunkReader::of_select(select.limited(max), max).await?.0;
    let mut rows = Vec::new();
    while let Some(chunk) = reader.next().await? {
        rows.extend(chunk.rows);
    }
    Ok(rows)
}

fn read_file(source: &SourceFile, reading: &FileReading, copier: Option<&Copier>, filler: &mut Filler) -> Result<()> {
    if source.expected == Some(0) && source.input.size()? == 0 {
        return Ok(());
    }
    filler.send()?;
    filler.chunk.file = source.input.name.clone();
    filler.chunk.entry = reading.entry;
    let table = reading.open(&source.input)?;
    // A copy does not wait for the file to be judged, since nothing comes of its rows before the file's end.
    let table = if copier.is_some() { table } else { table.settled()? };
    let is_settled = copier.is_none();
    let copier = copier.filter(|_| !table.is_json());
    for row in table {
        let row = match row {
            Ok(row) => row,
            Err(error) if error.row.is_none() => bail!(error),
            Err(error) => {
                filler.reject(rejects::of_file(&error))?;
                continue;
            }
        };
        if copier.is_some_and(|copier| match reading.keeps(&row) {
            Some(true) => copier.copy(&row, &source.input.name, &mut filler.chunk.copied),
            Some(false) => true,
            None => false,
        }) {
            filler.chunk.copied_rows += 1;
            filler.send_if_full()?;
            continue;
        }
        if filler.chunk.spelling.is_none() || !is_settled {
            filler.chunk.spelling = Some(row.spelling().clone());
        }
        let weight = row.weight();
        filler.add(row.line().cast_signed(), row.into_object(), weight)?;
    }
    Ok(())
}
