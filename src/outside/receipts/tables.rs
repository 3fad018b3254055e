//! The two tables that batchq keeps in a user's database, and what to say where it cannot have them.

use crate::store::{Db, DbQuestion, Lock, Result, Tx};

#[derive(Clone, Copy)]
pub(super) struct ReceiptTable {
    pub name: &'static str,
    value: &'static str,
}

pub(super) const RECEIPTS: ReceiptTable = ReceiptTable { name: "batchq_receipts", value: "changed BIGINT" };
/// For the statements whose results are judged or passed on.
pub(super) const RESULTS: ReceiptTable = ReceiptTable { name: "batchq_results", value: "result TEXT" };

impl ReceiptTable {
    fn definition(self) -> String {
        let Self { name, value } = self;
        format!("{name} (source TEXT NOT NULL, record BIGINT NOT NULL, {value} NOT NULL, PRIMARY KEY (source, record))")
    }

    pub async fn exists(self, tx: &mut Tx) -> Result<bool> {
        tx.ask(DbQuestion::HasTable(self.name)).await
    }

    /// Why it cannot be used, if it cannot. It looks before it creates, so that an account which may not create tables
    /// can use one made for it. A trial leaves no table behind.
    pub async fn obstacle(self, db: &Db, is_trial: bool) -> Result<Option<String>> {
        let mut tx = db.read().await?;
        if tx.ask(DbQuestion::IsReadOnly).await? {
            return Ok(Some("the database is read-only".into()));
        }
        if self.exists(&mut tx).await? {
            let is_forbidden = tx.ask(DbQuestion::IsForbidden(self.name)).await?;
            return Ok(is_forbidden.then(|| format!("the account may not use {}", self.name)));
        }
        drop(tx);
        let mut tx = db.write().await?;
        tx.lock(RECEIPTS.name, Lock::Exclusive).await?;
        match tx.script(&format!("CREATE TABLE IF NOT EXISTS {}", self.definition())).await {
            Ok(()) if is_trial => tx.roll_back().await.map(|()| None),
            Ok(()) => tx.commit().await.map(|()| None),
            Err(error) if error.is_the_statements() || error.is_read_only() => Ok(Some(error.to_string())),
            Err(error) => Err(error),
        }
    }
}

pub(super) fn advice(place: &str, obstacle: &str) -> String {
    let [receipts, results] = [RECEIPTS, RESULTS].map(ReceiptTable::definition);
    format!(
        "no receipts can be kept in {place}, so nothing is written there: {obstacle}. Have the database's owner run \
         CREATE TABLE {receipts}; CREATE TABLE {results}; and grant SELECT, INSERT and DELETE on both. \
         If the work is safe to repeat, receipts = false will do instead"
    )
}
