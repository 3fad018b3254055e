//! Disputes, and the whole story behind any number that an operator has in hand.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, bail, ensure};

use super::{OnProgress, Service, search};
use crate::{
    engine::Txn,
    model::{
        Direction, DisputeDetail, DisputeKey, FileFormat, Paging, RecordFilter, RecordId, RecordKind, Role, Story,
        VisaCaseNumber,
    },
    store::sql,
    visa::{self, Imported, disputes},
};

const MOST_RECORDS: usize = 100;

impl Service {
    pub async fn dispute(&self, key: DisputeKey) -> Result<DisputeDetail> {
        disputes::detail(&mut self.db.read().await?, &self.config, &self.tables, key).await
    }

    /// The role may be left out where only one holds the number.
    pub async fn dispute_key(&self, number: VisaCaseNumber, role: Option<Role>) -> Result<DisputeKey> {
        match (role, disputes::with_number(&mut self.db.read().await?, number).await?.as_slice()) {
            (Some(role), _) => Ok(DisputeKey { visa_case_number: number, role }),
            (None, [key]) => Ok(*key),
            (None, []) => bail!("there is no dispute {number}; `batchq dispute import` adds disputes"),
            (None, _) => bail!("both roles hold dispute {number}; add --role issuer or --role acquirer"),
        }
    }

    /// All of the file or none of it.
    pub async fn import_disputes(
        &self,
        file: &Path,
        format: &FileFormat,
        reason: Option<&str>,
        progress: OnProgress<'_>,
    ) -> Result<Imported> {
        self.permit()?;
        let mut tx = Txn::begin(&self.db).await?;
        let imported = visa::import(&mut tx, &self.config, &self.tables, file, format, progress).await?;
        self.commit_audited(tx, "dispute import", &file.display().to_string(), reason, &imported.to_string()).await?;
        Ok(imported)
    }

    pub async fn find(&self, text: &str) -> Result<Story> {
        if let Ok(case) = text.parse() {
            return Ok(Story { case: Some(self.case(case).await?), ..Story::default() });
        }
        let number: VisaCaseNumber = text
            .parse()
            .map_err(|_| anyhow::anyhow!("give a case id such as BQ-12, a Visa case number, a SID or a record id"))?;
        let mut story = Story::default();
        let (mut numbers, mut ids) = (BTreeSet::from([number]), BTreeSet::new());
        let by_sid = sql!(
            "SELECT r.id FROM bq_seen s CROSS JOIN bq_records r WHERE s.identity = $1 AND r.id = s.record_id",
            number
        );
        let mut named: Vec<RecordId> = self.db.read().await?.all(by_sid).await?;
        if named.is_empty() {
            named = self
                .db
                .read()
                .await?
                .all(sql!("SELECT id FROM bq_tickets WHERE id = $1 AND kind <> 'step'", number))
                .await?;
        }
        for id in named {
            let record = self.record(id).await?.record;
            numbers.extend(
                record
                    .key
                    .filter(|_| record.kind == RecordKind::Visa)
                    .and_then(|key| key.parse::<VisaCaseNumber>().ok()),
            );
            ids.insert(id);
        }
        for number in numbers {
            let mut tx = self.db.read().await?;
            let filter = RecordFilter { key: Some(number.to_string()), ..RecordFilter::default() };
            ids.extend(search::ids(&mut tx, &filter, Paging::first(MOST_RECORDS, Direction::Descending)).await?);
            for key in disputes::with_number(&mut tx, number).await? {
                story.disputes.push(disputes::detail(&mut tx, &self.config, &self.tables, key).await?);
            }
        }
        for id in ids {
            story.records.push(self.record(id).await?);
        }
        ensure!(story != Story::default(), "no dispute, SID, record or key is {}", text.trim());
        Ok(story)
    }
}
