//! The demo's jobs, and the tables that they work on.

use std::sync::Arc;

use anyhow::Result;

use super::{create, prepare};
use crate::{
    engine::EngineTx,
    model::{JobForm, JobStart},
    outside::AccessGroups,
    store::{Db, sql},
};

pub const CONFIG: &str = r#"
[jobs.reissue-cards]
select = "SELECT 'ACC-' || id AS key FROM demo_accounts ORDER BY id"
handler = { command = ["sh", "-c", '''
read -r record
case $record in
  *'"key":"ACC-1'?'003"'*) echo 'the card bureau refused the address' >&2; exit 1 ;;
  *'"key":"ACC-1'???'9"'*) echo '{"status":"Skipped","note":"the account is closed"}' ;;
  *'"key":"ACC-1'??'05"'*) echo '{"status":"Investigate","note":"two holders have the same name"}' ;;
esac
'''] }

[jobs.fix-currency]
select = "SELECT id AS key FROM demo_accounts WHERE currency = 'UKP'"
handler = { sql = "UPDATE demo_accounts SET currency = 'GBP' WHERE id = CAST($1 AS BIGINT) AND currency = 'UKP'" }

[jobs.mark-reviewed]
select = "SELECT id AS key FROM demo_accounts WHERE reviewed = 0"
handler = { sql = "UPDATE demo_accounts SET reviewed = 1 WHERE id = CAST($1 AS BIGINT)" }
"#;

pub const SET_UP: &str = "CREATE TABLE IF NOT EXISTS demo_accounts (
    id INTEGER PRIMARY KEY, currency TEXT NOT NULL, reviewed INTEGER NOT NULL DEFAULT 0);";

/// Fills the table and creates the cases, unless an earlier demo has. `paced` makes one of them last some minutes.
pub async fn start(db: &Db, groups: &Arc<AccessGroups>, paced: bool) -> Result<()> {
    if db.read().await?.exists(sql!("SELECT 1 FROM demo_accounts LIMIT 1")).await? {
        return Ok(());
    }
    let when_done = JobForm { auto_complete: Some("when-done".into()), ..JobForm::default() };
    let cases = [
        (prepare(groups, "fix-currency", &when_done, db.now()).await?, JobStart::Active),
        (prepare(groups, "mark-reviewed", &when_done, db.now()).await?, JobStart::Pending),
        (
            prepare(groups, "reissue-cards", &JobForm { rate: paced.then_some(8.0), ..when_done }, db.now()).await?,
            JobStart::Active,
        ),
    ];
    let fill = "WITH RECURSIVE n (id) AS (SELECT 10001 UNION ALL SELECT id + 1 FROM n WHERE id < 10000 + $1)
                INSERT INTO demo_accounts (id, currency) SELECT id, iif(id % 4 = 0, 'UKP', 'GBP') FROM n";
    let mut tx = EngineTx::begin(db).await?;
    tx.execute(sql!(fill, if paced { 5000_i64 } else { 60 })).await?;
    for (prepared, start) in cases {
        create(&mut tx, prepared, start, "demo").await?;
    }
    Ok(tx.commit().await?)
}
