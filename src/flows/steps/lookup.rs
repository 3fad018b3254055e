//! The `lookup` step: a row gets the columns of a query's first row.

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{
    config::LookupStep,
    engine::Failure,
    flows::{
        library::Library,
        row::{Fate, FlowRow, Sight, rejected, without_match},
    },
    handlers::statements,
    model::StubName,
    outside::Database,
    sandbox::{Reply, Stub},
    store::{self, Described, DriverSpec, Parameters, Tx},
};

const LONGEST: Duration = Duration::from_secs(300);

pub struct Lookup {
    pub config: LookupStep,
    pub database: Database,
    pub described: Described,
    /// In a scenario.
    stub: Option<Stub>,
}

impl Lookup {
    pub async fn new(library: &Library, group: Option<&str>, config: LookupStep, name: &StubName) -> Result<Self> {
        let group = config.access_group.as_deref().or(group);
        let database = library.database(group).await?;
        let stub = Stub::new(name).map(|stub| stub.in_group(group));
        if let Some(answered) = stub.as_ref().filter(|stub| !stub.has_scratch) {
            let described = Described::of_columns(answered.columns());
            return Ok(Self { config, database, described, stub });
        }
        let described = database.db.describe(&config.select, Parameters::Own(config.params.len())).await;
        let described = described.map_err(|error| database.failure("the lookup is refused", &error))?;
        ensure!(!described.columns.is_empty(), "the lookup gives no columns; to change rows, use a call");
        Ok(Self { config, database, described, stub })
    }

    /// For a database that has no type for times. `is_time` tells whether a field is one.
    pub fn check_times(&self, is_time: impl Fn(&str) -> bool) -> Result<()> {
        let DriverSpec { name: database, time_functions: Some(functions), .. } = self.database.db.spec() else {
            return Ok(());
        };
        let select = self.config.select.to_lowercase();
        // Without a scratch database, a scenario does not know the kind of the real one.
        let is_run = self.stub.as_ref().is_none_or(|stub| stub.has_scratch);
        let compares_text = is_run && !functions.iter().any(|function| select.contains(function));
        for param in self.config.params.iter().filter(|_| compares_text) {
            ensure!(
                !param.gives_date() && !param.as_name().is_some_and(|name| is_time(name)),
                "{database} would compare the parameter `{param}` as text such as 2026-03-24T13:05:00+01:00; write it as \
                 its column has it, as by d(x).format('%F %T') or d(x).format('%F')"
            );
        }
        Ok(())
    }

    /// Rows with the same parameters share one query.
    pub async fn run(&self, sight: Sight<'_>, items: &[&FlowRow], limit: Duration) -> Result<Vec<Fate>> {
        let mut fates = Vec::new();
        let mut known = HashMap::<String, Fate>::new();
        let mut tx = None;
        for item in items {
            let values: Vec<_> = match self.config.params.iter().map(|param| sight.value(param, item)).collect() {
                Ok(values) => values,
                Err(error) => {
                    fates.push(Err(error.into()));
                    continue;
                }
            };
            let asked = serde_json::to_string(&values)?;
            let fate = match known.get(&asked) {
                Some(fate) => fate.clone(),
                None if let Some(reply) = self.ask_stub(item, &values) => self.answered(reply)?,
                None => match self.find(&mut tx, &values, limit.min(LONGEST)).await {
                    Ok(Some(Value::Object(found))) => Ok(Some(found.into_iter().collect())),
                    Ok(_) => without_match(self.config.if_none, "the lookup found no row"),
                    Err(error) if error.is_the_values() => Err(rejected(format!("the lookup failed: {error}"))),
                    Err(error) => return Err(self.database.failure("the lookup failed", &error).into()),
                },
            };
            fates.push(sight.context.grow(known.entry(asked).or_insert(fate).clone())?);
        }
        Ok(fates)
    }

    fn ask_stub(&self, item: &FlowRow, values: &[Value]) -> Option<Reply> {
        let stub = self.stub.as_ref()?;
        let mut call = statements(std::slice::from_ref(&self.config.select), values.into());
        call["payload"] = item.fields.clone().into();
        stub.call(call)
    }

    /// A scenario leaves out what is NULL.
    fn answered(&self, reply: Reply) -> Result<Fate, Failure> {
        let found = |row: &Value| self.described.columns.iter().map(|name| (name.clone(), row[name].clone())).collect();
        Ok(match reply.into_rows()?.first() {
            Some(row) => Ok(Some(found(row))),
            None => without_match(self.config.if_none, "the lookup found no row"),
        })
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
        let found = tx.run_user_sql(select).await?.first;
        *kept = Some(tx);
        Ok(found)
    }
}
