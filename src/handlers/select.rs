//! Running a job's or a flow's select.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::{
    engine::{BATCH, Failure},
    model::{key_text, sql_text},
    sandbox::Stub,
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
    /// In a scenario.
    stub: Option<SelectStub>,
}

struct SelectStub {
    stub: Stub,
    /// As it is written.
    text: String,
    key: Option<Vec<String>>,
    limit: usize,
}

impl Select {
    /// A job's rows have a `key`, and a flow's have none. A parameter that is not given is NULL.
    pub async fn new(
        db: &Db,
        text: &str,
        key: Option<&[String]>,
        names: &[String],
        parameters: &Map<String, Value>,
        stub: Option<Stub>,
    ) -> Result<Self> {
        let refused = |error| Failure::of_user_db("the select is refused", &error);
        let text = sql_text::trimmed(text);
        let values = names.iter().map(|name| parameters.get(name).cloned().unwrap_or_default()).collect();
        let stub = stub.map(|stub| SelectStub { stub, text: text.into(), key: key.map(Into::into), limit: usize::MAX });
        if let Some(answered) = stub.as_ref().filter(|own| !own.stub.has_scratch) {
            let described = Described::of_columns(answered.stub.columns());
            return Ok(Self { db: db.clone(), text: text.into(), described, values, stub });
        }
        let described = db.describe(text, Parameters::Own(names.len())).await.map_err(refused)?;
        let key = key.map_or(Ok("CAST(NULL AS TEXT)".into()), |wanted| self::key(&described.columns, wanted))?;
        let row = db.driver().row_as_json(&described.columns);
        let text = format!("SELECT {key}, {row} FROM (\n{text}\n) AS selected");
        let select = Self { db: db.at_its_own_level(), text, described, values, stub };
        // Only running it shows whether it may be run.
        let none = async {
            let mut tx = db.read().await?;
            let none = tx.bind(&format!("{} LIMIT 0", select.text), &select.described, &select.values).await?;
            tx.execute(none).await
        };
        none.await.map_err(refused)?;
        Ok(select)
    }

    /// None are known of one that a scenario answers without rows.
    pub fn columns(&self) -> &[String] {
        &self.described.columns
    }

    pub fn limited(self, rows: usize) -> Self {
        let stub = self.stub.map(|stub| SelectStub { limit: rows, ..stub });
        Self { text: format!("{} LIMIT {rows}", self.text), stub, ..self }
    }

    pub async fn stream(self, to: Sender<Vec<Selected>>) -> Result<()> {
        if let Some(stub) = &self.stub
            && let Some(rows) = stub.rows(&self.values, self.columns())?
        {
            to.send(rows).await.ok();
            return Ok(());
        }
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

impl SelectStub {
    /// `None` if the select is to be run.
    fn rows(&self, values: &[Value], columns: &[String]) -> Result<Option<Vec<Selected>>> {
        let Some(reply) = self.stub.call(statements(std::slice::from_ref(&self.text), values.into())) else {
            return Ok(None);
        };
        let selected = |mut row: Value| {
            // A scenario leaves out what is NULL.
            columns.iter().for_each(|column| row[column] = row[column].take());
            let parts = self.key.as_ref().map(|wanted| key_columns(columns, wanted)).transpose()?;
            let key = parts.and_then(|parts| {
                let escaped = |text: String| text.replace('\\', r"\\").replace('|', r"\|");
                let texts = parts.iter().map(|part| key_text(&row[part]));
                let texts = texts.map(|text| if parts.len() > 1 { text.map(escaped) } else { text });
                Some(texts.collect::<Option<Vec<_>>>()?.join("|"))
            });
            Ok((key, row.to_string()))
        };
        reply
            .into_rows()
            .map_err(Failure::from)?
            .into_iter()
            .take(self.limit)
            .map(selected)
            .collect::<Result<_>>()
            .map(Some)
    }
}

/// Statements and their values, as operators and scenarios are shown them.
pub fn statements(statements: &[String], values: Vec<Value>) -> Value {
    let values = Map::from_iter(values.into_iter().zip(1..).map(|(value, at)| (format!("${at}"), value)));
    json!({ "statements": statements, "values": values })
}

fn key_columns<'a>(columns: &'a [String], wanted: &[String]) -> Result<Vec<&'a String>> {
    let named = |wanted: &str| columns.iter().find(|name| name.eq_ignore_ascii_case(wanted));
    if wanted.is_empty() {
        let key = named("key").or(columns.first().filter(|_| columns.len() == 1));
        return Ok(vec![key.context("the select needs a column named key, as in SELECT id AS key FROM …")?]);
    }
    let missing = |wanted| format!("the select has no column {wanted} for the key; it has {}", columns.join(", "));
    wanted.iter().map(|wanted| named(wanted).with_context(|| missing(wanted))).collect()
}

/// The parts of a key are joined by `|`, and a `|` or `\` within one has a `\` before it.
fn key(columns: &[String], wanted: &[String]) -> Result<String> {
    let text = |name: &String| format!("CAST(selected.{} AS TEXT)", quoted(name));
    let escaped = |name| format!(r"replace(replace({}, '\', '\\'), '|', '\|')", text(name));
    Ok(match key_columns(columns, wanted)?[..] {
        [only] => text(only),
        ref several => Vec::from_iter(several.iter().copied().map(escaped)).join(" || '|' || "),
    })
}
