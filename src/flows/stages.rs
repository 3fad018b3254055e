//! Taking a batch run through its stages. No destination gets a row until every row is through the steps.
//!
//! Until then a run that is cut off starts again from its source. One that makes calls cannot, because they may have
//! changed the source, so it screens and spills its rows first, and goes on from where it was.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use serde_json::Value;

use super::{
    calls::Calls,
    case::{self, FileCount, FlowCase, Interrupted, RunCounts},
    ending,
    growth::TooHeavy,
    journal,
    library::Library,
    load::RowChanges,
    pass::{Passed, pass},
    plan::FlowPlan,
    rejects,
    run::{FlowRunner, of_load},
    run_cases::RunCases,
    source::{CHUNK, Chunk, ChunkReader, Files},
    spill::Spill,
    to::{Loader, Out, cells},
    tolerance, upgrade,
};
use crate::{
    engine::{Failure, Origin, Stale, Work, cases::places},
    model::{CaseId, CaseStatus, FlowStage, Provenance, RecordId, RowName, Time, TraceKind, counted},
    store::{StoreError, is_shortage},
};

/// How long a run keeps trying a database that is busy or cannot be reached, and how often, unless its listener says.
const OUTAGE: Duration = Duration::from_secs(900);
const AGAIN: Duration = Duration::from_secs(2);

/// How an attempt has left its run.
pub enum RunOutcome {
    Completed(RowChanges),
    Failed(String),
    Waits(Time),
    /// An operator has stopped or cancelled it.
    Interrupted,
}

/// It fails only if our own database does, or if the claim is lost.
pub async fn advance(library: &Library, work: &mut Work, id: CaseId, files: Option<Files>) -> Result<RunOutcome> {
    upgrade::ensure(library).await?;
    let mut case = FlowCase::lock(work.tx().await?, id).await?;
    if case.status != CaseStatus::Active {
        work.roll_back();
        let is_done = case.status == CaseStatus::Completed;
        return Ok(if is_done { RunOutcome::Completed(case.progress.changes) } else { RunOutcome::Interrupted });
    }
    case.progress.attempt += 1;
    case.save(work.tx().await?).await?;
    work.checkpoint().await?;
    let mut run = FlowRunner::new(library, work, case, files);
    let ended = match run.proceed().await {
        Ok(()) => Ok(RunOutcome::Completed(run.case.progress.changes)),
        Err(error) => run.fail(error).await,
    };
    work.roll_back();
    ended.or_else(|error| if error.is::<Interrupted>() { Ok(RunOutcome::Interrupted) } else { Err(error) })
}

