//! No database at all, for compiling a configuration where its own cannot be reached.

use std::{any::Any, sync::Arc};

use async_trait::async_trait;

use super::{
    Db, DbCommand, DbQuestion, Described, Driver, DriverSpec, Parameters, Result, Sql, StoreError, TableColumn,
    driver::{DbSession, TxMode, TxOptions},
};
use crate::model::Zone;

/// It refuses every transaction, so it needs no SQL.
struct NoDatabase;

const SPEC: DriverSpec = DriverSpec {
    name: "no database",
    has_one_writer: false,
    rounds_decimals: false,
    time_functions: None,
    hex_function: None,
    select_columns: "",
    select_write_mark: "",
    row_version: "",
    in_list: "",
    for_update: "",
    overriding: "",
    staging_row: "",
};

impl Db {
    pub fn offline() -> Self {
        Self::new(Arc::new(NoDatabase), TxOptions::default())
    }

    pub fn is_offline(&self) -> bool {
        (self.driver() as &dyn Any).is::<NoDatabase>()
    }
}

fn refusal() -> StoreError {
    StoreError::Refused("no database is opened with --offline".into())
}

#[async_trait]
impl Driver for NoDatabase {
    fn spec(&self) -> &'static DriverSpec {
        &SPEC
    }

    async fn begin(&self, _: TxMode, _: TxOptions) -> Result<Box<dyn DbSession>> {
        Err(refusal())
    }

    async fn describe(&self, _: &str, _: Parameters, _: TxOptions) -> Result<Described> {
        Err(refusal())
    }

    fn assume(&self, _: Parameters) -> Option<Described> {
        None
    }

    fn command(&self, _: DbCommand) -> Option<Sql> {
        None
    }

    fn question(&self, _: DbQuestion) -> Option<Sql> {
        None
    }

    fn row_as_json(&self, _: &[String]) -> String {
        String::new()
    }

    fn rows_from_json(&self, _: &[&TableColumn]) -> String {
        String::new()
    }

    fn standard_type<'a>(&self, declared: &'a str) -> &'a str {
        declared
    }

    fn remark(&self, _: Zone) -> String {
        refusal().to_string()
    }

    async fn close(&self) {}
}
