//! Keys on their way into the database, kept in a nameless temporary file.
//!
//! So memory stays flat, and a user's database is read as fast as it can answer, not as slowly as we write.

use std::{
    fs::File,
    io::{BufRead, BufReader, Seek, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc;

use crate::{
    engine::{BATCH, NewRecord},
    files,
    handlers::{Select, Selected},
    model::{FileFormat, check_key, thousands},
};

/// A source file is stored in one transaction, which must stay short.
const MOST_SOURCE_KEYS: i64 = 2_000_000;
/// How many keys one statement writes.
pub const CHUNK: usize = BATCH * 4;

pub const CHUNK_BYTES: usize = 2 << 20;

/// A key, and the row that the select gave with it.
pub type Key = (String, Option<String>);

pub struct Spool {
    /// A JSON array on each line.
    file: File,
    pending: Vec<Key>,
    pending_bytes: usize,
    pub count: i64,
    /// The first few, by which a person can see that the file was read rightly.
    pub first: Vec<String>,
}

impl Spool {
    fn new() -> Result<Self> {
        let file = tempfile::tempfile().context("cannot make a temporary file for the keys; check TMPDIR")?;
        Ok(Self { file, pending: Vec::new(), pending_bytes: 0, count: 0, first: Vec::new() })
    }

    /// It blocks.
    pub fn of_file(path: &Path, format: &FileFormat) -> Result<Self> {
        let mut spool = Self::new()?;
        for key in files::keys(path, format)? {
            spool.push(key?, None).with_context(|| path.display().to_string())?;
            let most = MOST_SOURCE_KEYS;
            ensure!(spool.count <= most, "{} has over {} keys; split it", path.display(), thousands(most));
        }
        ensure!(spool.count > 0, "{} has no keys; give one on each line", path.display());
        Ok(spool)
    }

    /// With `mask`, card numbers in the rows are cut, since they are stored before they are queued.
    pub async fn of_select(select: Select, mask: bool) -> Result<Self> {
        let (sender, mut chunks) = mpsc::channel::<Vec<Selected>>(2);
        let keep = async {
            let mut spool = Self::new()?;
            while let Some(chunk) = chunks.recv().await {
                for (key, row) in chunk {
                    let mut record = NewRecord::new(None, row);
                    if mask {
                        record.mask();
                    }
                    spool.push(
                        key.context("the select gave a NULL key; leave such rows out with IS NOT NULL")?,
                        Some(record.payload),
                    )?;
                }
            }
            Ok(spool)
        };
        Ok(tokio::try_join!(select.stream(sender), keep)?.1)
    }

    fn push(&mut self, key: String, row: Option<String>) -> Result<()> {
        self.count += 1;
        check_key(Some(&key)).with_context(|| format!("row number {} is refused", self.count))?;
        let bytes = row.as_ref().map_or(0, String::len);
        self.first.extend((self.count <= 3).then(|| files::excerpt(&key)));
        self.pending.push((key, row));
        self.pending_bytes += bytes;
        if self.pending.len() == CHUNK || self.pending_bytes > CHUNK_BYTES {
            self.pending_bytes = 0;
            let line = serde_json::to_string(&std::mem::take(&mut self.pending))? + "\n";
            self.file.write_all(line.as_bytes()).context("cannot write the keys to a temporary file")?;
        }
        Ok(())
    }

    pub fn chunks(mut self) -> Result<impl Iterator<Item = Result<Vec<Key>>>> {
        self.file.rewind()?;
        let written = BufReader::new(self.file).lines().map(|line| Ok(serde_json::from_str(&line?)?));
        Ok(written.chain([Ok(self.pending)]))
    }
}
