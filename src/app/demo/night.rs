//! What the demo's night shift finds: a command that hangs, a file of refunds to trace and to mend, and runs that are due.

use std::{fs, io, path::Path};

use anyhow::Result;
use serde_json::json;

use crate::{
    engine::{Destination, EngineTx, NewRecord},
    service::Service,
};

pub const CONFIG: &str = r#"
[queues.statements]
timeout = "2h"
threads = 1
handler = { command = ["sh", "print-statement.sh"] }

[listeners.refund-drop]
kind = "file"
folder = "refunds"
poll = "1s"
settle = "0s"
queue = "refund-requests"
key = "refund_id"
required = ["amount"]

[queues.refund-requests]
handler = { case = "refund" }

[cases.refund]
prefix = "RF"
key = "refund_id"
columns = { amount = "amount", currency = "currency" }
steps = [
  { name = "review", when = "number(amount) > 500", assign = "supervisors", actions = { approve = "pay", decline = "declined" } },
  { name = "pay", run = "payouts" },
  { name = "paid", resolve = "paid" },
  { name = "declined", resolve = "declined" },
]

[queues.payouts]
handler = { sql = "SELECT 'PAY-' || $1 AS reference", params = ["refund_id"] }
on_completed = "receipts"

[queues.receipts]
handler = { sql = "SELECT 1 AS sent" }

[schedules.reconcile]
cron = "0 * * * *"
handler = { sql = "SELECT count(*) AS accounts FROM demo_accounts" }

[schedules.settlement]
cron = "0 */4 * * *"
handler = { sql = "SELECT count(*) AS accounts FROM demo_accounts" }

[schedules.interest]
cron = "0 0 * * *"
finish_by = "06:00"
handler = { sql = "SELECT count(*) AS accounts FROM demo_accounts" }
"#;

/// The first statement never gets its printer.
const PRINT_STATEMENT: &str = r#"read -r record
echo 'laying out 14 pages for card 4111111111111111' >&2
case $record in *'"key":"ST-1"'*)
  while sleep 2; do echo "$(date +%T) printer P2 is busy; trying again" >&2; done ;;
esac
"#;

const REFUNDS: &str =
    "refund_id,amount,currency\nR-501,42.50,GBP\nR-502,1280.00,EUR\nR-503,,GBP\nR-504,19.99,GBP\nR-505,640.00,GBP\n";

pub fn write_files(folder: &Path) -> io::Result<()> {
    fs::write(folder.join("print-statement.sh"), PRINT_STATEMENT)?;
    fs::create_dir_all(folder.join("refunds"))?;
    fs::write(folder.join("refunds/refunds.csv"), REFUNDS)
}

pub async fn queue_statements(service: &Service) -> Result<()> {
    let statement = |number| NewRecord::new(Some(format!("ST-{number}")), json!({ "statement": number }).to_string());
    let mut tx = EngineTx::begin(&service.db).await?;
    tx.enqueue(&Destination::messages(&service.config, "statements".into(), "demo"), (1..=40).map(statement).collect())
        .await?;
    Ok(tx.commit().await?)
}
