//! A CSV or JSON Lines file as a destination. It is written under another name, and so appears whole or not at all.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempPath;
use tokio::{fs, io::AsyncWriteExt};

use crate::{
    config::{Config, FileTarget},
    flows::row::{Item, Row, Sight, loosely},
    model::inert,
};

pub fn fit(target: &FileTarget, row: &Row) -> Row {
    let field = |name: &String| (name.clone(), loosely(row, name).map(|(_, value)| value.clone()).unwrap_or_default());
    if target.fields.is_empty() { row.clone() } else { target.fields.iter().map(field).collect() }
}

pub struct Draft {
    path: PathBuf,
    hidden: TempPath,
    file: fs::File,
    /// `None` for JSON Lines.
    columns: Option<Vec<String>>,
}

impl Draft {
    /// `at` is the place of the one row that it is for, if it is not for a whole run.
    pub fn path(config: &Config, target: &FileTarget, sight: Sight, at: Option<usize>) -> Result<PathBuf> {
        // As in a URL, no value can lead out of the folder.
        let item = Item { at: at.unwrap_or(0), fields: Row::new() };
        let path = config.path(target.name.url(&sight.scope(target.name.expressions(), &item))?.as_ref());
        let is_its_own = target.name.as_str().contains("record.id");
        Ok(match at.and_then(|at| sight.context.origins.get(at)).filter(|_| !is_its_own) {
            Some(origin) => {
                path.with_extension(format!("{}.{}", origin.name, path.extension().unwrap_or_default().display()))
            }
            None => path,
        })
    }

    /// `writer` tells its hidden name from another's, and is the same when it starts again after a crash.
    pub async fn begin(path: PathBuf, writer: &str, target: &FileTarget, columns: Vec<String>) -> Result<Self> {
        let hidden = path.with_file_name(format!(".{}.{writer}.part", path.file_name().unwrap_or_default().display()));
        let create = async {
            fs::create_dir_all(path.parent().unwrap_or(&path)).await?;
            fs::remove_file(&hidden).await.ok();
            anyhow::Ok((fs::File::create_new(&hidden).await?, TempPath::try_from_path(hidden)?))
        };
        let (file, hidden) = create.await.with_context(|| format!("cannot write {}", path.display()))?;
        let header: Row = columns.iter().map(|name| (name.clone(), name.as_str().into())).collect();
        let mut draft = Self { path, hidden, file, columns: (!target.is_json).then_some(columns) };
        if !target.is_json && !header.is_empty() {
            draft.write(&[header.into()]).await?;
        }
        Ok(draft)
    }

    pub async fn write(&mut self, rows: &[Value]) -> Result<()> {
        let bytes = match &self.columns {
            None => rows.iter().map(|row| format!("{row}\n")).collect::<String>().into_bytes(),
            Some(columns) => {
                let mut csv = csv::Writer::from_writer(Vec::new());
                rows.iter().try_for_each(|row| csv.write_record(columns.iter().map(|name| cell(&row[name]))))?;
                csv.into_inner()?
            }
        };
        self.file.write_all(&bytes).await.with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// Leaves only [`Draft::publish`] to do, which is quick.
    pub async fn sync(&mut self) -> Result<()> {
        let sync = async { self.file.flush().await.and(self.file.sync_all().await) };
        sync.await.with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub async fn publish(self) -> Result<()> {
        let Self { path, hidden, .. } = self;
        let rename = async {
            hidden.persist(&path)?;
            fs::File::open(path.parent().unwrap_or(&path)).await?.sync_all().await
        };
        rename.await.with_context(|| format!("cannot write {}", path.display()))
    }
}

/// A negative number is no formula, be it text.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Number(number) => number.to_string(),
        Value::String(text) if text.parse::<serde_json::Number>().is_ok() => text.clone(),
        Value::String(text) => inert(text),
        other => inert(&other.to_string()),
    }
}
