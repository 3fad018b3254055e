//! Loading a batch run's tables of one database in one transaction, once.

use anyhow::{Result, anyhow, bail, ensure};

use super::{
    case::{Committing, Interrupted, RunProgress},
    library::TIMEOUT,
    load::{Load, TableDestination},
    plan::FlowPlan,
    rejects,
    run::{FlowRunner, TableLock, of_load},
    steps::StepOperation,
    to::{DestinationTables, Loader},
    tolerance,
};
use crate::{
    config::TableOperation,
    engine::{
        BATCH,
        cases::{LOCK_PROGRESS, SET_PROGRESS},
    },
    model::{FlowStage, Reject, counted},
    outside::{Receipt, ReceiptId},
    store::{LockState, is_outage, sql},
};

/// Whether rows go into these tables as they come.
fn skips_staging(plan: &FlowPlan, tables: &DestinationTables) -> bool {
    // Where there is one writer, nothing else of the run may need the database until the commit.
    let needs_no_database = plan.outlets.iter().all(|(_, outlet)| outlet.table().is_some())
        && Loader::together(plan.tables()).len() == plan.outlets.len()
        && !plan.steps.iter().any(|step| matches!(step.kind, StepOperation::Lookup(_) | StepOperation::Window(_)));
    !plan.root().config.staging && (needs_no_database || !tables.iter().any(|(_, table)| has_one_writer(table)))
}

fn has_one_writer(table: &TableDestination) -> bool {
    table.database.db.spec().has_one_writer
}

