//! Running a job's or a flow's select.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde_json::{Map, Value};
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::{
    engine::{BATCH, Failure},
    model::sql_text,
    store::{Db, Described, Parameters, quoted},
};

const SELECT_LIMIT: Duration = Duration::from_secs(3600);

/// Few, since nothing is known of their size before they are read.
const ROWS_AT_ONCE: usize = 4;
const ROWS_AHEAD: usize = 32;
const CHUNK_BYTES: usize = 1 << 20;

/// A row's key, and the row as JSON.
pub type Selected = (Option<String>, String);

/// A select that its database has accepted. Its errors are never a `StoreError`.
pub struct Select {
    db: Db,
    text: String,
    described: Described,
    values: Vec<Value>,
}

impl Select {
    /// A job's rows have a `key`, and a flow's have none. A parameter that is not given is NULL.
    pub async fn new(
        db: &Db,
        text: &str,
        key: Option<&[String]>,
        names: &[String],
        parameters: &Map<String, Value>,
    ) -> Result<Self> {
        let refused = |error| Failure::of_user_db("the select is refused", &error);
        let text = sql_text::trimmed(text);
        let described = db.describe(text, Parameters::Own(names.len())).await.map_err(refused)?;
        let key = key.map_or(Ok("CAST(NULL AS TEXT)".into()), |wanted| self::key(&described.columns, wanted))?;
        let row = db.driver().row_as_json(&described.columns);
        let values = names.iter().map(|name| parameters.get(name).cloned().unwrap_or_default()).collect();
        let select = Self {
            db: db.at_its_own_level(),
            text: format!("SELECT {key}, {row} FROM (\n{text}\n) AS selected"),
            described,
            values,
        };
        // Only running it shows whether it may be run.
        let none = async {
            let mut tx = db.read().await?;
            let none = tx.bind(&format!("{} LIMIT 0", select.text), &select.described, &select.values).await?;
            tx.execute(none).await
        };
        none.await.map_err(refused)?;
        Ok(select)
    }

    pub fn columns(&self) -> &[String] {
        &self.described.columns
    }

    pub fn limited(self, rows: usize) -> Self {
        Self { text: format!("{} LIMIT {rows}", self.text), ..self }
    }

    pub async fn stream(self, to: Sender<Vec<Selected>>) -> Result<()> {
        let (sender, few) = channel(1);
        let stream = async {
            let mut tx = self.db.read_ahead(ROWS_AHEAD).await?;
            tx.limit_statements(SELECT_LIMIT).await?;
            let select = tx.bind(&self.text, &self.described, &self.values).await?;
            tx.stream(select, ROWS_AT_ONCE, sender).await
        };
        tokio::join!(stream, gather(few, to)).0.map_err(|error| Failure::of_user_db("the select failed", &error).into())
    }
}

/// Makes chunks that are bounded in rows and in bytes.
async fn gather(mut few: Receiver<Vec<Selected>>, to: Sender<Vec<Selected>>) {
    let mut chunk = Vec::new();
    let mut bytes = 0;
    while let Some(rows) = few.recv().await {
        bytes += rows.iter().map(|(_, row)| row.len()).sum::<usize>();
        chunk.extend(rows);
        if chunk.len() >= BATCH || bytes >= CHUNK_BYTES {
            bytes = 0;
            if to.send(std::mem::take(&mut chunk)).await.is_err() {
                return;
            }
        }
    }
    to.send(chunk).await.ok();
}

/// The parts of a key are joined by `|`, and a `|` or `\` within one has a `\` before it.
fn key(columns: &[String], wanted: &[String]) -> Result<String> {
    let named = |wanted: &str| columns.iter().find(|name| name.eq_ignore_ascii_case(wanted));
    let text = |name: &str| format!("CAST(selected.{} AS TEXT)", quoted(name));
    let part = |wanted: &String| match named(wanted) {
        Some(name) => Ok(text(name)),
        None => bail!("the select has no column {wanted} for the key; it has {}", columns.join(", ")),
    };
    match wanted {
        [] => {
            let key = named("key").or(columns.first().filter(|_| columns.len() == 1));
            key.map(|name| text(name))
                .ok_or_else(|| anyhow!("the select needs a column named key, as in SELECT id AS key FROM …"))
        }
        [only] => part(only),
        several => {
            let escaped = |wanted| Ok(format!(r"replace(replace({}, '\', '\\'), '|', '\|')", part(wanted)?));
            Ok(several.iter().map(escaped).collect::<Result<Vec<_>>>()?.join(" || '|' || "))
        }
    }
}
