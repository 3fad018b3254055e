//! `dispute import`: adds disputes and updates their details. It never moves one that exists.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{BuildHasher, RandomState},
    path::Path,
};

use anyhow::Result;
use serde::Serialize;

use super::{
    VisaTables,
    disputes::{self, StoredDispute},
    item::day,
    resume::new_dispute,
    rules::VisaRules,
    words,
};
use crate::{
    config::Config,
    engine::BATCH,
    files::{ColumnType, Columns, FileError, FileRow, FileTable, Others, excerpt},
    model::{Dispute, DisputeKey, FileFormat, Time, counted, last_four, mask_cards, thousands, unguarded},
    store::{Lock, Tx},
};

const MAX_NAMED: usize = 200;
const COLUMNS: Columns = Columns {
    required: &["visa_case_number", "role", "condition", "assignment"],
    optional: &[
        "member_case_number",
        "amount",
        "currency",
        "merchant",
        "respond_by",
        "last_four",
        // The rest of what `dispute list --csv` writes, which only a new dispute takes.
        "reason",
        "arn",
        "retrieval_reference_number",
        "case_status",
        "flagged",
        "assigned_at",
        "updated_at",
        "flag_reason",
    ],
    others: Others::Ignore,
};

#[derive(Debug, Default, Serialize)]
pub struct Imported {
    pub added: i64,
    pub updated: i64,
    /// The file's columns that a dispute does not have.
    pub passed_over: BTreeSet<String>,
}

