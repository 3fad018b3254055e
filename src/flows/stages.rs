//! Taking a batch run through its stages. No destination gets a row until every row is through the steps.
//!
//! Until then a run that is cut off starts again from its source. One that makes calls cannot, because they may have
//! changed the source, so it screens and shelves its rows first, and goes on from where it was.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;

use super::{
    calls::Calls,
    case::{self, Counts, FlowCase, Interrupted},
    journal,
    library::Library,
    live::cells,
    load::Changes,
    pass::{Passed, pass},
    plan::Plan,
    rejects,
    run::{Run, of_load},
    run_cases::RunCases,
    shelf::{Part, Shelf},
    source::{Chunk, Files, Reader},
    to::{Loader, Out},
    upgrade,
};
use crate::{
    engine::{Failure, Origin, Stale, Work},
    model::{CaseId, CaseStatus, FlowStage, RecordId, Reject, RowName, Time, counted, thousands},
    store::{StoreError, is_shortage},
};

pub const CHUNK: usize = 1024;
/// How long a run keeps trying a database that is busy or cannot be reached, and how often.
const OUTAGE: Duration = Duration::from_secs(900);
const AGAIN: Duration = Duration::from_secs(2);

/// How an attempt has left its run.
pub enum Standing {
    Completed(Changes),
    Failed(String),
    Waits(Time),
    /// An operator has stopped or cancelled it.
    Interrupted,
}

/// It fails only if our own database does, or if the claim is lost.
pub async fn advance(library: &Library, work: &mut Work, id: CaseId, files: Option<Files>) -> Result<Standing> {
    upgrade::ensure(library).await?;
    let mut case = FlowCase::lock(work.tx().await?, id).await?;
    if case.status != CaseStatus::Active {
        work.roll_back();
        return Ok(if case.status == CaseStatus::Completed {
            Standing::Completed(case.progress.changes)
        } else {
            Standing::Interrupted
        });
    }
    case.progress.attempt += 1;
    case.save(work.tx().await?).await?;
    work.checkpoint().await?;
    let mut run = Run { library, work, case, files: files.map(Arc::new), saved_at: Instant::now() };
    let ended = match run.proceed().await {
        Ok(()) => Ok(Standing::Completed(run.case.progress.changes)),
        Err(error) => run.fail(error).await,
    };
    work.roll_back();
    ended.or_else(|error| if error.is::<Interrupted>() { Ok(Standing::Interrupted) } else { Err(error) })
}

pub fn too_many_rejects(rejected: i64, allowed: i64, example: &Reject) -> anyhow::Error {
    anyhow!("{} rejected, and the tolerance is {}; among them {example}", counted(rejected, "row"), thousands(allowed))
}

