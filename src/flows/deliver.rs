//! A batch run's last stage: its spilled rows go to their destinations. Tables come first, so that whoever hears of
//! a row from a file, a queue or a case finds it there.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{
    case::FlowCase,
    load::TableDestination,
    plan::FlowPlan,
    row::Row,
    run::{FlowRunner, of_load},
    to::{Draft, Loader, Outlet, ReservedName},
};
use crate::{
    config::{FileTarget, IfExists, TableOperation},
    model::{CaseStatus, DestinationTally, StubName},
    store::Lock,
};

impl FlowRunner<'_> {
    pub async fn deliver(&mut self, plan: &FlowPlan) -> Result<()> {
        // A table that is replaced by no rows is emptied.
        let is_owed = |(at, table): (usize, &TableDestination)| {
            let tally = &self.case.progress.counts.destinations[at];
            let has_work =
                tally.delivered < tally.rows || (tally.rows == 0 && table.operation == TableOperation::Replace);
            (has_work && !self.case.progress.finished.contains(&at)).then_some(at)
        };
        let mut owed = Vec::from_iter(plan.tables().filter_map(is_owed));
        while let Some(loader) =
            self.loader(plan, Loader::together(plan.tables().filter(|(at, _)| owed.contains(at)))).await?
        {
            owed.retain(|at| !loader.outlets().contains(at));
            self.load_spilled(plan, loader).await?;
        }
        for (at, (_, outlet)) in plan.outlets.iter().enumerate() {
            let Outlet::File(target, stub) = outlet else { continue };
            // An empty file is written too, so that yesterday's does not pass for today's.
            if !self.case.progress.finished.contains(&at) && self.tally(at).delivered < self.tally(at).rows.max(1) {
                self.write(plan, at, target, stub).await?;
            }
        }
        for (at, (_, outlet)) in plan.outlets.iter().enumerate() {
            if matches!(outlet, Outlet::Queue { .. } | Outlet::Case(_) | Outlet::StubbedTable(..)) {
                self.send(at, outlet).await?;
            }
        }
        Ok(())
    }

    /// A name that cannot be made, or is taken, must not come to light only after the tables have been loaded.
    pub async fn require_file_names(&mut self, plan: &FlowPlan) -> Result<()> {
        let context = self.context(plan)?;
        let mut paths = HashSet::new();
        for (title, outlet) in &plan.outlets {
            let Outlet::File(target, _) = outlet else { continue };
            let path = Draft::path(target, plan.root().sight(&context), None).with_context(|| title.clone())?;
            ensure!(paths.insert((&target.repository, path.clone())), "{title}: another destination has this name too");
            if target.if_exists == IfExists::Fail {
                Draft::require_room(&plan.config, target, path).await?;
            }
        }
        Ok(())
    }

    fn tally(&mut self, outlet: usize) -> &mut DestinationTally {
        &mut self.case.progress.counts.destinations[outlet]
    }

    fn require_all(&mut self, outlet: usize, found: i64) -> Result<()> {
        let DestinationTally { to, rows, .. } = self.tally(outlet);
        ensure!(
            found == *rows,
            "{rows} rows were put aside for {to}, and {found} are there; the database has been damaged"
        );
        Ok(())
    }

    async fn load_spilled(&mut self, plan: &FlowPlan, mut loader: Loader<'_>) -> Result<()> {
        let outlets = loader.outlets();
        for (at, table) in Vec::from_iter(plan.tables().filter(|(at, _)| outlets.contains(at))) {
            let mut last = None;
            let mut found = 0;
            while let Some((number, rows)) = self.spill()?.outlet(at).next::<Vec<Value>>(self.work.db(), last).await? {
                last = Some(number);
                found += rows.len() as i64;
                let rows = rows.into_iter().map(|row| table.numbered(row)).collect::<Result<_>>()?;
                loader.add(at, rows).await.map_err(of_load)?;
                self.report().await?;
            }
            self.require_all(at, found)?;
        }
        self.commit_tables(plan, loader).await
    }

    async fn write(&mut self, plan: &FlowPlan, at: usize, target: &FileTarget, stub: &StubName) -> Result<()> {
        let spilled = self.spill()?.outlet(at);
        let mut columns = Row::from_iter(target.fields.iter().map(|name| (name.clone(), Value::Null)));
        let mut last = None;
        while !target.is_json
            && target.fields.is_empty()
            && let Some((number, rows)) = spilled.next::<Vec<Row>>(self.work.db(), last).await?
        {
            columns.extend(rows.into_iter().flatten());
            last = Some(number);
        }
        let path = Draft::path(target, plan.root().sight(&self.context(plan)?), None)?;
        let mut draft = Draft::begin(&plan.config, target, stub, path, columns.keys().cloned().collect())?;
        let mut last = None;
        let mut found = 0;
        while let Some((number, rows)) = spilled.next::<Vec<Value>>(self.work.db(), last).await? {
            last = Some(number);
            found += rows.len() as i64;
            draft.write(&rows)?;
            self.report().await?;
        }
        self.require_all(at, found)?;
        let writer = self.case.id.to_string();
        let earlier = self.case.progress.reservations.get(&at).cloned();
        let staged = draft.stage(writer.clone(), earlier, self.now()).await?;
        if let Err(error) = self.reserve(at, staged.reservation.clone()).await {
            self.work.roll_back();
            // After anything but a cancel, another node may be writing under the same hidden name.
            if FlowCase::read(&mut self.work.db().read().await?, self.case.id).await?.status == CaseStatus::Cancelled {
                staged.discard(writer).await;
            }
            return Err(error);
        }
        staged.publish().await?;
        self.tally(at).delivered = found;
        self.case.progress.finished.insert(at);
        self.save().await
    }

    /// Stores the name that a file is about to take, and holds the run while it appears.
    async fn reserve(&mut self, at: usize, reservation: Option<ReservedName>) -> Result<()> {
        if let Some(reservation) = reservation {
            let lock = format!("file {}", reservation.path.display());
            self.case.progress.reservations.insert(at, reservation);
            self.save().await?;
            // Another flow may want the same name at the same moment.
            self.work.tx().await?.lock(&lock, Lock::Exclusive).await?;
        }
        self.hold().await.map(drop)
    }

    /// A chunk leaves the spill in the transaction that delivers it.
    async fn send(&mut self, at: usize, outlet: &Outlet) -> Result<()> {
        let spilled = self.spill()?.outlet(at);
        while let Some((number, rows)) = spilled.next::<Vec<Value>>(self.work.db(), None).await? {
            self.tally(at).delivered += rows.len() as i64;
            let rows = rows.into_iter().map(|row| (None, row)).collect();
            outlet.delivery(self.work, &self.case.name, Some(self.case.id), rows)?.send(self.work).await?;
            spilled.remove(self.work.tx().await?, number).await?;
            self.work.note_progress();
            self.report().await?;
        }
        let delivered = self.tally(at).delivered;
        self.require_all(at, delivered)
    }
}
