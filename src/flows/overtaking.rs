//! A case that goes on with older rows must not overwrite those of a later ingestion or run.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{
    case::FlowCase,
    writes::{Write, WriteKind},
};
use crate::{
    config::Config,
    model::{CaseId, CaseKind, CaseStatus, Time},
    store::{self, Tx, from_row, sql},
};

/// How many of the flow's newest runs are looked at.
const MAX_LATER: usize = 1000;

struct LatestLoad {
    target: String,
    /// Empty for an ingestion, since those load in the order of their numbers, whatever their flows.
    flow: String,
    number: i64,
    at: Time,
}

from_row!(LatestLoad { target, flow, number, at });

impl LatestLoad {
    /// `flow` is that of the case, as it would be stored.
    fn is_after(&self, id: CaseId, flow: &str, opened: Time) -> bool {
        if self.flow == flow { self.number > id.number } else { self.at > opened }
    }

    fn words(&self) -> String {
        let kind = if self.flow.is_empty() { CaseKind::Ingest } else { CaseKind::Flow };
        let later = CaseId::new(kind, self.number);
        format!("{later} has loaded {} since, and these older rows would overwrite its newer ones", self.target)
    }
}

/// For each target, the newest ingestion and each flow's newest run that have loaded it. They outlive their cases.
pub struct LatestLoads(Vec<LatestLoad>);

impl LatestLoads {
    pub async fn read(tx: &mut Tx) -> store::Result<Self> {
        tx.all(sql!("SELECT target, flow, number, at FROM bq_latest_loads ORDER BY at DESC")).await.map(Self)
    }

    /// In words, each of these targets that has been loaded since an ingestion case was opened.
    pub fn after(&self, id: CaseId, opened: Time, targets: &[String]) -> Vec<String> {
        let later =
            |target: &String| self.0.iter().find(|load| load.target == *target && load.is_after(id, "", opened));
        targets.iter().filter_map(later).map(LatestLoad::words).collect()
    }
}

/// `flow` is `None` for an ingestion case.
pub async fn note_loads(tx: &mut Tx, id: CaseId, flow: Option<&str>, targets: Vec<String>) -> store::Result<()> {
    let note = "INSERT INTO bq_latest_loads (target, flow, number, at) VALUES ($1, $2, $3, $4)
        ON CONFLICT (target, flow) DO UPDATE SET number = $3, at = $4 WHERE bq_latest_loads.number <= $3";
    for target in BTreeSet::from_iter(targets) {
        tx.execute(sql!(note, target, flow.unwrap_or_default(), id.number, tx.now())).await?;
    }
    Ok(())
}

/// What a run has written to so far. An ingestion speaks for its run.
pub fn loaded_by(config: &Config, case: &FlowCase) -> Vec<String> {
    let titles = case.progress.delivered();
    let may_have_written = case.progress.ingestion.is_none() && (case.progress.is_spilled || !titles.is_empty());
    let Some(flow) = config.flows.get(&case.name).filter(|_| may_have_written) else { return Vec::new() };
    let writes = Write::all_of(config, flow).into_iter().filter(|write| write.is_among(&titles) != Some(false));
    writes.map(|write| write.target).collect()
}

/// In words, the later case whose rows this run would overwrite.
pub async fn of(tx: &mut Tx, config: &Config, case: &FlowCase) -> Result<Option<String>> {
    let progress = &case.progress;
    let is_at_risk = progress.is_under_way() && progress.ingestion.is_none();
    let Some(flow) = config.flows.get(&case.name).filter(|_| is_at_risk) else { return Ok(None) };
    let destinations = progress.counts.destinations.iter().enumerate();
    let owed = Vec::from_iter(destinations.filter(|(at, _)| !progress.finished.contains(at)).map(|(_, to)| &to.to));
    let mut writes = Write::all_of(config, flow);
    writes.retain(|write| write.needs_order() && write.is_among(&owed).unwrap_or(progress.has_steps_left()));
    let Some(first) = writes.first() else { return Ok(None) };

    // Other parameters select other rows. Once later runs may have been pruned, theirs are not known.
    let is_selective = !progress.parameters.is_empty() || progress.row.is_some();
    let can_compare = is_selective && tx.now().since(case.created_at) < config.retention;
    let overwrites = |load: &&LatestLoad| {
        let is_hit = |write: &Write| write.kind == WriteKind::Replaces || load.flow != case.name || !can_compare;
        load.is_after(case.id, &case.name, case.created_at)
            && writes.iter().any(|write| write.target == load.target && is_hit(write))
    };
    if let Some(load) = LatestLoads::read(tx).await?.0.iter().find(overwrites) {
        return Ok(Some(load.words()));
    }
    let replaced = writes.iter().find(|write| write.kind == WriteKind::Replaces);
    for later in case.later(tx, MAX_LATER).await? {
        let has_same_rows = later.progress.parameters == progress.parameters && later.progress.row == progress.row;
        let is_ahead = matches!(later.status, CaseStatus::Active | CaseStatus::Completed);
        if let Some(write) = replaced.or(has_same_rows.then_some(first)).filter(|_| is_ahead) {
            return Ok(Some(format!(
                "{} has run since, and these older rows would overwrite its newer ones in {}",
                later.id, write.target
            )));
        }
    }
    Ok(None)
}

pub fn refusal(id: CaseId, overtaken: &str) -> String {
    format!("{overtaken}; to do that all the same, retry {id} with --anyway")
}
