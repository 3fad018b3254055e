//! The keys of a select or a source file, on their way into the database.

use std::{
    io::{self, BufRead},
    iter::repeat_with,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc;

use crate::{
    engine::{BATCH, NewRecord},
    files::{self, LineSpool},
    handlers::{Select, Selected},
    model::{FileFormat, check_key, thousands},
};

/// A source file is stored in one transaction, which must stay short.
const MAX_SOURCE_KEYS: i64 = 2_000_000;
/// How many keys one statement writes.
pub const CHUNK: usize = BATCH * 4;

pub const CHUNK_BYTES: usize = 2 << 20;

/// A key, and the row that the select gave with it.
pub type Key = (String, Option<String>);

pub struct JobKeys {
    /// Each line is a [`Key`] as JSON.
    pub spool: LineSpool,
    /// The first few, by which a person can see that the file was read rightly.
    pub first: Vec<String>,
}

impl JobKeys {
    fn new() -> Result<Self> {
        Ok(Self { spool: LineSpool::new()?, first: Vec::new() })
    }

    /// It blocks.
    pub fn of_file(path: &Path, format: &FileFormat) -> Result<Self> {
        let mut keys = Self::new()?;
        for key in files::keys(path, format)? {
            keys.push(key?, None).with_context(|| path.display().to_string())?;
            let max = MAX_SOURCE_KEYS;
            ensure!(keys.spool.count <= max, "{} has over {} keys; split it", path.display(), thousands(max));
        }
        ensure!(keys.spool.count > 0, "{} has no keys; give one on each line", path.display());
        Ok(keys)
    }

    /// With `mask`, card numbers in the rows are cut, since they are stored before they are queued.
    pub async fn of_select(select: Select, mask: bool) -> Result<Self> {
        let (sender, mut chunks) = mpsc::channel::<Vec<Selected>>(2);
        let keep = async {
            let mut keys = Self::new()?;
            while let Some(chunk) = chunks.recv().await {
                for (key, row) in chunk {
                    let mut record = NewRecord::new(None, row);
                    if mask {
                        record.mask();
                    }
                    let key = key.context("the select gave a NULL key; leave such rows out with IS NOT NULL")?;
                    keys.push(key, Some(record.payload))?;
                }
            }
            Ok(keys)
        };
        Ok(tokio::try_join!(select.stream(sender), keep)?.1)
    }

    fn push(&mut self, key: String, row: Option<String>) -> Result<()> {
        check_key(Some(&key)).with_context(|| format!("row number {} is refused", self.spool.count + 1))?;
        if self.first.len() < 3 {
            self.first.push(files::excerpt(&key));
        }
        self.spool.push(serde_json::to_vec(&(key, row))?).context("cannot write the keys to a temporary file")
    }

    pub fn chunks(self) -> Result<impl Iterator<Item = io::Result<Vec<Key>>>> {
        let mut lines = self.spool.into_reader()?.lines();
        let chunks = repeat_with(move || files::next_chunk::<Key>(&mut lines, CHUNK, CHUNK_BYTES));
        Ok(chunks.take_while(|chunk| !chunk.as_ref().is_ok_and(Vec::is_empty)))
    }
}
