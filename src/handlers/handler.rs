//! A configured handler of any kind, as the engine sees it.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::{
    command::Program,
    http::Endpoint,
    kind::{Group, Kind},
    sql::Statement,
};
use crate::{
    config::HandlerConfig,
    engine::{Claimed, Failure, Handler, Outcome, Work},
    outside::AccessGroups,
};

#[derive(Clone)]
pub struct UsersHandler {
    kind: Arc<dyn Kind>,
    groups: Arc<AccessGroups>,
    /// For the records that name none of their own.
    group: Option<String>,
}

impl UsersHandler {
    pub fn new(groups: &Arc<AccessGroups>, config: &HandlerConfig) -> Self {
        let kind: Arc<dyn Kind> = match config {
            HandlerConfig::Sql(text) => Arc::new(Statement::new(text)),
            HandlerConfig::Command(words) => Arc::new(Program(words.clone())),
            HandlerConfig::Http(address) => Arc::new(Endpoint::new(address)),
        };
        Self { kind, groups: groups.clone(), group: None }
    }

    pub fn in_group(&self, group: Option<&str>) -> Self {
        Self { group: group.map(Into::into), ..self.clone() }
    }

    pub async fn check(&self) -> Result<String> {
        self.kind.check(Group::named(&self.groups, self.group.as_deref())?).await
    }

    fn group_of<'a>(&'a self, record: &'a Claimed) -> Option<&'a str> {
        record.access_group.as_deref().or(self.group.as_deref())
    }
}

#[async_trait]
impl Handler for UsersHandler {
    fn batch_size(&self) -> usize {
        self.kind.batch_size()
    }

    fn keeps_own_time(&self) -> bool {
        true
    }

    async fn handle(&self, work: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>> {
        let Some(first) = records.first() else { return Ok(Vec::new()) };
        let group = Group::named(&self.groups, self.group_of(first));
        let group = group.map_err(|error| Failure::new("access-group-unknown", error).for_good())?;
        let alike = records.iter().take_while(|record| self.group_of(record) == group.name).count();
        self.kind.run(group, work, first, &records[..alike]).await
    }
}
