//! Erasing a resolved dispute, with its history.

use super::disputes;
use crate::{
    engine::records,
    model::{DisputeKey, Left, Subject, VisaCaseNumber},
    store::{Lock, Result, Tx, sql},
};

/// Gives those that it has erased, and those that it has left. A dispute stays for as long as any of its records does.
pub async fn erase(tx: &mut Tx, number: VisaCaseNumber) -> Result<(Vec<DisputeKey>, Vec<Left>)> {
    let keys = disputes::with_number(tx, number).await?;
    let mut erased = Vec::new();
    let mut left = Vec::new();
    if !keys.is_empty() {
        disputes::lock(tx, Lock::Exclusive).await?;
    }
    let has_records = records::has_batched_key(tx, &number.to_string()).await?;
    for (key, stored) in disputes::load(tx, keys).await? {
        let assignment = stored.dispute.assignment;
        let finished = assignment.is_resolved();
        if has_records || !finished {
            left.push(Left { subject: Subject::Dispute(key), status: assignment.to_string(), finished });
            continue;
        }
        for table in ["bq_dispute_words", "bq_history", "bq_disputes"] {
            let delete = format!("DELETE FROM {table} WHERE visa_case_number = $1 AND role = $2");
            tx.execute(sql!(delete, number, key.role)).await?;
        }
        erased.push(key);
    }
    Ok((erased, left))
}
