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
    engine::{BATCH, MOST_KEY_BYTES},
    files,
    handlers::Select,
    model::{FileFormat, thousands},
    outside::AccessGroups,
};

/// A source file is stored in one transaction, which must stay short.
const MOST_SOURCE_KEYS: i64 = 2_000_000;
/// How many keys one statement writes.
pub const CHUNK: usize = BATCH * 4;

pub struct Spool {
    /// A JSON array on each line.
    file: File,
    pending: Vec<String>,
    pub count: i64,
}

impl Spool {
    fn new() -> Result<Self> {
        let file = tempfile::tempfile().context("cannot make a temporary file for the keys; check TMPDIR")?;
        Ok(Self { file, pending: Vec::new(), count: 0 })
    }

    /// It blocks.
    pub fn of_file(path: &Path, format: &FileFormat) -> Result<Self> {
        let mut spool = Self::new()?;
        for key in files::keys(path, format)? {
            spool.push(key?).with_context(|| path.display().to_string())?;
            let most = MOST_SOURCE_KEYS;
            ensure!(spool.count <= most, "{} has over {} keys; split it", path.display(), thousands(most));
        }
        ensure!(spool.count > 0, "{} has no keys; give one on each line", path.display());
        Ok(spool)
    }

    pub async fn of_select(groups: &AccessGroups, group: Option<&str>, select: &str) -> Result<Self> {
        let select = Select::new(&groups.database(group).await?.db, select).await?;
        let (sender, mut chunks) = mpsc::channel::<Vec<Option<String>>>(2);
        let keep = async {
            let mut spool = Self::new()?;
            while let Some(chunk) = chunks.recv().await {
                for key in chunk {
                    spool.push(key.context("the select gave a NULL key; leave such rows out with IS NOT NULL")?)?;
                }
            }
            Ok(spool)
        };
        Ok(tokio::try_join!(select.stream(sender), keep)?.1)
    }

    fn push(&mut self, key: String) -> Result<()> {
        self.count += 1;
        ensure!(key.len() <= MOST_KEY_BYTES, "key number {} is over {MOST_KEY_BYTES} bytes long", self.count);
        self.pending.push(key);
        if self.pending.len() == CHUNK {
            let line = serde_json::to_string(&std::mem::take(&mut self.pending))? + "\n";
            self.file.write_all(line.as_bytes()).context("cannot write the keys to a temporary file")?;
        }
        Ok(())
    }

    pub fn chunks(mut self) -> Result<impl Iterator<Item = Result<Vec<String>>>> {
        self.file.rewind()?;
        let written = BufReader::new(self.file).lines().map(|line| Ok(serde_json::from_str(&line?)?));
        Ok(written.chain([Ok(self.pending)]))
    }
}
