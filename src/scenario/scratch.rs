//! A scenario's own SQL, in its scratch databases.

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::{play::Player, workspace};
use crate::{handlers::Select, model::sql_text, outside::Database};

impl Player<'_> {
    /// Without a name, it is the only one, or else batchq's own.
    async fn scratch(&self, name: Option<&str>) -> Result<Database> {
        let only = if let [(only, ..)] = &self.scenario.scratch[..] { Some(only.as_str()) } else { None };
        let group = name.or(only).and_then(|name| workspace::group(&self.service.config, name));
        let advice = "name the access group of one that the scenario's `scratch` lists";
        ensure!(self.sandbox.has_scratch(group), "this needs a scratch database; {advice}");
        self.service.groups.database(group).await
    }

    /// A dump begins and ends its own transaction.
    pub(super) async fn run_sql(&self, group: Option<&str>, text: &str) -> Result<()> {
        let db = self.scratch(group).await?.db;
        if sql_text::ends_transaction(text) {
            return Ok(db.load(self.args.timeout).await?.script(text).await?);
        }
        let mut tx = db.at_its_own_level().write().await?;
        tx.script(text).await?;
        Ok(tx.commit().await?)
    }

    pub(super) async fn select(&self, group: Option<&str>, text: &str) -> Result<Value> {
        let select = Select::new(&self.scratch(group).await?.db, text, None, &[], &Map::new(), None).await?;
        let (sender, mut chunks) = tokio::sync::mpsc::channel::<Vec<_>>(1);
        let gather = async {
            let mut rows = Vec::new();
            while let Some(chunk) = chunks.recv().await {
                rows.extend(chunk.into_iter().map(|(_, row): (_, String)| serde_json::from_str::<Value>(&row)));
            }
            rows.into_iter().collect::<Result<Vec<_>, _>>()
        };
        let (streamed, rows) = tokio::join!(select.stream(sender), gather);
        streamed?;
        Ok(json!({ "rows": rows.context("a row cannot be read")? }))
    }
}