/// `progress` is told the number of rows read so far.
pub async fn import(
    tx: &mut Tx,
    config: &Config,
    tables: &VisaTables,
    file: &Path,
    format: &FileFormat,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Imported> {
    let rules = tables.rules()?;
    let now = tx.now();
    disputes::lock(tx, Lock::Exclusive).await?;
    let mut imported = Imported::default();
    let mut batch = Vec::new();
    let mut seen = HashMap::new();
    let hasher = RandomState::new();
    let types = vec![("amount".into(), ColumnType::Decimal), ("respond_by".into(), ColumnType::Date)];
    for row in FileTable::open(file, format, &COLUMNS)?.typed(types) {
        let row = row?;
        let room = MAX_NAMED.saturating_sub(imported.passed_over.len());
        imported.passed_over.extend(row.passed_over().take(room).map(|name| excerpt(name)));
        let dispute = read(&row, &rules, now)?;
        let content = hasher.hash_one(serde_json::to_string(&dispute)?);
        match seen.insert(dispute.key, (row.line(), content)) {
            None => batch.push(dispute),
            Some((_, earlier)) if earlier == content => {}
            Some((line, _)) => {
                let why = format!("this dispute is also on line {line}, with other values; keep one of the two");
                return Err(row.error(why).into());
            }
        }
        if batch.len() == BATCH {
            write(tx, config, std::mem::take(&mut batch), &mut imported).await?;
            progress(seen.len() as u64);
        }
    }
    write(tx, config, batch, &mut imported).await?;
    Ok(imported)
}

fn read(row: &FileRow, rules: &VisaRules, now: Time) -> Result<Dispute, FileError> {
    let wrong = |column: &str, expected: &str| match row.get(column) {
        Some(cell) => row.error(format!("{column} is '{}'; write {expected}", mask_cards(cell))),
        None => row.error(format!("{column} is empty; write {expected}")),
    };
    let number = row.id("visa_case_number")?.and_then(|number| number.parse().ok());
    let key = DisputeKey {
        visa_case_number: number.ok_or_else(|| wrong("visa_case_number", "the case number in digits"))?,
        role: row.get("role").and_then(|role| role.parse().ok()).ok_or_else(|| wrong("role", "issuer or acquirer"))?,
    };
    let assignment = row.get("assignment").and_then(|name| rules.assignment(name));
    let assignment = assignment
        .ok_or_else(|| wrong("assignment", "one that the resume table knows, such as AwaitDisputeResponse"))?;
    let assigned_at = row.get("assigned_at").map(str::parse::<Time>).transpose();
    let assigned_at = assigned_at.map_err(|_| wrong("assigned_at", "a time such as 2026-03-24T09:30:00Z"))?;
    let flagged = row.get("flagged").map_or(Ok(false), |flag| flag.to_lowercase().parse());
    // A spreadsheet with decimal commas saves 13.2 as 13,2.
    let condition = row.get("condition").map(|condition| condition.replace(',', "."));
    let is_code = |code: &String| code.len() < 10 && code.split('.').all(|part| part.parse::<u8>().is_ok());
    // A dispute that an item created has whatever condition Visa gave, or none, and batchq's own list says so.
    if assigned_at.is_none() && !condition.as_ref().is_some_and(is_code) {
        return Err(wrong("condition", "Visa's dispute condition, such as 13.2"));
    }
    let text = |column| row.get(column).map(|text| mask_cards(&unguarded(text)).into_owned());
    Ok(Dispute {
        condition: condition.map(|condition| mask_cards(&condition).into_owned()),
        member_case_number: row.id("member_case_number")?.map(unguarded),
        amount: row.decimal("amount")?,
        currency: text("currency"),
        merchant: text("merchant"),
        respond_by: row.date("respond_by")?.map(day).filter(|_| !assignment.is_resolved()),
        reason: text("reason"),
        arn: row.id("arn")?.map(Into::into),
        retrieval_reference_number: row.id("retrieval_reference_number")?.map(Into::into),
        case_status: text("case_status"),
        flag_reason: text("flag_reason"),
        // A spreadsheet drops their leading zeros.
        last_four: row.id("last_four")?.map(|digits| format!("{:0>4}", last_four(digits).replace('*', ""))),
        flagged: flagged.map_err(|_| wrong("flagged", "true or false"))?,
        assigned_at: assigned_at.unwrap_or(now),
        ..new_dispute(key, assignment, now)
    })
}

async fn write(tx: &mut Tx, config: &Config, batch: Vec<Dispute>, imported: &mut Imported) -> Result<()> {
    let mut known = disputes::load(tx, batch.iter().map(|dispute| dispute.key)).await?;
    let mut new = Vec::new();
    let mut changed = Vec::new();
    for file in batch {
        let Some(stored) = known.remove(&file.key) else {
            new.push(StoredDispute::new(file));
            continue;
        };
        let old = stored.dispute;
        let dispute = Dispute {
            // The file's date belongs to the file's assignment, which the dispute may have left.
            respond_by: file.respond_by.filter(|_| file.assignment == old.assignment).or(old.respond_by),
            condition: file.condition.or(old.condition),
            member_case_number: file.member_case_number.or(old.member_case_number),
            amount: file.amount.or(old.amount),
            currency: file.currency.or(old.currency),
            merchant: file.merchant.or(old.merchant),
            last_four: file.last_four.or(old.last_four),
            updated_at: file.updated_at,
            ..old
        };
        changed.push(StoredDispute { dispute, ..stored });
    }
    imported.added += new.len() as i64;
    imported.updated += changed.len() as i64;
    disputes::pass_on_deadlines(tx, config, new.iter().chain(&changed)).await?;
    new.iter_mut().chain(&mut changed).for_each(|stored| stored.listed = true);
    words::add(tx, new.iter().chain(&changed).map(|stored| &stored.dispute)).await?;
    Ok(disputes::save(tx, &new, &changed).await?)
}

impl std::fmt::Display for Imported {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Added {} and updated {}", counted(self.added, "dispute"), thousands(self.updated))?;
        match Vec::from_iter(self.passed_over.iter().cloned()) {
            names if names.is_empty() => Ok(()),
            names => write!(f, "; passed over the unknown columns {}", names.join(", ")),
        }
    }
}
