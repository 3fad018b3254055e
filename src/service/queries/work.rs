//! The one list of what waits for a person.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use anyhow::{Result, bail, ensure};
use rust_decimal::Decimal;

use crate::{
    engine::{
        cases::{self, AnyCase, places},
        records::{self, StoredRecord, search},
    },
    model::{
        Approval, CaseFilter, CaseKind, CaseStatus, Direction, Paging, Priority, RecordFilter, RecordId, State, Status,
        Subject, Time, UserDetail, WorkFilter, WorkItem, column_text, exact_amount,
    },
    service::{Service, approvals},
    store::{Tx, audit},
    visa,
};

fn to_investigate() -> RecordFilter {
    RecordFilter { status: Some(Status::Investigate), ..RecordFilter::default() }
}

/// The highest priority first, then the nearest deadline, and then the longest waiting.
fn urgency(item: &WorkItem) -> (Reverse<Priority>, bool, Option<Time>, Time, Subject) {
    (Reverse(item.priority), item.due.is_none(), item.due, item.since, item.subject)
}

/// Numbers by their size, though a file gave them as text; then other text.
fn sort_key(item: &WorkItem, column: &str) -> Option<Result<Decimal, String>> {
    let text = Some(column_text(item.columns.get(column)?)).filter(|text| !text.is_empty())?;
    Some(exact_amount(&text).ok_or_else(|| text.to_lowercase()))
}

impl Service {
    pub async fn work_count(&self) -> Result<i64> {
        let mut tx = self.db.read().await?;
        let assigned = CaseFilter { status: Some(CaseStatus::PendingAssignment), ..CaseFilter::default() };
        let counts = [
            visa::work::count(&mut tx, &self.tables).await?,
            tx.one(cases::count(&assigned)).await?,
            search::count(&mut tx, &to_investigate()).await?,
            approvals::waiting(&mut tx).await?.len() as i64,
        ];
        Ok(counts.iter().sum())
    }

    /// The most urgent.
    pub async fn work(&self, max: usize) -> Result<Vec<WorkItem>> {
        let tx = &mut self.db.read().await?;
        let cases = tx.all(places::assigned(max)).await?;
        let records = search::ids(tx, &to_investigate(), Paging::first(max, Direction::Ascending)).await?;
        let disputes = visa::work::items(tx, &self.config, &self.tables, max).await?;
        let mut items = self.work_items(tx, disputes, cases, &records).await?;
        items.truncate(max);
        Ok(items)
    }

    /// All that the filter takes, in its order, without holding more than a page of it whole.
    pub async fn work_subjects(&self, filter: &WorkFilter, page: usize) -> Result<Vec<Subject>> {
        let tx = &mut self.db.read().await?;
        let mut subjects = Vec::new();
        if let Some(basket) = &filter.basket {
            subjects.extend(self.user_cases.in_basket(tx, basket).await?.into_iter().map(Subject::Case));
            if filter.sort.is_none() {
                return Ok(subjects);
            }
        } else {
            subjects.extend(visa::work::all(tx, &self.tables).await?.into_iter().map(Subject::Dispute));
            subjects.extend(places::all_assigned(tx).await?.into_iter().map(Subject::Case));
            let records = search::ids(tx, &to_investigate(), Paging::first(usize::MAX, Direction::Ascending)).await?;
            subjects.extend(records.into_iter().map(Subject::Record));
            subjects.extend(approvals::waiting(tx).await?.iter().map(|approval| Subject::Approval(approval.id)));
        }
        if let Some(column) = &filter.sort {
            let known = Vec::from_iter(BTreeSet::from_iter(
                self.config.cases.values().flat_map(|case| case.columns.keys().cloned()),
            ));
            let listed = if known.is_empty() { "none".into() } else { known.join(", ") };
            ensure!(known.contains(column), "no case type has a column {column}; they have: {listed}");
        }
        let mut order = Vec::with_capacity(subjects.len());
        for some in subjects.chunks(page) {
            let items = self.work_on(tx, some).await?;
            order.extend(
                items.iter().map(|item| (filter.sort.as_ref().and_then(|name| sort_key(item, name)), urgency(item))),
            );
        }
        // What has no value comes last either way.
        order.sort_unstable_by(|(a, first), (b, second)| {
            let by_value = if filter.reverse { b.cmp(a) } else { a.cmp(b) };
            a.is_none().cmp(&b.is_none()).then(by_value).then(first.cmp(second))
        });
        Ok(order.into_iter().map(|(_, (.., subject))| subject).collect())
    }

    /// Those of these that wait for a person, in this order.
    pub async fn work_in_order(&self, subjects: &[Subject]) -> Result<Vec<WorkItem>> {
        let items = self.work_on(&mut self.db.read().await?, subjects).await?;
        let mut items = BTreeMap::from_iter(items.into_iter().map(|item| (item.subject, item)));
        Ok(subjects.iter().filter_map(|subject| items.remove(subject)).collect())
    }

