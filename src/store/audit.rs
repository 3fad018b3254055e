//! Who did what, when and why. An entry commits with the action that it describes.

use super::{Result, Sql, Tx, from_row, sql};
use crate::model::{AuditEntry, AuditId, Paging, storable};

from_row!(AuditEntry { id, at, user, action, target, reason, result });

impl Tx {
    pub async fn audit(
        &mut self,
        by: &str,
        action: &str,
        target: &str,
        reason: Option<&str>,
        result: &str,
    ) -> Result<()> {
        let insert = "INSERT INTO bq_audit (at, actor, action, target, reason, result) VALUES ($1, $2, $3, $4, $5, $6)";
        let insert = sql!(insert, self.now(), by, action, storable(target), reason.map(storable), storable(result));
        self.execute(insert).await.map(drop)
    }
}

pub fn page(text: Option<&str>, paging: Paging<AuditId>) -> Sql {
    let mut select = sql!("SELECT id, at, actor, action, target, reason, result FROM bq_audit WHERE true");
    if let Some(text) = text {
        select.and_contains(&["actor", "action", "target", "reason", "result"], text);
    }
    let (beyond, direction) = paging.order.in_sql();
    if let Some(after) = paging.after {
        select.push_with(&format!(" AND id {beyond} ?"), after);
    }
    select.push_with(&format!(" ORDER BY id {direction} LIMIT ?"), paging.limit);
    select
}
