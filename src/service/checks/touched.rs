//! The open work that another configuration would touch.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;

use crate::{
    config::Config,
    engine::{
        BATCH,
        cases::{self, AnyCase, places},
        counters::tallies::{self, Tally},
    },
    jobs::{self, JobCase},
    model::{
        CaseFilter, CaseId, CaseKind, CaseStatus, Direction, Paging, QueueName, State, and_others, counted, thousands,
    },
    service::Service,
    store::Tx,
};

#[derive(Serialize)]
pub struct TouchedWork {
    /// The one that the work belongs to.
    pub section: String,
    /// Of records or cases.
    pub count: i64,
    /// The sections that differ, among its own and those that it uses.
    pub because: Vec<String>,
    pub message: String,
}

/// A change from one configuration to another.
pub(super) struct Changeover<'a> {
    pub old: &'a Config,
    pub new: &'a Config,
    /// The sections that differ.
    pub changed: BTreeSet<&'a str>,
}

impl Changeover<'_> {
    pub async fn touched(&self, service: &Service) -> Result<Vec<TouchedWork>> {
        let tx = &mut service.db.read().await?;
        let mut touched = self.records(tx).await?;
        touched.extend(self.users_cases(tx).await?);
        for kind in [CaseKind::Job, CaseKind::Flow, CaseKind::Ingest] {
            touched.extend(self.cases(tx, CaseFilter { kind: Some(kind), open: true, ..CaseFilter::default() }).await?);
        }
        // A retry goes on with the rows of the run that failed.
        let failed =
            CaseFilter { kind: Some(CaseKind::Flow), status: Some(CaseStatus::Failed), ..CaseFilter::default() };
        touched.extend(self.cases(tx, failed).await?);
        Ok(touched)
    }

    /// `None` if neither the section nor anything that it uses differs.
    fn work(&self, section: &str, count: i64, what: &str) -> Option<TouchedWork> {
        let mut because = self.old.used_by(section);
        because.extend(self.new.used_by(section));
        because.retain(|used| self.changed.contains(used.as_str()));
        let how = match (self.old.has_section(section), self.new.has_section(section)) {
            _ if because.is_empty() => return None,
            (true, false) => "is removed".into(),
            (false, true) => "is added".into(),
            _ if because.contains(section) => "changes".into(),
            _ => format!("is touched by the change to {}", Vec::from_iter(because.iter().cloned()).join(", ")),
        };
        let message = format!("{section} {how}, and has {what}");
        Some(TouchedWork { section: section.into(), count, because: because.into_iter().collect(), message })
    }

    async fn records(&self, tx: &mut Tx) -> Result<Vec<TouchedWork>> {
        let mut open = BTreeMap::<String, [i64; 2]>::new();
        for tally in tallies::all(tx).await? {
            let has_failed = tally.state == State::Failed;
            if (has_failed || tally.state.is_unfinished()) && tally.present > 0 && !tally.queue.is_steps() {
                open.entry(section_of(tx, &tally).await?).or_default()[usize::from(has_failed)] += tally.present;
            }
        }
        let work = |(section, [waiting, failed]): (String, [i64; 2])| {
            let what = format!("{} and {} failed", counted(waiting, "unfinished record"), thousands(failed));
            self.work(&section, waiting + failed, &what)
        };
        Ok(open.into_iter().filter_map(work).collect())
    }

    async fn users_cases(&self, tx: &mut Tx) -> Result<Vec<TouchedWork>> {
        let mut open = BTreeMap::<_, i64>::new();
        for (name, step, definition, count) in places::counts_by_definition(tx).await? {
            let is_current = self.new.cases.get(&name).is_some_and(|case| case.written.1.as_str() == definition);
            *open.entry((name, step, is_current)).or_default() += count;
        }
        let work = |((name, step, is_current), count): ((String, String, bool), i64)| {
            let fate = match self.new.cases.get(&name) {
                _ if is_current => "",
                Some(case) if case.steps.named(&step).is_none() => {
                    "; the old steps stay in use, and the new lack this one"
                }
                _ => "; the old steps stay in use",
            };
            self.work(&format!("cases.{name}"), count, &format!("{} at {step}{fate}", counted(count, "open case")))
        };
        Ok(open.into_iter().filter_map(work).collect())
    }

    async fn cases(&self, tx: &mut Tx, filter: CaseFilter) -> Result<Vec<TouchedWork>> {
        let mut paging = Paging::first(BATCH, Direction::Ascending);
        // By section, and what would become of them: the first, and how many.
        let mut open = BTreeMap::<_, (CaseId, usize)>::new();
        loop {
            let page: Vec<AnyCase> = tx.all(cases::page(&filter, Paging { ..paging })).await?;
            let Some(last) = page.last() else { break };
            paging.after = Some(last.id);
            for case in page {
                let id = case.id;
                let place = match id.kind {
                    CaseKind::Job => (format!("jobs.{}", case.name), self.fate_of_job(&case.typed()?)),
                    CaseKind::Flow => (format!("flows.{}", case.name), String::new()),
                    _ => {
                        (format!("listeners.{}", case.progress["listener"].as_str().unwrap_or_default()), String::new())
                    }
                };
                open.entry(place).or_insert((id, 0)).1 += 1;
            }
        }
        let noun = match filter.kind {
            _ if !filter.open => "failed run",
            Some(CaseKind::Flow) => "open run",
            _ => "open case",
        };
        let work = |((section, fate), (first, count)): ((String, String), (CaseId, usize))| {
            let cases = counted(count as i64, noun);
            self.work(&section, count as i64, &format!("{cases} ({first}{}){fate}", and_others(count)))
        };
        Ok(open.into_iter().filter_map(work).collect())
    }

    fn fate_of_job(&self, case: &JobCase) -> String {
        let [old, new] = [self.old, self.new].map(|config| config.jobs.get(&case.name).map(|job| &job.access_group));
        let own = case.progress.parameters.access_group.as_deref().unwrap_or("none");
        if jobs::differs(self.new, case) {
            "; no node runs such a case until `case change` gives it the new definition".into()
        } else if jobs::missing_group(self.new, case).is_some() {
            format!("; no node runs such a case, since its access group {own} is gone")
        } else if new.is_some() && old != new {
            format!("; such a case keeps its access group ({own})")
        } else {
            String::new()
        }
    }
}

/// The one that has the handler of these records.
async fn section_of(tx: &mut Tx, Tally { queue, lane, .. }: &Tally) -> Result<String> {
    Ok(match queue.schedule() {
        Some(name) => format!("schedules.{name}"),
        None if *queue == QueueName::jobs()
            && let Some(case) = AnyCase::peek(tx, CaseId::of_tracker(*lane)).await? =>
        {
            format!("jobs.{}", case.name)
        }
        None => format!("queues.{queue}"),
    })
}
