//! The demo's work besides Visa's: jobs on made-up accounts, two drops of customers, loans, and a flow that makes offers.

use std::{fs, io, path::Path};

use anyhow::Result;
use serde_json::json;

use crate::{
    engine::EngineTx,
    jobs,
    model::{CaseStatus, JobForm},
    service::Service,
    store::sql,
};

pub const CONFIG: &str = r#"
[jobs.reissue-cards]
finish_by = "SOON"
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

[listeners.customer-drop]
kind = "manifest"
folder = "drop"
poll = "2s"

[flows.CustomerIngestion]
table = "customers"
key = ["customer_id"]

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

[flows.Offers]
select = """
WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 20000)
SELECT id, id * 37 % 9000 AS balance, CASE WHEN id % 4000 = 100 THEN '' ELSE substr('GBFRDE', id % 3 * 2 + 1, 2) END AS country FROM n"""
tolerance = "1%"
steps = [
  { filter = "balance > 1000" },
  { reject_if = "country == ''", reason = "no country" },
  { set = { fee = "round(balance * 0.015, 2)" } },
  { decide = "offers.csv", if_none = "skip" },
]
to = [{ table = "offers", key = "id" }, { file = "out/gold.csv", when = "offer == 'gold'" }]

[schedules.offers]
flow = "Offers"
at_start = true
"#;

/// In batchq's own database.
pub const TABLES: &str = "
    CREATE TABLE demo_accounts (id INTEGER PRIMARY KEY, currency TEXT NOT NULL, reviewed INTEGER NOT NULL DEFAULT 0);
    CREATE TABLE customers (customer_id TEXT PRIMARY KEY, name TEXT, country TEXT, since DATE);
    CREATE TABLE offers (id INTEGER PRIMARY KEY, offer TEXT, fee NUMERIC);";

const OFFERS: &str = "if country,if balance,then offer\nGB|FR,>= 7500,gold\n,4000..7499,silver\nDE,> 2000,basic\n";

/// Beside the configuration: the flow's decision table, a drop that loads, and one that fails on its count.
pub fn write_files(folder: &Path) -> io::Result<()> {
    fs::write(folder.join("offers.csv"), OFFERS)?;
    let drop = folder.join("drop");
    fs::create_dir_all(drop.join("eu"))?;
    write_drop(&drop, "customers", &[("customers_1.csv", 1, 700, 700), ("eu/customers_2.csv", 701, 600, 600)])?;
    write_drop(&drop, "late_customers", &[("late_customers.csv", 1301, 247, 250)])
}

/// Each file has a name, a first customer, the records that it holds and the records that the manifest claims.
fn write_drop(drop: &Path, manifest: &str, files: &[(&str, usize, usize, usize)]) -> io::Result<()> {
    let mut entries = String::new();
    for &(name, first, held, claimed) in files {
        let row = |n: usize| {
            format!("{n:07},Customer {n},{},2025-{:02}-{:02}\n", ["GB", "FR", "DE"][n % 3], n % 12 + 1, n % 28 + 1)
        };
        let rows: String = (first..first + held).map(row).collect();
        fs::write(drop.join(name), format!("customer_id,name,country,since\n{rows}"))?;
        entries += &format!("    <file><name>{name}</name><recordCount>{claimed}</recordCount></file>\n");
    }
    let total: usize = files.iter().map(|file| file.3).sum();
    let text = format!(
        "<manifest>\n  <processType>CustomerIngestion</processType>\n  <totalRecordCount>{total}</totalRecordCount>\n  \
         <files>\n{entries}  </files>\n</manifest>\n"
    );
    fs::write(drop.join(format!("{manifest}.xml")), text)
}

pub async fn open_loans(service: &Service) -> Result<()> {
    let mut tx = EngineTx::begin(&service.db).await?;
    for number in 1..=24 {
        let data = json!({ "loan_id": 7000 + number, "amount": 1000 + number * 475 });
        service.user_cases.open_one(&mut tx, "loan", data, "demo", false).await?;
    }
    Ok(tx.commit().await?)
}

/// Fills their table too. `paced` makes one of them last some hours.
pub async fn create_jobs(service: &Service, paced: bool) -> Result<()> {
    let db = &service.db;
    let groups = &service.groups;
    let when_done = JobForm { auto_complete: Some("when-done".into()), ..JobForm::default() };
    let slow = JobForm { rate: paced.then_some(1.0), ..when_done.clone() };
    let cases = [
        (jobs::prepare(groups, "fix-currency", &when_done, db.now()).await?, CaseStatus::Active),
        (jobs::prepare(groups, "mark-reviewed", &when_done, db.now()).await?, CaseStatus::PendingActivation),
        (jobs::prepare(groups, "reissue-cards", &slow, db.now()).await?, CaseStatus::Active),
    ];
    let fill = "WITH RECURSIVE n (id) AS (SELECT 10001 UNION ALL SELECT id + 1 FROM n WHERE id < 10000 + $1)
                INSERT INTO demo_accounts (id, currency) SELECT id, iif(id % 4 = 0, 'UKP', 'GBP') FROM n";
    let mut tx = EngineTx::begin(db).await?;
    tx.execute(sql!(fill, if paced { 12_000_i64 } else { 60 })).await?;
    for (prepared, start) in cases {
        jobs::create(&mut tx, prepared, start, "demo").await?;
    }
    Ok(tx.commit().await?)
}
