//! The demo's loans.

use anyhow::Result;
use serde_json::json;

use super::UserCases;
use crate::{engine::EngineTx, store::Db};

pub const CONFIG: &str = r#"
[queues.risk]
handler = { sql = "SELECT $1 % 97 AS risk", params = ["amount"] }

[cases.loan]
prefix = "LN"
key = "loan_id"
steps = [
  { name = "score", run = "risk" },
  { name = "review", when = "score.risk > 70", assign = "underwriters", actions = { approve = "cool-off", decline = "declined" }, service_level = { goal = "4h", deadline = "1d" } },
  { name = "cool-off", wait_until = "d().add(amount % 600, 'second')" },
  { name = "funded", resolve = "funded" },
  { name = "declined", resolve = "declined" },
]
"#;

pub async fn start(db: &Db, cases: &UserCases) -> Result<()> {
    let mut tx = EngineTx::begin(db).await?;
    for number in 1..=24 {
        cases
            .open_one(&mut tx, "loan", json!({ "loan_id": 7000 + number, "amount": 1000 + number * 475 }), "demo")
            .await?;
    }
    Ok(tx.commit().await?)
}