    /// Those of these that wait for a person.
    pub async fn work_on(&self, tx: &mut Tx, subjects: &[Subject]) -> Result<Vec<WorkItem>> {
        let mut keys = Vec::new();
        let mut cases = Vec::new();
        let mut records = Vec::new();
        for subject in subjects {
            match *subject {
                Subject::Dispute(key) => keys.push(key),
                Subject::Case(id) => cases.push(id),
                Subject::Record(id) => records.push(id),
                Subject::Approval(_) => {}
            }
        }
        let disputes = visa::work::of(tx, &self.config, &self.tables, keys).await?;
        let cases = tx.all(places::assigned_among(&cases)).await?;
        let mut items = self.work_items(tx, disputes, cases, &records).await?;
        let wanted = BTreeSet::from_iter(subjects);
        items.retain(|item| wanted.contains(&item.subject));
        Ok(items)
    }

    async fn work_items(
        &self,
        tx: &mut Tx,
        mut items: Vec<WorkItem>,
        cases: Vec<AnyCase>,
        records: &[RecordId],
    ) -> Result<Vec<WorkItem>> {
        for case in self.case_types.of(CaseKind::User)?.views(tx, cases, false).await? {
            let Some(UserDetail {
                step: Some(step),
                basket: Some(basket),
                since,
                goal,
                deadline,
                actions,
                columns,
                priority,
                ..
            }) = case.users()
            else {
                continue;
            };
            let facts = case.users().and_then(UserDetail::columns_in_words).map(|words| format!(": {words}"));
            let urgent = priority.if_set().map(|priority| format!(", priority {priority}")).unwrap_or_default();
            let why = format!("{} at {step}, for {basket}{urgent}{}", case.name, facts.unwrap_or_default());
            let item = WorkItem::new(Subject::Case(case.id), why, *since, deadline.or(*goal), actions.clone());
            items.push(WorkItem {
                basket: Some(basket.clone()),
                columns: columns.clone(),
                priority: *priority,
                ..item
            });
        }
        let mut rows = records::by_ids(tx, records).await?;
        rows.retain(|row| row.ticket.state == State::Investigate);
        for StoredRecord { ticket, case, .. } in rows {
            let place = case.map_or_else(|| ticket.queue.to_string(), |case| case.to_string());
            let note = ticket.note.map(|note| format!(": {note}")).unwrap_or_default();
            let why = format!("Investigate, in {place}{note}");
            let actions = vec!["retry".into(), "dismiss".into()];
            items.push(WorkItem::new(Subject::Record(ticket.id), why, ticket.updated_at, ticket.deadline, actions));
        }
        for Approval { id, proposed_by, proposed_at, expires_at, what, .. } in approvals::waiting(tx).await? {
            let why = format!("{proposed_by} proposes: {what}");
            let actions = vec!["approve".into(), "reject".into()];
            items.push(WorkItem::new(Subject::Approval(id), why, proposed_at, Some(expires_at), actions));
        }
        let mut takers = audit::takers(tx, items.iter().map(|item| item.subject)).await?;
        for item in &mut items {
            // Whoever took it at an earlier assignment has done with it.
            item.owner = takers.remove(&item.subject.to_string()).filter(|(_, at)| *at >= item.since).map(|(by, _)| by);
        }
        items.sort_by_key(urgency);
        Ok(items)
    }

    /// The one thing that the text names; if `waiting`, among those that wait for a person.
    pub async fn subject(&self, text: &str, waiting: bool) -> Result<Subject> {
        let tx = &mut self.db.read().await?;
        let readings = Subject::readings(text);
        let mut found = Vec::new();
        if waiting {
            found.extend(self.work_on(tx, &readings).await?.iter().map(|item| item.subject));
        }
        for subject in readings.into_iter().filter(|_| !waiting) {
            let exists = match subject {
                Subject::Dispute(key) => visa::disputes::with_number(tx, key.visa_case_number).await?.contains(&key),
                Subject::Case(id) => AnyCase::peek(tx, id).await?.is_some(),
                Subject::Record(id) => !records::by_ids(tx, &[id]).await?.is_empty(),
                Subject::Approval(_) => false,
            };
            found.extend(exists.then_some(subject));
        }
        match found.as_slice() {
            [] if waiting => bail!("{text} does not wait for a person; `batchq work list` shows what does"),
            [] => bail!("there is no case, dispute or record {text}"),
            [only] => Ok(*only),
            _ => bail!(
                "{text} could be {}; write it so",
                Vec::from_iter(found.iter().map(Subject::to_string)).join(" or ")
            ),
        }
    }
}
