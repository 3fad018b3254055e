//! One node's attempt at a batch run, and saving what it has done.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::{
    case::{self, Committing, FlowCase, Interrupted},
    library::Library,
    live,
    load::Load,
    plan::Plan,
    rejects,
    row::Context,
    shelf::Shelf,
    source::Files,
    to::Loader,
};
use crate::{
    engine::{Failure, Work, cases::SWAP_PROGRESS},
    model::{CaseStatus, FlowStage, Time, counted, thousands},
    outside::ReceiptId,
    store::{Hold, is_outage},
};

const SAVE_EVERY: Duration = Duration::from_millis(500);

pub struct Run<'a> {
    pub library: &'a Library,
    pub work: &'a mut Work,
    pub case: FlowCase,
    pub files: Option<Arc<Files>>,
    pub saved_at: Instant,
}

/// An error of a load is the user's database's, even where that is ours.
pub fn of_load(error: anyhow::Error) -> anyhow::Error {
    Failure::on_the_way(if is_outage(&error) { Failure::UNAVAILABLE } else { "sql-error" }, format!("{error:#}")).into()
}

impl Run<'_> {
    pub fn now(&self) -> Time {
        self.work.db().now()
    }

    pub fn shelf(&self) -> Result<Shelf> {
        anyhow::Context::context(self.case.progress.shelf, "the run has no shelf")
    }

    pub fn context(&self, plan: &Plan) -> Result<Context> {
        let (progress, shelf) = (&self.case.progress, self.shelf()?);
        let run = json!({ "id": self.case.id, "date": progress.date });
        Ok(Context {
            run,
            shelf,
            attempt: Some(progress.attempt),
            ..live::context(plan, self.now(), progress.parameters.clone(), Vec::new())
        })
    }

    /// Locks the case, and gives it as it is stored, unless this attempt has been overtaken. Do it last in a
    /// transaction: whoever cancels a subcase holds the other locks first.
    pub async fn hold(&mut self) -> Result<FlowCase> {
        let stored = FlowCase::lock(self.work.tx().await?, self.case.id).await?;
        ensure!(
            stored.status == CaseStatus::Active && stored.progress.attempt == self.case.progress.attempt,
            Interrupted
        );
        Ok(stored)
    }

    /// Commits the case with whatever else is in the transaction.
    pub async fn save(&mut self) -> Result<()> {
        self.hold().await?;
        case::save(self.work.tx().await?, &mut self.case).await?;
        self.saved_at = Instant::now();
        self.work.checkpoint().await
    }

    /// After some progress. It saves if there is anything to commit, or if operators have not heard of it for a while.
    pub async fn report(&mut self) -> Result<()> {
        (self.case.error, self.case.progress.outage_since) = (None, None);
        if self.work.has_begun() || self.saved_at.elapsed() >= SAVE_EVERY { self.save().await } else { Ok(()) }
    }

    /// For a long wait, which an operator can then end.
    pub async fn watching<T>(&mut self, waiting: impl Future<Output = Result<T>>) -> Result<T> {
        let mut waiting = pin!(waiting);
        loop {
            match tokio::time::timeout(SAVE_EVERY, &mut waiting).await {
                Ok(result) => return result,
                Err(_) => case::confirm(self.work.db(), self.case.id, Some(self.case.progress.attempt)).await?,
            }
        }
    }

    pub async fn confirm_files(&mut self) -> Result<()> {
        match self.files.clone().filter(|_| !self.case.progress.is_under_way()) {
            Some(files) => files.confirm().await,
            None => Ok(()),
        }
    }

    /// How many rows a table may refuse. With other destinations none, since a row goes to all or to none.
    pub fn room_for_refusals(&self, plan: &Plan) -> i64 {
        let (counts, expected) = (&self.case.progress.counts, self.case.progress.expected.unwrap_or(0));
        let missing = if counts.read == 0 { 0 } else { (counts.read - expected).abs() };
        if plan.outlets.len() > 1 { 0 } else { plan.root().config.tolerance.of(expected) - counts.rejected - missing }
    }

    /// Puts the staged rows into their tables. From here on the run is delivering.
    pub async fn commit_tables(&mut self, plan: &Plan, loader: Loader<'_>) -> Result<()> {
        let (outlets, first) = (loader.outlets(), loader.first);
        let is_own = first.database.is_own;
        let book = if is_own { None } else { first.database.book().await? };
        let mut load: Load = loader.finish().await.map_err(of_load)?;
        self.save().await?;
        let _announced = is_own.then(|| self.work.db().announce(Hold::Busy, self.now()));
        let mut loaded = self.case.progress.clone();
        load.lock(self.work).await.map_err(of_load)?;
        let applied = load.apply().await;
        let refused = Vec::from_iter((loaded.counts.rejected..).zip(load.refusals.rows.iter().map(rejects::of_file)));
        if let Some((_, first)) = refused.first().filter(|_| refused.len() as i64 > self.room_for_refusals(plan)) {
            drop(load);
            rejects::save(self.work.tx().await?, self.case.id, &refused).await?;
            self.save().await?;
            let limit = match plan.outlets.len() {
                1 => format!(
                    "the tolerance is {}",
                    thousands(plan.root().config.tolerance.of(loaded.expected.unwrap_or(0)))
                ),
                _ => "a row goes to all of a flow's destinations or to none".into(),
            };
            bail!("the database refused {}, and {limit}; among them {first}", counted(refused.len() as i64, "row"));
        }
        loaded.changes += applied.map_err(of_load)?;
        loaded.counts.rejected += refused.len() as i64;
        self.confirm_files().await?;
        loaded.finished.extend(&outlets);
        for &outlet in &outlets {
            loaded.counts.destinations[outlet].rows -= refused.len() as i64;
            loaded.counts.destinations[outlet].delivered = loaded.counts.destinations[outlet].rows;
        }
        loaded.enter(FlowStage::Deliver, self.now());
        if is_own {
            let [after, before] = [&loaded, &self.case.progress].map(serde_json::to_string);
            let is_ours = load.include(SWAP_PROGRESS, &[&after?, &self.case.id.to_string(), &before?]).await;
            ensure!(is_ours.map_err(of_load)?, Interrupted);
            load.include_rejects(self.case.id, &refused).await.map_err(of_load)?;
        } else {
            if let Some(book) = &book {
                let outlet = outlets.first().copied().unwrap_or_default();
                load.include_receipt(book, &self.receipt(outlet)?, 1).await.map_err(of_load)?;
                let committing = Committing { access_group: first.group.clone(), outlet, then: loaded.clone() };
                self.case.progress.committing = Some(committing.into());
            }
            rejects::save(self.work.tx().await?, self.case.id, &refused).await?;
            if book.is_some() {
                self.save().await?;
            }
            self.hold().await?;
        }
        load.commit().await.map_err(of_load)?;
        book.inspect(|book| book.note_use());
        self.case.progress = loaded;
        self.save().await
    }

    fn receipt(&self, outlet: usize) -> Result<ReceiptId> {
        Ok(ReceiptId::of_case(self.case.id, &format!("{} load", self.shelf()?.0), outlet as i64))
    }

    /// Finds out how a load ended that was cut off as it committed.
    pub async fn recover(&mut self) -> Result<()> {
        let Some(committing) = self.case.progress.committing.take() else { return Ok(()) };
        let Committing { access_group, outlet, mut then } = *committing;
        if let Some(book) = self.library.database(access_group.as_deref()).await?.book().await? {
            let receipt = [self.receipt(outlet)?];
            if book.find_settled(self.work, &receipt).await?.contains_key(&receipt[0]) {
                then.attempt = self.case.progress.attempt;
                self.case.progress = then;
            }
        }
        self.save().await
    }
}
