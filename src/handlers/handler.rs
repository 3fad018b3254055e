//! A configured handler of any kind, as the engine sees it.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::{AccessGroups, command::Program, http::Endpoint, sql::Statement};
use crate::{
    config::HandlerConfig,
    engine::{Claimed, Failure, Handler, Outcome, Work},
};

#[derive(Clone)]
pub struct UsersHandler {
    kind: Arc<Kind>,
    groups: Arc<AccessGroups>,
    /// For the records that name none of their own.
    group: Option<String>,
}

enum Kind {
    Sql(Statement),
    Command(Vec<String>),
    Http(Endpoint),
}

impl UsersHandler {
    pub fn new(groups: &Arc<AccessGroups>, config: &HandlerConfig) -> Result<Self> {
        let kind = match config {
            HandlerConfig::Sql(text) => Kind::Sql(Statement::new(text)),
            HandlerConfig::Command(words) => Kind::Command(words.clone()),
            HandlerConfig::Http(address) => Kind::Http(Endpoint::new(address)?),
        };
        Ok(Self { kind: Arc::new(kind), groups: groups.clone(), group: None })
    }

    pub fn in_group(&self, group: Option<&str>) -> Self {
        Self { group: group.map(Into::into), ..self.clone() }
    }

    fn group_of<'a>(&'a self, record: &'a Claimed) -> Option<&'a str> {
        record.access_group.as_deref().or(self.group.as_deref())
    }
}

#[async_trait]
impl Handler for UsersHandler {
    fn batch_size(&self) -> usize {
        if let Kind::Sql(statement) = &*self.kind { statement.batch_size() } else { 1 }
    }

    fn keeps_own_time(&self) -> bool {
        true
    }

    async fn handle(&self, work: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>> {
        let Some(first) = records.first() else { return Ok(Vec::new()) };
        let group = self.group_of(first);
        let known = group.map(|name| self.groups.group(name)).transpose();
        let settings = known.map_err(|error| Failure::new("access-group-unknown", error).for_good())?;
        match &*self.kind {
            Kind::Sql(statement) => {
                let alike = records.iter().take_while(|record| self.group_of(record) == group).count();
                let outcomes = statement.run(&self.groups, group, work, &records[..alike]).await?;
                statement.adapt(records.len(), outcomes.len());
                Ok(outcomes)
            }
            Kind::Command(words) => {
                let program = Program::find(words, self.groups.config(), settings)?;
                Ok(vec![program.run(first, work.timeout()).await?])
            }
            Kind::Http(endpoint) => Ok(vec![endpoint.post(first, work).await?]),
        }
    }
}
