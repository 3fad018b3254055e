//! Disputes, and the whole story behind any number that an operator has in hand.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::Service;
use crate::{
    engine::{records, search},
    model::{
        Direction, DisputeDetail, DisputeKey, Paging, RecordFilter, RecordId, RecordKind, Role, Sid, Story,
        VisaCaseNumber,
    },
    visa::{self, disputes, pages},
};

const MOST_RECORDS: usize = 100;

impl Service {
    pub async fn dispute(&self, key: DisputeKey) -> Result<DisputeDetail> {
        visa::detail(&mut self.db.read().await?, &self.config, &self.tables, key).await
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

    pub async fn find(&self, text: &str) -> Result<Story> {
        if let Ok(case) = text.parse() {
            return Ok(Story { case: Some(self.case(case).await?), ..Story::default() });
        }
        let number: VisaCaseNumber = text
            .parse()
            .map_err(|_| anyhow::anyhow!("give a case id such as BQ-12, a Visa case number, a SID or a record id"))?;
        let mut story = Story::default();
        let (mut numbers, mut ids) = (BTreeSet::from([number]), BTreeSet::new());
        let mut tx = self.db.read().await?;
        let by_sid = pages::records_of(&mut tx, Sid(number.0)).await?;
        let mut named = records::by_ids(&mut tx, &by_sid).await?;
        if named.is_empty() {
            named = records::by_ids(&mut tx, &[RecordId(number.0)]).await?;
        }
        drop(tx);
        for id in named.iter().map(|record| record.ticket.id) {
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
                story.disputes.push(visa::detail(&mut tx, &self.config, &self.tables, key).await?);
            }
        }
        for id in ids {
            story.records.push(self.record(id).await?);
        }
        ensure!(story != Story::default(), "no dispute, SID, record or key is {}", text.trim());
        Ok(story)
    }
}