impl FlowRunner<'_> {
    /// For tables that can share a transaction. `None` if there are none.
    pub async fn loader<'p>(&mut self, plan: &FlowPlan, tables: DestinationTables<'p>) -> Result<Option<Loader<'p>>> {
        let Some(&(_, first)) = tables.first() else { return Ok(None) };
        let timeout = self.library.config().node_timeout.max(TIMEOUT);
        let mut load = Loader::prepare(first, &tables, timeout).await.map_err(of_load)?;
        load.refusals.allowed = tolerance::allowed(plan, &self.case.progress);
        if skips_staging(plan, &tables) {
            self.lock_tables(&mut load, first).await?;
        }
        Ok(Some(Loader::start(first, tables, load)))
    }

    async fn lock_tables(&mut self, load: &mut Load, first: &TableDestination) -> Result<()> {
        let is_own = first.database.is_own;
        let now = self.now();
        self.case.progress.load_started.get_or_insert(now);
        self.save().await?;
        let book = if is_own { None } else { first.database.book().await? };
        let _announced = is_own.then(|| self.work.db().announce(LockState::Busy, now)).flatten();
        load.lock(self.work).await.map_err(of_load)?;
        self.lock = Some(TableLock { book, blocks_saving: is_own && has_one_writer(first), _announced });
        Ok(())
    }

    /// Puts the rows into their tables. From here on the run is delivering.
    pub async fn commit_tables(&mut self, plan: &FlowPlan, loader: Loader<'_>) -> Result<()> {
        let outlets = loader.outlets();
        let first = loader.first;
        let mut load = loader.finish().await.map_err(of_load)?;
        if self.lock.is_none() {
            self.lock_tables(&mut load, first).await?;
        }
        load.refusals.allowed = tolerance::allowed(plan, &self.case.progress) - self.case.progress.counts.rejected;
        let applied = load.apply().await;
        let mut loaded = self.case.progress.clone();
        let refusals = load.refusals.rows.iter();
        let refused = Vec::from_iter(refusals.map(|row| loaded.counts.add_reject(&row.file, rejects::of_file(row))));
        loaded.counts.refused += refused.len() as i64;
        let is_shared = outlets.iter().zip(load.refused()).any(|(at, rows)| rows > 0 && !plan.is_only_outlet(*at));
        if let Err(error) = check_refusals(plan, &loaded, &refused, is_shared) {
            drop(load);
            self.lock = None;
            self.rejects.extend(refused);
            self.case.progress.counts_before = Some(std::mem::replace(&mut self.case.progress.counts, loaded.counts));
            return self.save().await.and(Err(error));
        }
        loaded.changes += applied.map_err(of_load)?;
        self.confirm_files().await?;
        for (&outlet, refused) in outlets.iter().zip(load.refused()) {
            let tally = &mut loaded.counts.destinations[outlet];
            tally.rows -= refused;
            tally.delivered = tally.rows;
        }
        loaded.finished.extend(&outlets);
        loaded.enter(FlowStage::Deliver, self.now());
        if first.database.is_own {
            self.commit_with_case(load, &loaded, &refused).await?;
        } else {
            let appends = |table: &TableDestination| table.key.is_empty() && table.operation != TableOperation::Replace;
            let has_appended = plan.tables().any(|(at, table)| outlets.contains(&at) && appends(table));
            let committing = Committing {
                access_group: first.group.clone(),
                outlet: outlets.first().copied().unwrap_or_default(),
                may_double: first.database.receipts.is_none() && has_appended,
                then: loaded.clone(),
            };
            self.rejects.extend(refused);
            self.commit_elsewhere(load, committing).await?;
        }
        self.lock = None;
        self.case.progress = loaded;
        self.save().await
    }

    /// In our own database, the rows and the run's progress commit together.
    async fn commit_with_case(
        &mut self,
        mut load: Load,
        loaded: &RunProgress,
        refused: &[(i64, Reject)],
    ) -> Result<()> {
        let id = self.case.id;
        let tx = &mut load.tx;
        let stored: Option<String> =
            tx.optional(sql!(LOCK_PROGRESS, id)).await.map_err(|error| of_load(error.into()))?;
        ensure!(stored == Some(serde_json::to_string(self.saved())?), Interrupted);
        let save = async {
            tx.execute(sql!(SET_PROGRESS, id, serde_json::to_string(loaded)?)).await?;
            for some in self.rejects.chunks(BATCH).chain(refused.chunks(BATCH)) {
                rejects::save(tx, id, some).await?;
            }
            Ok(())
        };
        save.await.map_err(of_load)?;
        load.commit().await.map_err(of_load)?;
        self.rejects.clear();
        Ok(())
    }

    /// In another, the run first notes that they may have, and a receipt commits with them.
    async fn commit_elsewhere(&mut self, mut load: Load, committing: Committing) -> Result<()> {
        let book = self.lock.take().and_then(|lock| lock.book);
        if let Some(book) = &book {
            book.note_use();
            let receipt = [(self.receipt(committing.outlet)?, Receipt { changed: 1, result: None })];
            if !book.write(&mut load.tx, &receipt).await.map_err(|error| of_load(error.into()))? {
                return Err(of_load(anyhow!("another attempt has left this load's receipt already")));
            }
        }
        self.case.progress.committing = Some(committing.into());
        self.save().await?;
        self.hold().await?;
        match load.commit().await {
            Ok(()) => book.iter().for_each(|book| book.note_use()),
            Err(error) if is_outage(&error) => return Err(of_load(error)),
            // It has answered, so it has surely not committed.
            Err(error) => {
                self.case.progress.committing = None;
                return self.save().await.and(Err(of_load(error)));
            }
        }
        Ok(())
    }

    fn receipt(&self, outlet: usize) -> Result<ReceiptId> {
        Ok(ReceiptId::of_case(self.case.id, &format!("{} load", self.spill()?.0), outlet as i64))
    }

    /// Finds out how a load ended that was cut off as it committed.
    pub async fn recover(&mut self) -> Result<()> {
        let Some(committing) = self.case.progress.committing.take() else { return Ok(()) };
        let Committing { access_group, outlet, may_double, mut then } = *committing;
        ensure!(!may_double, MAY_DOUBLE);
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

pub const MAY_DOUBLE: &str =
    "without a key its rows could be inserted twice; look at the table, and retry only if they are missing";

/// `is_shared` if one of them was for another destination too.
fn check_refusals(plan: &FlowPlan, loaded: &RunProgress, refused: &[(i64, Reject)], is_shared: bool) -> Result<()> {
    let Some((_, first)) = refused.first() else { return Ok(()) };
    // A run that is under way cannot start again without the row.
    if is_shared && !(loaded.is_under_way() && loaded.anyway) {
        let rows = counted(refused.len() as i64, "row");
        let advice = " (to give it to the others only, raise `tolerance` and retry with --anyway)";
        let advice = if loaded.is_under_way() { advice } else { "" };
        bail!(
            "the database refused {rows}, and a row goes to all of a flow's destinations or to none{advice}; among them {first}"
        );
    }
    tolerance::check(plan, loaded)
}
