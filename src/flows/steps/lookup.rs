//! The `lookup` step: a row gets the columns of a query's first row.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{
    config::{LookupStep, ValueType},
    engine::Failure,
    files::{ColumnType, Written, fold},
    flows::{
        library::Library,
        row::{Fate, Item, Sight, bad_value, rejected, without_match},
    },
    outside::Database,
    rules::as_number,
    store::{self, Described, Dialect, Parameters, Tx},
};

const LONGEST: Duration = Duration::from_secs(300);

pub struct Lookup {
    config: LookupStep,
    database: Database,
    described: Described,
    /// The fields that are parameters as they were written, and are loaded as numbers or dates.
    untyped: Vec<(String, ColumnType)>,
}

impl Lookup {
    pub async fn new(library: &Library, group: Option<&str>, config: LookupStep) -> Result<Self> {
        let database = library.database(config.access_group.as_deref().or(group)).await?;
        let described = database.db.describe(&config.select, Parameters::Own(config.params.len())).await;
        let described = described.map_err(|error| database.failure("the lookup is refused", &error))?;
        ensure!(!described.columns.is_empty(), "the lookup gives no columns; to change rows, use a call");
        Ok(Self { config, database, described, untyped: Vec::new() })
    }

    /// `types` are its flow's, and `loaded_as` tells what a table makes of a field.
    pub fn learn_types(
        &mut self,
        types: &BTreeMap<String, ValueType>,
        loaded_as: impl Fn(&str) -> Option<ColumnType>,
    ) -> Result<()> {
        let select = self.config.select.to_lowercase();
        let compares_text = self.database.db.dialect() == Dialect::Sqlite
            && !["julianday", "unixepoch", "datetime", "strftime"].iter().any(|function| select.contains(function));
        for param in &self.config.params {
            let declared = param.as_name().and_then(|name| types.iter().find(|(own, _)| fold(own) == fold(name)));
            ensure!(
                !compares_text || !(param.gives_date() || matches!(declared, Some((_, ValueType::Timestamp)))),
                "SQLite would compare the parameter `{param}` as text such as 2026-03-24T13:05:00+01:00; write it as \
                 its column has it, as by d(x).format('%F %T') or d(x).format('%F')"
            );
            let name = param.as_name().filter(|_| declared.is_none());
            self.untyped.extend(name.and_then(|name| Some((name.clone(), loaded_as(name)?))));
        }
        Ok(())
    }

    fn parameters(&self, sight: Sight, item: &Item) -> Result<Vec<Value>, Failure> {
        for (name, kind) in &self.untyped {
            let Some(value @ Value::String(text)) = item.fields.get(name) else { continue };
            let written = Written { text, spelling: sight.spelling(item, value) };
            let is_read_otherwise = match kind {
                ColumnType::Date => written.iso().is_ok_and(|iso| iso != text.trim()),
                _ => as_number(written).is_ok_and(|number| text.trim().parse().ok() != Some(number)),
            };
            if is_read_otherwise {
                let why = format!(
                    "is still text, which a lookup would misread; give it a type in `types`, or write string({name}) if the text is meant"
                );
                return Err(bad_value(name, value, why));
            }
        }
        self.config.params.iter().map(|param| Ok(sight.value(param, item)?)).collect()
    }

    pub fn columns(&self) -> &[String] {
        &self.described.columns
    }

    /// In another database, where on SQLite even a select waits for a writer.
    pub fn is_elsewhere(&self) -> bool {
        !self.database.is_own
    }

    /// Rows with the same parameters share one query.
    pub async fn run(&self, sight: Sight<'_>, items: &[&Item], limit: Duration) -> Result<Vec<Fate>> {
        let (mut fates, mut known, mut tx) = (Vec::new(), HashMap::<String, Fate>::new(), None);
        for item in items {
            let values = match self.parameters(sight, item) {
                Ok(values) => values,
                Err(failure) => {
                    fates.push(Err(failure));
                    continue;
                }
            };
            let asked = serde_json::to_string(&values)?;
            let fate = match known.get(&asked) {
                Some(fate) => fate.clone(),
                None => match self.find(&mut tx, &values, limit.min(LONGEST)).await {
                    Ok(Some(Value::Object(found))) => Ok(Some(found.into_iter().collect())),
                    Ok(_) => without_match(self.config.if_none, "the lookup found no row"),
                    Err(error) if error.is_the_values() => Err(rejected(format!("the lookup failed: {error}"))),
                    Err(error) => return Err(self.database.failure("the lookup failed", &error).into()),
                },
            };
            fates.push(known.entry(asked).or_insert(fate).clone());
        }
        Ok(fates)
    }

    /// A transaction that has failed is not put back.
    async fn find(&self, kept: &mut Option<Tx>, values: &[Value], limit: Duration) -> store::Result<Option<Value>> {
        let mut tx = match kept.take() {
            Some(tx) => tx,
            None => {
                let mut tx = self.database.db.read().await?;
                tx.limit_statements(limit).await?;
                tx.expect_repeats();
                tx
            }
        };
        let select = tx.bind(&self.config.select, &self.described, values).await?;
        let found = tx.run_theirs(select).await?.first;
        *kept = Some(tx);
        Ok(found)
    }
}
