//! A CSV or JSON Lines file as a destination. It is written under another name, and so appears whole or not at all.

use std::{io::Write, path::PathBuf, sync::Arc};

use anyhow::Result;
use serde_json::Value;
use tokio::task::spawn_blocking;

use crate::{
    config::{Config, FileTarget},
    files::Spool,
    flows::row::{Item, Row, Sight, loosely},
    model::{Time, inert},
    outside::repository::{Folder, Publish},
};

pub fn fit(target: &FileTarget, row: &Row) -> Row {
    let field = |name: &String| (name.clone(), loosely(row, name).map(|(_, value)| value.clone()).unwrap_or_default());
    if target.fields.is_empty() { row.clone() } else { target.fields.iter().map(field).collect() }
}

pub struct Draft {
    target: FileTarget,
    bytes: Spool,
    /// `None` for JSON Lines.
    columns: Option<Vec<String>>,
}

impl Draft {
    /// `at` is the place of the one row that it is for, if it is not for a whole run.
    pub fn path(target: &FileTarget, sight: Sight, at: Option<usize>) -> Result<PathBuf> {
        // As in a URL, no value can lead out of the folder.
        let item = Item { at: at.unwrap_or(0), fields: Row::new() };
        let path = PathBuf::from(target.name.url(&sight.scope(target.name.expressions(), &item))?);
        let is_its_own = target.name.as_str().contains("record.id");
        Ok(match at.and_then(|at| sight.context.origins.get(at)).filter(|_| !is_its_own) {
            Some(origin) => {
                let end = |path: &PathBuf| path.extension().unwrap_or_default().to_string_lossy().into_owned();
                match end(&path).to_lowercase().as_str() {
                    "pgp" | "gpg" | "asc" => {
                        let inner = path.with_extension("");
                        inner.with_extension(format!("{}.{}.{}", origin.name, end(&inner), end(&path)))
                    }
                    _ => path.with_extension(format!("{}.{}", origin.name, end(&path))),
                }
            }
            None => path,
        })
    }

    pub fn begin(target: &FileTarget, columns: Vec<String>) -> Result<Self> {
        let bytes = if target.encrypt.is_some() { Spool::scrambled() } else { Spool::new() }?;
        let header: Row = columns.iter().map(|name| (name.clone(), name.as_str().into())).collect();
        let mut draft = Self { target: target.clone(), bytes, columns: (!target.is_json).then_some(columns) };
        if !target.is_json && !header.is_empty() {
            draft.write(&[header.into()])?;
        }
        Ok(draft)
    }

    pub fn write(&mut self, rows: &[Value]) -> Result<()> {
        let bytes = match &self.columns {
            None => rows.iter().map(|row| format!("{row}\n")).collect::<String>().into_bytes(),
            Some(columns) => {
                let mut csv = csv::Writer::from_writer(Vec::new());
                rows.iter().try_for_each(|row| csv.write_record(columns.iter().map(|name| cell(&row[name]))))?;
                csv.into_inner()?
            }
        };
        Ok(self.bytes.write_all(&bytes)?)
    }

    /// `writer` tells its hidden name from another's, and is the same when it starts again after a crash.
    pub async fn stage(self, config: &Arc<Config>, path: PathBuf, writer: &str, now: Time) -> Result<Staged> {
        let (Self { target, bytes, .. }, config, writer) = (self, config.clone(), writer.to_owned());
        let stage = move || {
            let is_armoured = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("asc"));
            let bytes = match &target.encrypt {
                Some(encrypt) => config.encryption(encrypt)?.seal(bytes.rewound(), is_armoured, now)?,
                None => bytes.rewound(),
            };
            Folder::root(&config, target.repository.as_ref()).stage(&path, &writer, bytes).map(Staged)
        };
        spawn_blocking(stage).await?
    }
}

/// A file that only has to be made to appear, which is quick.
pub struct Staged(Publish);

impl Staged {
    pub async fn publish(self) -> Result<()> {
        spawn_blocking(self.0).await?
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => inert(text),
        other => inert(&other.to_string()),
    }
}
