//! Who did what, when and why. An entry commits with the action that it describes.

use anyhow::Result;

use super::Service;
use crate::{
    engine::Txn,
    model::{AuditEntry, AuditId, Paging, storable},
    store::{Signal, Sql, from_row, sql},
};

from_row!(AuditEntry { id, at, user, action, target, reason, result });

impl Service {
    pub(super) async fn commit_audited(
        &self,
        mut tx: Txn,
        action: &str,
        target: &str,
        reason: Option<&str>,
        result: &str,
    ) -> Result<()> {
        let insert = "INSERT INTO bq_audit (at, actor, action, target, reason, result) VALUES ($1, $2, $3, $4, $5, $6)";
        let insert =
            sql!(insert, tx.now(), self.session.user, action, storable(target), reason.map(storable), storable(result));
        tx.execute(insert).await?;
        tx.signal(Signal::Changed);
        Ok(tx.commit().await?)
    }
}

pub(super) fn page(text: Option<&str>, paging: Paging<AuditId>) -> Sql {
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