impl FlowRunner<'_> {
    async fn fail(&mut self, error: anyhow::Error) -> Result<RunOutcome> {
        let is_ours = error.downcast_ref::<StoreError>().is_some_and(|error| !error.is_the_values());
        if is_ours || error.is::<Interrupted>() || error.is::<Stale>() {
            return Err(error);
        }
        self.work.roll_back();
        self.lock = None;
        // What is in memory may be ahead of what was committed, or behind a load whose answer was lost.
        let stored = self.hold().await?;
        let unsaved = std::mem::replace(&mut self.case, stored).progress;
        if !self.case.progress.is_under_way() {
            // It will start again, and meanwhile shows what it found.
            self.case.progress.counts = unsaved.counts;
            self.save_rejects().await?;
        }
        let now = self.now();
        let mut words = format!("{error:#}");
        let (outage, again) = self.files.as_ref().map_or((OUTAGE, AGAIN), |files| (files.outage, files.poll));
        let failure = error.downcast_ref::<Failure>();
        // What is no fault of the run's, such as a receiver's request to wait, is waited for however long it takes.
        let excuse = failure.filter(|failure| failure.is_excused);
        let passes = failure.is_some_and(Failure::is_outage) || is_shortage(&words);
        let outage_since = &mut self.case.progress.outage_since;
        let standing = if excuse.is_some() || (passes && now.distance(*outage_since.get_or_insert(now)) < outage) {
            self.case.progress.load_started.take_if(|_| self.case.progress.stage == FlowStage::Steps);
            self.case.error = Some(format!("{words}; trying again"));
            RunOutcome::Waits(now + excuse.and_then(|failure| failure.retry_after).unwrap_or(again))
        } else {
            if self.case.progress.committing.is_some() {
                words += "; an attempt that was cut off may have loaded all the rows";
            }
            for to in self.case.progress.served() {
                words += &format!("; {} has had {} already", to.to, counted(to.delivered, "row"));
            }
            (self.case.status, self.case.error) = (CaseStatus::Failed, Some(words.clone()));
            RunOutcome::Failed(words)
        };
        case::save(self.work.tx().await?, &mut self.case).await?;
        ending::announce(self.work.tx().await?, self.library.config(), &self.case).await?;
        self.work.checkpoint().await.map(|()| standing)
    }

    async fn proceed(&mut self) -> Result<()> {
        let plan = FlowPlan::new(self.library, &self.case.name, None).await?;
        self.recover().await?;
        // A lone table finds out as it is locked, and from then on its run does not stage its rows anew at each look.
        if plan.has_calls() || plan.outlets.len() > 1 || self.case.error.is_some() {
            plan.require_receipts().await?;
        }
        if self.case.progress.is_under_way() {
            self.take_up(&plan).await?;
        } else {
            self.start(&plan).await?;
            self.require_file_names(&plan).await?;
            if plan.has_calls() {
                let reader = self.reader(&plan, &[]).await?;
                self.spill_source(&plan, reader).await?;
            } else {
                self.stream(&plan).await?;
            }
        }
        let spill = self.spill()?;
        if let Some(apis) = &mut self.work.apis {
            apis.cases = Arc::new(RunCases { api: apis.cases.clone(), spill });
        }
        if self.case.progress.stage == FlowStage::Steps {
            while let Some((number, chunk)) = spill.source().next(self.work.db(), None).await? {
                self.work_on_spilled(&plan, number, chunk).await?;
                self.report().await?;
            }
            self.end_source(&plan)?;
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

    async fn start(&mut self, plan: &FlowPlan) -> Result<()> {
        plan.check_renames()?;
        let tx = self.work.tx().await?;
        rejects::clear(tx, self.case.id, 0).await?;
        let progress = &mut self.case.progress;
        progress.spill = Some(Spill::new(tx, self.case.id).await?);
        progress.expected = self.files.as_ref().and_then(|files| files.expected);
        progress.load_started = None;
        progress.counts_before = None;
        progress.counts =
            RunCounts { steps: plan.step_tallies(), destinations: plan.outlet_tallies(), ..RunCounts::default() };
        progress.finished.clear();
        if let Some(files) = &self.files {
            let mut unfed = plan.entries.clone();
            for source in &files.sources {
                let entry = plan.entry_for(&source.input.name)?;
                unfed.retain(|other| *other != entry);
                let count = source.expected.map(|expected| FileCount { expected, ..FileCount::default() });
                progress.counts.files.extend(count.map(|count| (source.input.name.clone(), count)));
            }
            // A table for which there is no file is not replaced by nothing.
            let outlets = unfed.into_iter().flat_map(|entry| plan.outlets_of(entry));
            progress.finished.extend(outlets.filter(|at| plan.outlets[*at].1.table().is_some()));
        }
        self.enter(FlowStage::Read).await
    }

    /// `loading` are the destinations whose rows are staged as they come.
    async fn reader(&mut self, plan: &FlowPlan, loading: &[usize]) -> Result<ChunkReader> {
        let max_rows = plan.steps.iter().filter_map(|step| Some(step.call()?.appetite())).fold(CHUNK, usize::min);
        let (reader, count) = match (&self.files, &self.case.progress.row) {
            (Some(files), _) => return ChunkReader::of_files(files, plan, loading, max_rows),
            (None, Some(row)) => {
                let body = places::body(&mut self.work.db().read().await?, self.case.id).await?;
                (ChunkReader::of_row(body.map_or_else(|| Ok(row.clone()), |body| serde_json::from_str(&body))?), 1)
            }
            (None, None) => {
                let select = plan.select(self.library, &self.case.progress.parameters).await?;
                self.watching(ChunkReader::of_select(select, max_rows)).await?
            }
        };
        self.case.progress.expected = Some(count);
        Ok(reader)
    }

    /// Goes on with a run that cannot start again.
    async fn take_up(&mut self, plan: &FlowPlan) -> Result<()> {
        let progress = &mut self.case.progress;
        progress.counts = progress.counts_before.take().unwrap_or(std::mem::take(&mut progress.counts));
        let titles = Vec::from_iter(progress.counts.destinations.iter().map(|tally| tally.to.as_str()));
        if !titles.iter().eq(plan.outlets.iter().map(|(title, _)| title)) {
            let titles = titles.join(", ");
            bail!("the flow's destinations have changed since the run began; put them back as they were: {titles}");
        }
        if !progress.counts.steps.iter().map(|tally| &tally.step).eq(plan.steps.iter().map(|step| &step.title)) {
            progress.counts.steps = plan.step_tallies();
        }
        rejects::clear(self.work.tx().await?, self.case.id, progress.counts.rejected).await?;
        self.enter(self.case.progress.stage).await
    }

    /// The first database's tables are staged as the rows come. Only the other destinations' rows are spilled.
    async fn stream(&mut self, plan: &FlowPlan) -> Result<()> {
        let tables = Loader::together(plan.tables().filter(|(at, _)| !self.case.progress.finished.contains(at)));
        let mut reader = self.reader(plan, &Vec::from_iter(tables.iter().map(|(at, _)| *at))).await?;
        self.enter(FlowStage::Steps).await?;
        let mut loader = self.loader(plan, tables).await?;
        while let Some(chunk) = self.watching(reader.next()).await? {
            let mut parts = vec![chunk];
            while let Some(part) = parts.pop() {
                let copy = (plan.may_grow() && part.rows.len() > 1).then(|| part.copy());
                match (self.work_on(plan, part, loader.as_mut(), copy.is_some()).await, copy) {
                    (Err(error), Some(copy)) if error.is::<TooHeavy>() => parts.extend(copy.halves().into_iter().rev()),
                    (worked, _) => worked?,
                }
                self.report().await?;
            }
        }
        self.end_source(plan)?;
        match loader {
            Some(loader) => self.commit_tables(plan, loader).await,
            None => {
                self.confirm_files().await?;
                self.enter(FlowStage::Deliver).await
            }
        }
    }

    /// Takes it out of the spill, or else puts its halves in its place.
    async fn work_on_spilled(&mut self, plan: &FlowPlan, mut number: i64, chunk: Chunk) -> Result<()> {
        let source = self.spill()?.source();
        let can_split = chunk.rows.len() > 1;
        let mut halves = None;
        match self.work_on(plan, chunk, None, can_split).await {
            Err(error) if error.is::<TooHeavy>() => {
                self.work.roll_back();
                let same = source.next::<Chunk>(self.work.db(), Some(number - 1)).await?;
                halves = same.map(|(_, chunk)| chunk.halves());
            }
            worked => worked.map(|()| self.work.note_progress())?,
        }
        let tx = self.work.tx().await?;
        source.remove(tx, number).await?;
        for half in halves.into_iter().flatten() {
            source.put(tx, number, half.len(), &half).await?;
            number += half.len() as i64;
        }
        Ok(())
    }

    /// Leaves what is to be kept of the chunk in the transaction. One that `can_split` may be [`TooHeavy`].
    async fn work_on(
        &mut self,
        plan: &FlowPlan,
        mut chunk: Chunk,
        mut loader: Option<&mut Loader<'_>>,
        can_split: bool,
    ) -> Result<()> {
        let size = chunk.len();
        let first = self.case.progress.counts.read;
        let before = self.case.progress.is_spilled.then(|| self.case.progress.counts.clone());
        let mut context = self.context_of(plan, &chunk)?;
        context.growth.set_limited(can_split);
        if self.case.progress.is_spilled {
            let name = |row| RowName::in_run(self.case.id, context.spill.0, row);
            let origin = |row| Origin { id: RecordId(row), name: name(row), key: None, attempt: 1 };
            context.origins = (first + 1..).take(chunk.rows.len()).map(origin).collect();
        }
        let rows = std::mem::take(&mut chunk.rows);
        let Passed { outs, rejects, unsettled, steps, .. } = pass(plan, self.work, &context, rows).await?;
        // As a reject, its row would be sent again under a new key.
        if let Some((at, why)) = unsettled.first().and_then(|at| rejects.get_key_value(at)) {
            bail!(
                "{} failed without being refused, and a retry repeats those that were not answered with the same key; among them {}",
                counted(unsettled.len() as i64, "call"),
                chunk.reject(*at, why)
            );
        }
        self.count(&chunk, size, &rejects);
        for (sum, step) in self.case.progress.counts.steps.iter_mut().zip(steps) {
            sum.came += step.tally.came;
            sum.out += step.tally.out;
            sum.rejected += step.tally.rejected;
        }
        if before.is_none() {
            tolerance::check_reading(plan, &self.case.progress)?;
        } else if let Err(error) = tolerance::check_rejects(plan, &self.case.progress) {
            // No more calls are made for a run that is lost.
            self.work.roll_back();
            self.case.progress.counts_before = before;
            return self.save().await.and(Err(error));
        }
        if let Some(((at, batch), loader)) = chunk.copied.filter(|(_, batch)| batch.rows() > 0).zip(loader.as_mut()) {
            self.case.progress.counts.destinations[at].rows += batch.rows() as i64;
            loader.add_batch(at, batch).await.map_err(of_load)?;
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
                    let source = (!file.is_empty()).then(|| Provenance::new(TraceKind::File, &file));
                    let json =
                        |(row, out): (usize, Out)| plan.outlets[at].1.json_from(out, source.as_ref(), chunk.lines[row]);
                    let rows: Vec<Value> = outs.into_iter().map(json).collect();
                    context.spill.outlet(at).put(self.work.tx().await?, first, rows.len(), &rows).await?;
                }
            }
        }
        if !context.origins.is_empty() {
            let rows = Vec::from_iter(context.origins.iter().map(|origin| origin.name.as_str()));
            let entries = journal::of_rows(self.work.tx().await?, &rows).await?;
            self.case.progress.counts.calls += Calls::among(&entries).made;
            journal::forget(self.work.tx().await?, context.spill, &rows).await?;
        }
        Ok(())
    }

    /// For when every row has been counted.
    pub fn end_source(&mut self, plan: &FlowPlan) -> Result<()> {
        let progress = &mut self.case.progress;
        progress.expected.get_or_insert(progress.counts.read);
        tolerance::check(plan, progress)
    }
}
