//! The name by which a receiver knows a request, a mail or a message that comes twice.

use tokio::sync::OnceCell;

use super::input::HandlerInput;
use crate::{
    model::RecordId,
    store::{Db, Result, sql},
};

pub struct EffectName {
    /// The same at every attempt, and new after an edit.
    pub local: String,
    pub installation: String,
    /// Version 0.1 attempted it, and put this number in its body.
    pub legacy_attempt: Option<i64>,
}

impl EffectName {
    /// A `revision` above 0 has another body.
    pub fn idempotency_key(&self, revision: i64) -> String {
        let local = &self.local;
        let installation = self.installation.trim_start_matches('-');
        match revision {
            0 if self.legacy_attempt.is_some() => local.clone(),
            0 => format!("{local}-{installation}"),
            _ => format!("{local}-r{revision}-{installation}"),
        }
    }
}

/// It asks the database once, and again only about records from before the upgrade.
#[derive(Default)]
pub struct Names(OnceCell<NamingFacts>);

struct NamingFacts {
    installation: String,
    last_legacy_record: Option<RecordId>,
}

impl Names {
    pub async fn of(&self, db: &Db, input: HandlerInput<'_>) -> Result<EffectName> {
        let facts = self.0.get_or_try_init(|| NamingFacts::read(db)).await?;
        let legacy: Option<(i64, i64)> = match input.owner() {
            (Some(id), _) if Some(id) <= facts.last_legacy_record => {
                let select = sql!("SELECT edits, attempt FROM bq_legacy_requests WHERE record_id = $1", id);
                db.read().await?.optional(select).await?
            }
            _ => None,
        };
        let legacy_attempt = match input.call {
            Some(_) => input.is_legacy.then(|| legacy.map_or(1, |(_, attempt)| attempt)),
            None => legacy.filter(|(edits, _)| *edits == input.edits).map(|(_, attempt)| attempt),
        };
        let local = match input.edits {
            edits if edits > 0 && legacy_attempt.is_none() => format!("{}-e{edits}", input.identity()),
            _ => input.identity(),
        };
        Ok(EffectName { local, installation: facts.installation.clone(), legacy_attempt })
    }
}

impl NamingFacts {
    async fn read(db: &Db) -> Result<Self> {
        let installation = db.installation_in_letters().await?;
        let last_legacy_record = db.read().await?.one(sql!("SELECT max(record_id) FROM bq_legacy_requests")).await?;
        Ok(Self { installation, last_legacy_record })
    }
}
