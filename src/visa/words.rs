//! Finding a dispute by whatever a caller reads out.
//!
//! An index for each field would be rewritten at every move. The words are instead listed in one table, afterwards,
//! and a search also reads the disputes that are not listed yet.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::disputes::{self, COLUMNS};
use crate::{
    engine::{BATCH, TaskState, counters::throughput::Throughput},
    model::{Dispute, DisputeKey, QueueName, exact_amount},
    store::{self, Db, Lock, Sql, Tx, rows, sql},
};

const LONGEST_WORD: usize = 60;
const MAX_WORDS: usize = 8;
const FIELDS: [&str; 6] = ["member case number", "ARN", "RRN", "last four", "amount", "merchant"];

pub(super) fn sources(dispute: &Dispute) -> [&Option<String>; 6] {
    let Dispute { member_case_number, arn, retrieval_reference_number, last_four, amount, merchant, .. } = dispute;
    [member_case_number, arn, retrieval_reference_number, last_four, amount, merchant]
}

/// In lower case, and with a decimal spelt one way: `42.50` is `42.5`, and `42.00` is `42`.
fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for part in text.to_lowercase().split(|character: char| !character.is_alphanumeric() && character != '.') {
        match exact_amount(part).filter(|_| part.trim_matches('.').contains('.')) {
            Some(amount) => words.push(amount.normalize().to_string()),
            None => words.extend(
                part.split('.').filter(|word| !word.is_empty()).map(|word| word.chars().take(LONGEST_WORD).collect()),
            ),
        }
    }
    words
}

/// The ways to read what was typed: as it is, as digits that were read out in groups, and as an amount with commas.
fn readings(text: &str) -> BTreeSet<Vec<String>> {
    let joined = text.replace([' ', '-'], "");
    let joined = joined.bytes().all(|byte| byte.is_ascii_digit()).then_some(joined);
    let amounts =
        [text.replace(',', ""), text.replace('.', "").replace(',', ".")].into_iter().filter(|_| text.contains(','));
    let all = [text.to_owned()].into_iter().chain(joined).chain(amounts).map(|text| words(&text));
    all.filter(|words| (1..=MAX_WORDS).contains(&words.len())).collect()
}

/// A name may be given by its start.
fn is_a_start(word: &str) -> bool {
    word.chars().count() >= 3 && word.chars().all(char::is_alphabetic)
}

/// The fields in which the words are found, if all of them are.
fn matched(dispute: &Dispute, wanted: &[String]) -> Option<String> {
    let own = sources(dispute).map(|text| words(text.as_deref().unwrap_or_default()));
    let has = |own: &Vec<String>, word: &String| {
        own.iter().any(|own| own == word || (is_a_start(word) && own.starts_with(word)))
    };
    let fields: BTreeSet<_> =
        wanted.iter().map(|word| own.iter().position(|own| has(own, word))).collect::<Option<_>>()?;
    Some(Vec::from_iter(fields.into_iter().map(|at| FIELDS[at])).join(", "))
}

fn listed_with(wanted: &[String], max: usize) -> Sql {
    let mut select = sql!("SELECT DISTINCT w.visa_case_number, w.role FROM bq_dispute_words w WHERE ");
    let mut wanted = Vec::from_iter(wanted);
    // A long number is the rarest word, so the walk starts there.
    wanted.sort_by_key(|word| (is_a_start(word), std::cmp::Reverse(word.len())));
    match wanted.remove(0) {
        first if is_a_start(first) => {
            select.push_with(&format!("w.word >= ? AND w.word < ? || '{}'", char::MAX), first)
        }
        first => select.push_with("w.word = ?", first),
    }
    for word in wanted.iter().filter(|word| !is_a_start(word)) {
        let same = "o.visa_case_number = w.visa_case_number AND o.role = w.role";
        select.push_with(&format!(" AND (SELECT 1 FROM bq_dispute_words o WHERE o.word = ? AND {same}) = 1"), word);
    }
    for word in wanted.iter().filter(|word| is_a_start(word)) {
        select.push(
            " AND (SELECT 1 FROM bq_disputes d WHERE d.visa_case_number = w.visa_case_number AND d.role = w.role",
        );
        and_has(&mut select, word);
        select.push(") = 1");
    }
    select.push_with(" LIMIT ?", max);
    select
}

