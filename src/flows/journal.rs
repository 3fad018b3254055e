//! The journal of effects: what calls, windows and files have done for the rows that can come again.
//!
//! An entry is known by its row and by its step's identity. It is binding until the record is edited in a way that
//! could reach that step: whatever a lookup, the clock or a new step makes of the row meanwhile, the effect stands.
//! After such an edit it counts only for the input that it was made with, and other input gets the next version.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    identity::{StepId, Twin},
    row::{AddedFields, Row},
    spill::Spill,
    to::ReservedName,
};
use crate::{
    engine::{Origin, Work},
    model::{RowName, RowSource, Time},
    store::{Db, Json, Result, Tx, rows, sql},
};

/// Leaves out the rows that are still to be converted.
const IS_ENTRY: &str = "substr(m.step, 1, 1) = '_'";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct JournalEntry {
    /// The root of its row's name.
    pub row: String,
    /// Its step's identity, after those of the calls that it is nested in. Each starts with an underscore.
    pub step: String,
    pub version: u32,
    pub title: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    pub is_binding: bool,
    /// The row that a call was made with, as JSON, where that can be needed again.
    pub input: Option<String>,
    /// The key that a call may have been sent with by release 0.1.
    pub legacy_key: Option<String>,
    pub effect: Effect,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub enum Effect {
    /// The call has not been made, or has failed.
    #[default]
    None,
    /// It may have been acted on, so it is repeated as it was.
    InDoubt,
    Answered(Value),
    /// With this result and HTTP status, which its conditions have yet to judge without an error.
    Unjudged(Value, Option<u16>),
    /// With this error and for good, in a batch run. Only an operator's retry asks again.
    Refused(String),
    /// Its SQL has committed, and its row is rejected with this error.
    Investigated(String),
    /// A window's totals, and the key, the time and the amounts that it has counted.
    Counted(AddedFields, Option<(String, Time, Vec<String>)>),
    File(ReservedName),
}

impl JournalEntry {
    pub fn new(row: &str, step: String, title: &str) -> Self {
        Self { row: row.into(), step, title: title.into(), is_binding: true, ..Self::default() }
    }

    pub fn of_step(row: &str, step: String, id: &StepId) -> Self {
        Self { when: id.own().when.clone(), ..Self::new(row, step, &id.own().title) }
    }

    /// For input that none of the step's earlier entries was made with.
    pub fn next(row: &str, step: String, id: &StepId, entries: &[Self]) -> Self {
        let version = entries.iter().filter(|entry| entry.step == step).map(|entry| entry.version + 1).max();
        Self { version: version.unwrap_or(0), ..Self::of_step(row, step, id) }
    }

    fn name(&self) -> String {
        if self.version == 0 { self.step.clone() } else { format!("{}-{}", self.step, self.version) }
    }

    /// What a call's receiver knows it by.
    pub fn key(&self) -> String {
        self.legacy_key.clone().unwrap_or_else(|| format!("{}{}", self.row, self.name()))
    }

    pub fn input(&self) -> Option<Row> {
        serde_json::from_str(self.input.as_ref()?).ok()
    }

    /// Whether it is a call that has, or may have, taken effect.
    pub fn was_made(&self) -> bool {
        matches!(self.effect, Effect::Answered(_) | Effect::Unjudged(..) | Effect::Investigated(_) | Effect::InDoubt)
    }
}

/// A step's name among a row's entries. `outer` is that of the call that its flow is nested in, if any.
///
/// Steps that do just the same are numbered. Each keeps the number that has its `when` or its title, and the rest go by
/// their order.
pub fn step_name(outer: &str, id: &StepId, entries: &[JournalEntry]) -> String {
    let is_noted = |digest: &&String| entries.iter().any(|entry| entry.step.starts_with(&format!("{outer}_{digest}")));
    let digest = [&id.digest].into_iter().chain(&id.aliases).find(|digest| !id.aliases.is_empty() && is_noted(digest));
    let digest = digest.unwrap_or(&id.digest);
    let name = |number: usize| match number {
        0 => format!("{outer}_{digest}"),
        _ => format!("{outer}_{digest}{number}"),
    };
    if entries.is_empty() {
        return name(id.position);
    }
    let mut free = Vec::from_iter((0..id.twins.len() + entries.len()).map(name));
    let surest_first: [fn(&Twin, &JournalEntry) -> bool; 4] = [
        |twin, entry| twin.when == entry.when && twin.title == entry.title,
        |twin, entry| twin.when == entry.when && twin.when.is_some(),
        |twin, entry| twin.title == entry.title,
        |twin, entry| twin.when == entry.when,
    ];
    let mut names = vec![None; id.twins.len()];
    for is_like in surest_first {
        for (twin, own) in id.twins.iter().zip(&mut names).filter(|(_, own)| own.is_none()) {
            let is_its = |name: &String| entries.iter().any(|entry| entry.step == *name && is_like(twin, entry));
            *own = free.iter().position(is_its).map(|at| free.remove(at));
        }
    }
    let unnamed_before = names[..id.position].iter().filter(|name| name.is_none()).count();
    names.swap_remove(id.position).unwrap_or_else(|| free.swap_remove(unnamed_before))
}

/// The entries of a chunk's rows.
#[derive(Default)]
pub struct Journal {
    by_row: HashMap<String, Vec<JournalEntry>>,
    /// Those that belong with the work's open transaction, each with its row's place in the chunk.
    pub unsaved: Vec<(usize, JournalEntry)>,
}

impl Journal {
    pub async fn recall(db: &Db, origins: &[Origin]) -> Result<Self> {
        let rows = Vec::from_iter(origins.iter().map(|origin| RowName::of(&origin.name).root));
        Ok(Self { by_row: of_rows(&mut db.read().await?, &rows).await?, unsaved: Vec::new() })
    }

    pub fn of(&self, row: &str) -> &[JournalEntry] {
        self.by_row.get(row).map_or(&[], Vec::as_slice)
    }

    /// The step's name for this row, and all of the row's entries.
    pub fn find(&self, RowName { root, call, .. }: RowName, id: &StepId) -> (String, &[JournalEntry]) {
        // A flow that is called again with other input keeps the answers whose own input is the same.
        let outer = call.split('-').next().unwrap_or_default();
        (step_name(outer, id, self.of(root)), self.of(root))
    }

    /// Commits what the work has begun in our database, before it waits for anything outside.
    pub async fn commit(&mut self, work: &mut Work) -> anyhow::Result<()> {
        if !work.has_begun() && self.unsaved.is_empty() {
            return Ok(());
        }
        self.save(work).await?;
        work.checkpoint().await
    }

    pub async fn save(&mut self, work: &mut Work) -> Result<()> {
        let entries = Vec::from_iter(self.unsaved.drain(..).map(|(_, entry)| entry));
        if entries.is_empty() { Ok(()) } else { keep(work.tx().await?, &entries).await }
    }
}

fn spill_of(row: &str) -> Spill {
    match RowName::of(row).source {
        RowSource::Run { spill, .. } => Spill(spill),
        _ => Spill::LIVE,
    }
}

fn by_row(found: Vec<Json<JournalEntry>>) -> HashMap<String, Vec<JournalEntry>> {
    let mut by_row = HashMap::<_, Vec<_>>::new();
    found.into_iter().for_each(|Json(entry)| by_row.entry(entry.row.clone()).or_default().push(entry));
    by_row
}

pub async fn of_rows(tx: &mut Tx, rows: &[&str]) -> Result<HashMap<String, Vec<JournalEntry>>> {
    let select = format!(
        "SELECT m.given FROM @rows CROSS JOIN bq_journal m WHERE m.spill = v.spill AND m.row_name = v.name AND {IS_ENTRY}"
    );
    tx.all(sql!(select).with(rows!(rows, |row| { name: row, spill: spill_of(row).0 }))).await.map(by_row)
}

/// The names of the first rows after `after` that have entries in the spill.
pub async fn rows_after(tx: &mut Tx, spill: Spill, after: &str, max: usize) -> Result<Vec<String>> {
    let select =
        "SELECT DISTINCT row_name FROM bq_journal WHERE spill = $1 AND row_name > $2 ORDER BY row_name LIMIT $3";
    tx.all(sql!(select, spill.0, after, max)).await
}

/// Adds or replaces them. A single row has none, since it never comes again.
pub async fn keep(tx: &mut Tx, entries: &[JournalEntry]) -> Result<()> {
    let now = tx.now();
    let lasting = entries.iter().filter(|entry| RowName::of(&entry.row).source != RowSource::Single);
    let rows = rows!(lasting, |entry| {
        row_name: entry.row, step: entry.name(), given: Json(entry), spill: spill_of(&entry.row).0, at: now,
    });
    let mut upsert = rows.insert_into("bq_journal");
    upsert.push(" ON CONFLICT (spill, row_name, step) DO UPDATE SET given = excluded.given, at = excluded.at");
    tx.execute(upsert).await.map(drop)
}

pub async fn forget(tx: &mut Tx, spill: Spill, rows: &[&str]) -> Result<()> {
    let delete = sql!("DELETE FROM bq_journal WHERE spill = $1 AND row_name IN (SELECT name FROM @rows)", spill.0);
    tx.execute(delete.with(rows!(rows, |row| { name: row }))).await.map(drop)
}

pub async fn of_spill(tx: &mut Tx, spill: Spill) -> Result<HashMap<String, Vec<JournalEntry>>> {
    let select = sql!(format!("SELECT m.given FROM bq_journal m WHERE m.spill = $1 AND {IS_ENTRY}"), spill.0);
    tx.all(select).await.map(by_row)
}

/// For a run that an operator retries: the calls that were refused are made again.
pub async fn forgive(tx: &mut Tx, spill: Spill) -> Result<()> {
    let found = of_spill(tx, spill).await?.into_values().flatten();
    let refused = found.filter(|entry| matches!(entry.effect, Effect::Refused(_)));
    keep(tx, &Vec::from_iter(refused.map(|entry| JournalEntry { effect: Effect::None, ..entry }))).await
}