impl Run<'_> {
    async fn fail(&mut self, error: anyhow::Error) -> Result<Standing> {
        let is_ours = error.downcast_ref::<StoreError>().is_some_and(|error| !error.is_the_values());
        if is_ours || error.is::<Interrupted>() || error.is::<Stale>() {
            return Err(error);
        }
        self.work.roll_back();
        // What is in memory may be ahead of what was committed, or behind a load whose answer was lost.
        self.case = self.hold().await?;
        let (now, words) = (self.now(), format!("{error:#}"));
        let failure = error.downcast_ref::<Failure>();
        // What is no fault of the run's, such as a receiver's request to wait, is waited for however long it takes.
        let excuse = failure.filter(|failure| failure.is_excused);
        let passes = failure.is_some_and(Failure::is_outage) || is_shortage(&words);
        let outage_since = &mut self.case.progress.outage_since;
        let standing = if excuse.is_some() || (passes && now.distance(*outage_since.get_or_insert(now)) < OUTAGE) {
            self.case.error = Some(format!("{words}; trying again"));
            Standing::Waits(now + excuse.and_then(|failure| failure.retry_after).unwrap_or(AGAIN))
        } else {
            (self.case.status, self.case.error) = (CaseStatus::Failed, Some(words.clone()));
            Standing::Failed(words)
        };
        case::save(self.work.tx().await?, &mut self.case).await?;
        self.work.checkpoint().await.map(|()| standing)
    }

    async fn proceed(&mut self) -> Result<()> {
        let plan = Plan::new(self.library, &self.case.name, None).await?;
        self.recover().await?;
        plan.require_receipts().await?;
        if self.case.progress.is_under_way() {
            self.take_up(&plan).await?;
        } else {
            let reader = self.start(&plan).await?;
            self.require_file_names(&plan).await?;
            if plan.has_calls() { self.shelve(&plan, reader).await? } else { self.stream(&plan, reader).await? }
        }
        let (config, shelf) = (self.library.config().clone(), self.shelf()?);
        if let Some(desks) = &mut self.work.desks {
            desks.cases = Arc::new(RunCases { desk: desks.cases.clone(), config, shelf });
        }
        if self.case.progress.stage == FlowStage::Steps {
            while let Some((number, chunk)) = self.shelf()?.next(self.work.db(), Part::Source, None).await? {
                self.work_on(&plan, chunk, None).await?;
                self.shelf()?.remove(self.work.tx().await?, Part::Source, number).await?;
                self.report().await?;
            }
            self.end_steps(&plan)?;
            self.enter(FlowStage::Deliver).await?;
        }
        self.deliver(&plan).await?;
        (self.case.status, self.case.error) = (CaseStatus::Completed, None);
        self.enter(FlowStage::Done).await
    }

    pub async fn enter(&mut self, stage: FlowStage) -> Result<()> {
        self.case.progress.enter(stage, self.work.db().now());
        self.save().await
    }

    async fn start(&mut self, plan: &Plan) -> Result<Reader> {
        let (id, tx) = (self.case.id, self.work.tx().await?);
        rejects::clear(tx, id, 0).await?;
        let (shelf, progress) = (Shelf::new(tx, id).await?, &mut self.case.progress);
        (progress.shelf, progress.expected, progress.counts_before) = (Some(shelf), None, None);
        progress.counts =
            Counts { steps: plan.step_tallies(), destinations: plan.outlet_tallies(), ..Counts::default() };
        self.enter(FlowStage::Read).await?;
        let most_rows = plan.steps.iter().filter_map(|step| Some(step.call()?.appetite())).fold(CHUNK, usize::min);
        let reader = match (&self.files, &self.case.progress.row) {
            (Some(files), _) => {
                let files = files.clone();
                self.watching(Reader::of_files(files, plan, most_rows)).await?
            }
            (None, Some(row)) => Reader::of_row(row.clone()),
            (None, None) => {
                let select = self.library.select(&self.case.name, &self.case.progress.parameters).await?;
                plan.require("the select", select.columns())?;
                self.watching(Reader::of_select(select, most_rows)).await?
            }
        };
        self.case.progress.expected = Some(reader.expected);
        Ok(reader)
    }

    /// Goes on with a run that cannot start again.
    async fn take_up(&mut self, plan: &Plan) -> Result<()> {
        let (id, progress) = (self.case.id, &mut self.case.progress);
        progress.counts = progress.counts_before.take().unwrap_or(std::mem::take(&mut progress.counts));
        let titles = Vec::from_iter(progress.counts.destinations.iter().map(|tally| tally.to.as_str()));
        if !titles.iter().eq(plan.outlets.iter().map(|(title, _)| title)) {
            bail!(
                "the flow's destinations have changed since the run began; put them back as they were: {}",
                titles.join(", ")
            );
        }
        if !progress.counts.steps.iter().map(|tally| &tally.step).eq(plan.steps.iter().map(|step| &step.title)) {
            progress.counts.steps = plan.step_tallies();
        }
        let (stage, rejected) = (progress.stage, progress.counts.rejected);
        rejects::clear(self.work.tx().await?, id, rejected).await?;
        self.enter(stage).await
    }

    /// The first database's tables are staged as the rows come. Only the other destinations' rows are shelved.
    async fn stream(&mut self, plan: &Plan, mut reader: Reader) -> Result<()> {
        let mut loader = self.loader(plan, |_| true).await?;
        self.enter(FlowStage::Steps).await?;
        loop {
            match reader.next().await {
                Ok(Some(chunk)) => self.work_on(plan, chunk, loader.as_mut()).await?,
                Ok(None) => break,
                Err(error) => return self.save().await.and(Err(error)),
            }
            self.report().await?;
        }
        self.end_steps(plan)?;
        match loader {
            Some(loader) => self.commit_tables(plan, loader).await,
            None => {
                self.confirm_files().await?;
                self.enter(FlowStage::Deliver).await
            }
        }
    }

    /// Leaves what is to be kept of the chunk in the transaction.
    async fn work_on(&mut self, plan: &Plan, chunk: Chunk, mut loader: Option<&mut Loader<'_>>) -> Result<()> {
        let (before, size, id) = (self.case.progress.counts.clone(), chunk.len() as i64, self.case.id);
        let mut context = self.context(plan)?;
        context.spelling = chunk.spelling.unwrap_or(context.spelling);
        if self.case.progress.is_shelved {
            let origin = |row| Origin {
                id: RecordId(row),
                name: RowName::in_run(id, context.shelf.0, row),
                key: None,
                attempt: 1,
            };
            context.origins = (before.read + 1..).take(chunk.rows.len()).map(origin).collect();
        }
        let Passed { outs, rejects, unsettled, steps, .. } = pass(plan, self.work, &context, chunk.rows).await?;
        // As a reject, its row would be sent again under a new key.
        if let Some((at, (failure, row))) = unsettled.first().and_then(|at| rejects.get_key_value(at)) {
            bail!(
                "{} failed without being refused, and a retry repeats each with the same key; among them {}",
                counted(unsettled.len() as i64, "call"),
                Reject::of_row(&chunk.file, chunk.lines[*at], &failure.error, row)
            );
        }
        let stepped = rejects
            .iter()
            .map(|(at, (failure, row))| Reject::of_row(&chunk.file, chunk.lines[*at], &failure.error, row));
        let mut rejects: Vec<_> = stepped.chain(chunk.unread).collect();
        rejects.sort_by_key(|reject| reject.line);
        let (rejects, counts) = (Vec::from_iter((before.rejected..).zip(rejects)), &mut self.case.progress.counts);
        (counts.read, counts.rejected) = (counts.read + size, counts.rejected + rejects.len() as i64);
        for (sum, step) in counts.steps.iter_mut().zip(steps) {
            (sum.came, sum.out, sum.rejected) =
                (sum.came + step.tally.came, sum.out + step.tally.out, sum.rejected + step.tally.rejected);
        }
        if let Some((_, example)) = rejects.first() {
            let (rejected, allowed) = (counts.rejected, self.allowed_rejects(plan));
            if rejected > allowed {
                self.work.roll_back();
                self.case.progress.counts_before = Some(before);
                rejects::save(self.work.tx().await?, id, &rejects).await?;
                self.save().await?;
                return Err(too_many_rejects(rejected, allowed, example));
            }
            rejects::save(self.work.tx().await?, id, &rejects).await?;
        }
        let file: Arc<str> = chunk.file.into();
        for (at, mut outs) in outs.into_iter().enumerate().filter(|(_, outs)| !outs.is_empty()) {
            for (row, out) in &mut outs {
                if let Out::Cells(cells) = out {
                    cells.place = Some((file.clone(), chunk.lines[*row]));
                }
            }
            self.case.progress.counts.destinations[at].rows += outs.len() as i64;
            match &mut loader {
                Some(loader) if loader.outlets().contains(&at) => loader.add(at, cells(outs)).await.map_err(of_load)?,
                _ => {
                    let rows: Vec<Value> = outs.into_iter().map(|(_, out)| plan.outlets[at].1.json(out)).collect();
                    context.shelf.put(self.work.tx().await?, Part::Outlet(at), before.read, rows.len(), &rows).await?;
                }
            }
        }
        if !context.origins.is_empty() {
            let rows = Vec::from_iter(context.origins.iter().map(|origin| origin.name.as_str()));
            let entries = journal::of_rows(self.work.tx().await?, &rows).await?;
            self.case.progress.counts.calls += Calls::among(&entries).made;
            journal::forget(self.work.tx().await?, context.shelf, &rows).await?;
        }
        Ok(())
    }

    pub fn allowed_rejects(&self, plan: &Plan) -> i64 {
        plan.root().config.tolerance.of(self.case.progress.expected.unwrap_or(0))
    }

    /// Rows that a manifest promised and no file holds count against the tolerance too.
    pub fn end_steps(&self, plan: &Plan) -> Result<()> {
        let (Counts { read, rejected, .. }, expected) =
            (&self.case.progress.counts, self.case.progress.expected.unwrap_or(0));
        let allowed = self.allowed_rejects(plan);
        ensure!(
            (read - expected).abs() + rejected <= allowed,
            "count mismatch: {} of {} were read and {} rejected, and the tolerance is {}",
            thousands(*read),
            counted(expected, "row"),
            thousands(*rejected),
            thousands(allowed)
        );
        Ok(())
    }
}
