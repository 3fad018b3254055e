//! What a kind of handler is.

use anyhow::Result;
use async_trait::async_trait;

use crate::{
    config::AccessGroup,
    engine::{Claimed, Outcome, Work},
    outside::AccessGroups,
};

#[async_trait]
pub trait Kind: Send + Sync {
    fn batch_size(&self) -> usize {
        1
    }

    /// Says what it runs, and whether a crash can repeat it. It runs nothing.
    async fn check(&self, group: Group<'_>) -> Result<String>;

    /// Gives an outcome for the first record, or for more. It keeps to [`Work::timeout`] itself.
    async fn run(&self, group: Group<'_>, work: &mut Work, first: &Claimed, all: &[Claimed]) -> Result<Vec<Outcome>>;
}

/// The access group that a handler runs in.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    pub all: &'a AccessGroups,
    pub name: Option<&'a str>,
    pub settings: Option<&'a AccessGroup>,
}

impl<'a> Group<'a> {
    pub fn named(all: &'a AccessGroups, name: Option<&'a str>) -> Result<Self> {
        Ok(Self { all, name, settings: name.map(|name| all.group(name)).transpose()? })
    }
}
