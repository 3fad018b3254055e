//! Carrying a change out, on as many cases as one transaction takes.

use anyhow::{Result, anyhow, ensure};

use super::{
    super::{case::LoadedCase, definitions, session::CaseSession},
    order::CaseOrder,
    outcome::Changed,
};
use crate::{
    engine::{BATCH, EngineTx, Ticket, records},
    model::{CaseChange, CaseChoice, SeenCase},
    store::StoreError,
};

impl CaseOrder<'_> {
    /// Deals with the first few of the cases. For each of those it gives why it was left, if it was.
    pub async fn perform(&self, tx: &mut EngineTx, cases: &[SeenCase]) -> Result<Vec<Result<()>>> {
        let mut session = CaseSession::begin(tx, self.context).await?;
        let count = session.load_some(&Vec::from_iter(cases.iter().take(BATCH).map(|seen| seen.0))).await?;
        let is_migration = matches!(self.change, CaseChange::Migrate(_));
        if let Some(first) = session.cases.values().next().filter(|_| is_migration) {
            definitions::store(session.tx, self.context.definition(&first.row.name)?).await?;
        } else {
            // No record of theirs may start between being looked at and being changed.
            let tasks = Vec::from_iter(session.cases.values().filter_map(LoadedCase::task));
            session.tx.lock_tickets(Ticket::by_ids(tasks)).await?;
        }
        session.look_up_events_before_limits().await?;
        session.limit_time();
        let mut results = Vec::new();
        for &SeenCase(id, version) in &cases[..count] {
            if session.is_full() && !results.is_empty() {
                break;
            }
            let progress = session.cases.get(&id).map(|case| &case.row.progress);
            // Its relatives are read from the database, and this transaction may have changed them.
            if !is_migration && progress.is_some_and(|own| own.parent.is_some() || own.has_subcases) {
                session.flush().await?;
            }
            session.load([id]).await?;
            let result = match session.cases.remove(&id) {
                Some(mut case) => {
                    let result = self.change_one(&mut session, &mut case, version).await;
                    session.put(case);
                    result
                }
                None => Err(anyhow!("it is gone")),
            };
            match result {
                Err(error) if error.is::<StoreError>() => return Err(error),
                result => results.push(result),
            }
        }
        session.finish().await.map(|()| results)
    }

    async fn change_one(&self, session: &mut CaseSession<'_>, case: &mut LoadedCase, version: i64) -> Result<()> {
        ensure!(self.is_as_shown(case, version), "it has moved on since this was shown");
        let changed = self.work_out(session.tx, case).await?;
        match self.change {
            CaseChange::Act(action, _) => {
                return session.act_for_person(case, action, self.fields.clone().map(Into::into), self.by).await;
            }
            &CaseChange::Operate(action, anyway) => {
                return session.operate(case, &self.request(case, action, anyway)).await;
            }
            _ => {}
        }
        let Changed { case: new, relatives, edit, leaves_task, .. } = changed;
        if let Some(edit) = edit {
            for case_type in &self.context.others.0 {
                case_type.apply_edit(session.tx, &edit, self.by).await?;
            }
            records::edit(session.tx, edit.ticket.id, &edit.new.to_string()).await?;
        }
        if leaves_task {
            session.give_up_task(case, &format!("was sent to {}", new.row.progress.step));
        }
        *case = new;
        relatives.into_iter().for_each(|relative| session.put(relative));
        session.advance(case).await
    }

    fn is_as_shown(&self, LoadedCase { row, .. }: &LoadedCase, version: i64) -> bool {
        match self.choice {
            _ if row.progress.version == version => true,
            _ if !self.change.holds_anywhere() || row.status.is_resolved() => false,
            CaseChoice::Filter(filter) => {
                let is_there = filter.step.as_ref().is_none_or(|step| *step == row.progress.step);
                is_there && filter.status.is_none_or(|status| status == row.status) && filter.condition.is_none()
            }
            CaseChoice::Id(_) => true,
        }
    }
}
