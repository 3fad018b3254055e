//! Disputes, the whole story behind a number, and whatever else a caller reads out.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use crate::{
    cases,
    config::ListenerKind,
    engine::{
        cases::AnyCase,
        records::{self, search},
    },
    ingest,
    model::{
        Case, CaseFilter, CaseKind, Direction, Dispute, DisputeDetail, DisputeKey, Hit, Paging, Record, RecordFilter,
        RecordId, RecordKind, Role, SearchValue, Sid, Story, Subject, VisaCaseNumber, mask_cards, money,
    },
    service::Service,
    visa::{self, disputes, pages},
};

const MAX_RECORDS: usize = 100;
pub const MAX_HITS: usize = 100;
const SEARCH_LIMIT: Duration = Duration::from_secs(300);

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

    /// Empty unless the text is a case's id, or the number of a dispute, a SID, a record or a key.
    pub async fn story(&self, text: &str) -> Result<Story> {
        if let Ok(case) = text.parse()
            && AnyCase::peek(&mut self.db.read().await?, case).await?.is_some()
        {
            return Ok(Story { case: Some(self.case(case).await?), ..Story::default() });
        }
        let Ok(number) = text.parse::<VisaCaseNumber>() else { return Ok(Story::default()) };
        let mut story = Story::default();
        let mut numbers = BTreeSet::from([number]);
        let mut ids = BTreeSet::new();
        let mut tx = self.db.read().await?;
        let by_sid = pages::records_of(&mut tx, Sid(number.0)).await?;
        let mut named = records::by_ids(&mut tx, &by_sid).await?;
        if named.is_empty() {
            named = records::by_ids(&mut tx, &[RecordId(number.0)]).await?;
        }
        drop(tx);
        for id in named.iter().map(|record| record.ticket.id) {
            let record = self.record(id).await?.record;
            let visa_key = record.key.filter(|_| record.kind == RecordKind::Visa);
            numbers.extend(visa_key.and_then(|key| key.parse::<VisaCaseNumber>().ok()));
            ids.insert(id);
        }
        for number in numbers {
            let mut tx = self.db.read().await?;
            let filter = RecordFilter { key: Some(number.to_string()), ..RecordFilter::default() };
            ids.extend(search::ids(&mut tx, &filter, Paging::first(MAX_RECORDS, Direction::Descending)).await?);
            for key in disputes::with_number(&mut tx, number).await? {
                story.disputes.push(visa::detail(&mut tx, &self.config, &self.tables, key).await?);
            }
        }
        for id in ids {
            story.records.push(self.record(id).await?);
        }
        Ok(story)
    }

    /// The records that sent or received the mail with this Message-ID, which may have its angle brackets.
    async fn mails(&self, text: &str) -> Result<Vec<RecordId>> {
        let id = text.trim_start_matches('<').trim_end_matches('>');
        let Some((local, _)) = id.rsplit_once('@') else { return Ok(Vec::new()) };
        // One of ours starts with its record's id.
        let is_ours = local.ends_with(&format!(".{}", self.db.installation_in_letters().await?));
        let sender = local.split(['.', '_', '-']).next().and_then(|number| number.parse().ok()).filter(|_| is_ours);
        let mut tx = self.db.read().await?;
        tx.limit_statements(SEARCH_LIMIT).await?;
        let mut found =
            Vec::from_iter(records::states(&mut tx, sender.as_slice()).await?.into_iter().map(|(id, _)| id));
        let mailboxes = self.config.listeners.values().filter(|listener| listener.common.kind == ListenerKind::Email);
        for queue in BTreeSet::from_iter(mailboxes.filter_map(|listener| listener.common.queue.as_ref())) {
            let field = format!(r#""message_id":{}"#, Value::from(id));
            found.extend(records::mentioning(&mut tx, queue, &field, MAX_HITS).await?);
        }
        Ok(found)
    }

    /// What tells the text's story comes first.
    pub async fn search(&self, text: &str, story: &Story) -> Result<Vec<Hit>> {
        let Story { case, disputes, records } = story;
        let text = text.trim();
        ensure!(!text.is_empty(), "give something to find");
        let told = disputes.iter().map(|one| of_dispute(&one.dispute, "number"));
        let mut told = told
            .chain(records.iter().map(|one| of_record(&one.record, "number")))
            .chain(case.iter().map(|case| of_case(case, "id")));
        let mut hits = Vec::from_iter(told.next().map(|hit| Hit { story: Some(text.into()), ..hit }));
        // A caller may read out the whole card.
        let masked = mask_cards(text);
        let mut tx = self.db.read().await?;
        for words in [text].into_iter().chain(masked.strip_prefix("****")) {
            let found = visa::words::search(&mut tx, words, MAX_HITS).await?;
            hits.extend(found.iter().map(|(dispute, fields)| of_dispute(dispute, fields)));
        }
        let with_file = ingest::with_file(&mut tx, &masked, MAX_HITS).await?;
        drop(tx);
        if records.is_empty() {
            let keyed = RecordFilter { key: Some(text.into()), ..RecordFilter::default() };
            let keyed = self.records(&keyed, Paging::first(MAX_HITS, Direction::Descending)).await?;
            hits.extend(keyed.iter().map(|record| of_record(record, "key")));
        }
        let newest = Paging::first(MAX_HITS, Direction::Descending);
        let keyed = self.cases(&CaseFilter { key: Some(text.into()), ..CaseFilter::default() }, newest).await?;
        hits.extend(keyed.iter().map(|case| of_case(case, "key")));
        if let Some(value) = SearchValue::new(text) {
            let mut tx = self.db.read().await?;
            tx.limit_statements(SEARCH_LIMIT).await?;
            let found = cases::search::by_fields(&mut tx, &self.config, &value).await?;
            drop(tx);
            for id in found.into_iter().take(MAX_HITS) {
                hits.push(of_case(&self.case(id).await?, "search field"));
            }
        }
        for id in self.mails(text).await? {
            let record = self.record(id).await?.record;
            hits.push(of_record(&record, "Message-ID"));
            if let Some(case) = record.case {
                hits.push(of_case(&self.case(case).await?, "Message-ID"));
            }
        }
        // A few digits are in many a file's name by chance.
        if text.len() >= 6 || text.contains(char::is_alphabetic) {
            // Files' names are kept masked.
            let text = &*masked;
            let named = CaseFilter { kind: Some(CaseKind::Ingest), search: Some(text.into()), ..CaseFilter::default() };
            let mut files = self.cases(&named, newest).await?;
            files.retain(|case| case.name.to_lowercase().contains(&text.to_lowercase()));
            for id in with_file {
                if files.iter().all(|case| case.id != id) {
                    files.push(self.case(id).await?);
                }
            }
            hits.extend(files.iter().map(|case| of_case(case, "file")));
        }
        let mut seen = BTreeSet::new();
        hits.retain(|hit| seen.insert(hit.subject));
        hits.truncate(MAX_HITS);
        Ok(hits)
    }
}

fn of_dispute(dispute: &Dispute, matched: &str) -> Hit {
    let card = dispute.last_four.as_ref().map(|digits| format!("****{digits}"));
    let parts =
        [money(&dispute.amount, &dispute.currency), dispute.merchant.clone(), card, dispute.member_case_number.clone()];
    let summary = Vec::from_iter(parts.into_iter().flatten()).join(", ");
    let story = Some(dispute.key.visa_case_number.to_string());
    Hit { story, ..hit(Subject::Dispute(dispute.key), matched, &dispute.assignment, summary) }
}

fn of_record(record: &Record, matched: &str) -> Hit {
    let key = record.key.as_ref().map(|key| format!(", with key {key}")).unwrap_or_default();
    hit(Subject::Record(record.id), matched, record.status, format!("in {}{key}", record.queue))
}

fn of_case(case: &Case, matched: &str) -> Hit {
    hit(Subject::Case(case.id), matched, case.status, case.name.clone())
}

fn hit(subject: Subject, matched: &str, status: impl ToString, summary: String) -> Hit {
    Hit { subject, matched: matched.into(), status: status.to_string(), summary, story: None }
}