/// A rough test. SQLite knows the letter case of ASCII alone.
fn and_has(select: &mut Sql, word: &str) {
    let columns = ["member_case_number", "arn", "retrieval_reference_number", "last_four", "amount", "merchant"];
    let plain = word.split(|character: char| !character.is_ascii()).max_by_key(|part| part.len());
    select.and_contains(&columns, plain.unwrap_or_default());
}

/// At most `max`, the highest numbers first, each with the fields that fit.
pub async fn search(tx: &mut Tx, text: &str, max: usize) -> store::Result<Vec<(Dispute, String)>> {
    // The rough tests let through some that do not fit.
    let mut found = BTreeMap::new();
    let candidates = max * 10;
    for wanted in readings(text) {
        let keys: Vec<DisputeKey> = tx.all(listed_with(&wanted, candidates)).await?;
        let listed = disputes::load(tx, keys).await?.into_values().map(|stored| stored.dispute);
        let mut fitting = Vec::from_iter(listed.filter_map(|dispute| Some((matched(&dispute, &wanted)?, dispute))));
        let mut after = (0, String::new());
        while fitting.len() < max {
            let select =
                format!("SELECT {COLUMNS} FROM bq_disputes d WHERE listed = 0 AND (visa_case_number, role) > ($1, $2)");
            let mut select = sql!(select, after.0, after.1);
            wanted.iter().for_each(|word| and_has(&mut select, word));
            select.push_with(" ORDER BY visa_case_number, role LIMIT ?", BATCH);
            let unlisted: Vec<Dispute> = tx.all(select).await?;
            let last = unlisted.get(BATCH - 1).map(|last| (last.key.visa_case_number.0, last.key.role.to_string()));
            fitting.extend(unlisted.into_iter().filter_map(|dispute| Some((matched(&dispute, &wanted)?, dispute))));
            let Some(last) = last else { break };
            after = last;
        }
        found.extend(fitting.into_iter().map(|(fields, dispute)| (dispute.key, (dispute, fields))));
    }
    Ok(found.into_values().rev().take(max).collect())
}

/// A word that a dispute no longer has stays listed, and is seen through by the search.
pub(super) async fn add(tx: &mut Tx, disputes: impl Iterator<Item = &Dispute>) -> store::Result<()> {
    let own = |dispute: &Dispute| Vec::from_iter(sources(dispute).into_iter().flatten().flat_map(|text| words(text)));
    let all =
        BTreeSet::from_iter(disputes.flat_map(|dispute| own(dispute).into_iter().map(|word| (word, dispute.key))));
    let rows = rows!(&all, |(word, key)| { word: word, visa_case_number: key.visa_case_number, role: key.role });
    tx.execute(rows.insert_new_into("bq_dispute_words")).await.map(drop)
}

/// Lists the words of the disputes that are new or changed.
/// It gives way to Visa's items, which would only unlist the disputes again.
pub(super) async fn list(db: Db, queues: Vec<QueueName>) -> Result<TaskState> {
    let select = sql!(
        format!("SELECT {COLUMNS} FROM bq_disputes d WHERE listed = 0 ORDER BY visa_case_number, role LIMIT $1"),
        BATCH
    );
    let mut look = db.read().await?;
    if !look.exists(sql!("SELECT 1 FROM bq_disputes WHERE listed = 0 LIMIT 1")).await? {
        return Ok(TaskState::Asleep);
    }
    let lately = Throughput::read(&mut look).await?;
    if queues.iter().any(|queue| lately.spans(queue, None).iter().rev().take(2).sum::<i64>() > BATCH as i64) {
        return Ok(TaskState::Idle);
    }
    drop(look);
    let mut tx = db.write().await?;
    disputes::lock(&mut tx, Lock::Exclusive).await?;
    let unlisted: Vec<Dispute> = tx.all(select).await?;
    add(&mut tx, unlisted.iter()).await?;
    let listed = rows!(&unlisted, |d| { visa_case_number: d.key.visa_case_number, role: d.key.role, listed: true });
    tx.execute(listed.update("bq_disputes", 2)).await?;
    tx.commit().await?;
    Ok(TaskState::busy_if(unlisted.len() == BATCH))
}
