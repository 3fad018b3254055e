//! A CSV or JSON Lines file as a destination. It is written under another name, and so appears whole or not at all.

use std::{
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::file_name::{self, ReservedName};
use crate::{
    config::{Config, FileTarget, IfExists},
    engine::Failure,
    files::Spool,
    flows::row::{FlowRow, Row, Sight, loosely, no_field, rejected},
    model::{RowName, RowSource, StubName, Time, inert},
    outside::repository::{Folder, Publish},
    sandbox::Stub,
};

pub fn fit(target: &FileTarget, row: &Row) -> Result<Row, Failure> {
    let field = |name: &String| match loosely(row, name) {
        Some((_, value)) => Ok((name.clone(), value.clone())),
        None => Err(rejected(format!(
            "{}, which the file's `fields` names; if it may be absent, add the step set = {{ {name} = \"{name} ?? null\" }}",
            no_field(row, name)
        ))),
    };
    if target.fields.is_empty() { Ok(row.clone()) } else { target.fields.iter().map(field).collect() }
}

pub struct Draft {
    config: Arc<Config>,
    target: FileTarget,
    stub: Option<Stub>,
    wanted: PathBuf,
    bytes: Spool,
    /// Only a CSV file goes by them.
    columns: Vec<String>,
}

impl Draft {
    /// `at` is the place of the one row that it is for, if it is not for a whole run.
    pub fn path(target: &FileTarget, sight: Sight, at: Option<usize>) -> Result<PathBuf> {
        // As in a URL, no value can lead out of the folder.
        let item = FlowRow::new(at.unwrap_or(0), Row::new());
        let path = PathBuf::from(target.name.url(&sight.scope(target.name.expressions(), &item))?);
        let Some(origin) = at.and_then(|at| sight.context.origins.get(at)) else { return Ok(path) };
        // In a flow that a run calls, `record.id` is only the row's number.
        let is_runs = matches!(RowName::of(&origin.name).source, RowSource::Run { .. });
        let is_its_own = target.name.as_str().contains("record.id") && !is_runs;
        Ok(if is_its_own { path } else { file_name::marked(&path, &format!(".{}", origin.name)) })
    }

    /// Fails if a file of this name is in the way.
    pub async fn require_room(config: &Config, target: &FileTarget, path: PathBuf) -> Result<()> {
        let root = Folder::root(config, target.repository.as_ref());
        let if_exists = target.if_exists;
        spawn_blocking(move || file_name::choose(&root, &path, if_exists, None).map(drop)).await?
    }

    pub fn begin(
        config: &Arc<Config>,
        target: &FileTarget,
        stub: &StubName,
        wanted: PathBuf,
        columns: Vec<String>,
    ) -> Result<Self> {
        let header: Row = columns.iter().map(|name| (name.clone(), name.as_str().into())).collect();
        let mut draft = Self {
            config: config.clone(),
            target: target.clone(),
            stub: Stub::new(stub),
            wanted,
            bytes: Spool::new()?,
            columns,
        };
        if !target.is_json && !header.is_empty() {
            draft.write(&[header.into()])?;
        }
        Ok(draft)
    }

    pub fn write(&mut self, rows: &[Value]) -> Result<()> {
        let bytes = if self.target.is_json {
            rows.iter().map(|row| format!("{row}\n")).collect::<String>().into_bytes()
        } else {
            let mut csv = csv::Writer::from_writer(Vec::new());
            rows.iter().try_for_each(|row| csv.write_record(self.columns.iter().map(|name| cell(&row[name]))))?;
            csv.into_inner()?
        };
        Ok(self.bytes.write_all(&bytes)?)
    }

    /// `writer` tells its hidden name from another's, and is the same when it starts again after a crash.
    /// `earlier` is what an earlier attempt reserved.
    pub async fn stage(self, writer: String, earlier: Option<ReservedName>, now: Time) -> Result<Staged> {
        let Self { config, target, stub, wanted, bytes, .. } = self;
        let stage = move || {
            let is_armoured = wanted.extension().is_some_and(|end| end.eq_ignore_ascii_case("asc"));
            let bytes = match &target.encrypt {
                // A test has no keys, and shows the plain text.
                Some(encrypt) if stub.is_none() => {
                    config.encryption(encrypt)?.seal(bytes.rewound(), is_armoured, now)?
                }
                _ => bytes.rewound(),
            };
            let root = Folder::root(&config, target.repository.as_ref());
            let path = file_name::choose(&root, &wanted, target.if_exists, earlier.as_ref())?;
            let mut reservation = None;
            if target.if_exists != IfExists::Replace {
                let mut contents = earlier.map(|earlier| earlier.contents).unwrap_or_default();
                contents.push(file_name::content(bytes.rewound())?);
                contents.dedup();
                reservation = Some(ReservedName { path: path.clone(), contents });
            }
            let text = stub.as_ref().map(|_| io::read_to_string(bytes.rewound())).transpose()?;
            let mut publish = root.stage(&path, &writer, bytes)?;
            if let Some(stub) = stub {
                let FileTarget { repository, encrypt, .. } = target;
                let call =
                    json!({ "path": path, "repository": repository, "is_encrypted": encrypt.is_some(), "text": text });
                publish = Box::new(move || {
                    stub.call(call).unwrap_or_default().into_result().map_err(Failure::from)?;
                    publish()
                });
            }
            Ok(Staged { publish, root, path, reservation })
        };
        spawn_blocking(stage).await?
    }
}

/// A file that only has to be made to appear, which is quick.
pub struct Staged {
    publish: Publish,
    root: Folder,
    path: PathBuf,
    /// To be stored first. `None` where any file may be replaced.
    pub reservation: Option<ReservedName>,
}

impl Staged {
    /// A server may not let it be deleted, and then keeps it under its hidden name.
    pub async fn discard(self, writer: String) {
        let Self { root, path, .. } = self;
        spawn_blocking(move || root.unstage(&path, &writer)).await.ok();
    }

    pub async fn publish(self) -> Result<()> {
        let Self { publish, root, reservation, .. } = self;
        let publish = move || {
            if let Some(own) = &reservation {
                let error = format!("{} has appeared while this one was written", root.join(&own.path));
                ensure!(file_name::is_free(&root, &own.path, Some(own))?, Failure::new("file-exists", error).excused());
            }
            publish()
        };
        spawn_blocking(publish).await?
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => inert(text),
        other => inert(&other.to_string()),
    }
}
