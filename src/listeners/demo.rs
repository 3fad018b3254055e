//! The demo's outbox table, and an application that writes to it.

use std::time::Duration;

use anyhow::Result;

use crate::store::{Db, sql};

pub const CONFIG: &str = r#"
[listeners.outbox]
kind = "table"
table = "outbox"
queue = "address-changes"
key = "customer_id"

[queues.address-changes]
handler = { sql = "SELECT $1 AS moved_to", params = ["city"] }
"#;

pub const TABLE: &str =
    "CREATE TABLE IF NOT EXISTS outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, customer_id INTEGER, city TEXT)";

pub async fn write(db: &Db, rows: usize) -> Result<()> {
    let mut tx = db.write().await?;
    for _ in 0..rows {
        let city = ["Leeds", "Lyon", "Leipzig"][fastrand::usize(..3)];
        tx.execute(sql!("INSERT INTO outbox (customer_id, city) VALUES ($1, $2)", fastrand::i64(1..1300), city))
            .await?;
    }
    Ok(tx.commit().await?)
}

pub async fn keep_writing(db: Db) -> Result<()> {
    loop {
        tokio::time::sleep(Duration::from_millis(1500)).await;
        write(&db, fastrand::usize(1..4)).await?;
    }
}
