//! The one list of what waits for a person.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::{Service, approvals};
use crate::{
    engine::{
        cases::{self, AnyCase},
        places, records, search,
    },
    model::{
        Approval, CaseFilter, CaseKind, CaseStatus, Direction, Paging, RecordFilter, RecordId, State, Status, Time,
        Topic, UserDetail, WorkItem,
    },
    store::{Tx, audit},
    visa,
};

fn to_investigate() -> RecordFilter {
    RecordFilter { status: Some(Status::Investigate), ..RecordFilter::default() }
}

/// The nearest deadline first, and then the longest waiting.
fn urgency(item: &WorkItem) -> (bool, Option<Time>, Time, Topic) {
    (item.due.is_none(), item.due, item.since, item.topic)
}

impl Service {
    pub async fn work_count(&self) -> Result<i64> {
        let (mut tx, assigned) = (
            self.db.read().await?,
            CaseFilter { status: Some(CaseStatus::PendingAssignment), ..CaseFilter::default() },
        );
        let counts = [
            visa::work::count(&mut tx, &self.tables).await?,
            tx.one(cases::count(&assigned)).await?,
            search::count(&mut tx, &to_investigate()).await?,
            approvals::waiting(&mut tx).await?.len() as i64,
        ];
        Ok(counts.iter().sum())
    }

    /// The most urgent.
    pub async fn work(&self, most: usize) -> Result<Vec<WorkItem>> {
        let tx = &mut self.db.read().await?;
        let (cases, records) = (
            tx.all(places::assigned(most)).await?,
            search::ids(tx, &to_investigate(), Paging::first(most, Direction::Ascending)).await?,
        );
        let disputes = visa::work::items(tx, &self.config, &self.tables, most).await?;
        let mut items = self.work_items(tx, disputes, cases, &records).await?;
        items.truncate(most);
        Ok(items)
    }

    /// All that waits, in its order, without holding more than a page of it whole.
    pub async fn work_topics(&self, page: usize) -> Result<Vec<Topic>> {
        let tx = &mut self.db.read().await?;
        let mut topics = Vec::from_iter(visa::work::all(tx, &self.tables).await?.into_iter().map(Topic::Dispute));
        topics.extend(places::all_assigned(tx).await?.into_iter().map(Topic::Case));
        let records = search::ids(tx, &to_investigate(), Paging::first(usize::MAX, Direction::Ascending)).await?;
        topics.extend(records.into_iter().map(Topic::Record));
        topics.extend(approvals::waiting(tx).await?.iter().map(|approval| Topic::Approval(approval.id)));
        let mut order = Vec::with_capacity(topics.len());
        for some in topics.chunks(page) {
            order.extend(self.work_on(tx, some).await?.iter().map(urgency));
        }
        order.sort_unstable();
        Ok(order.into_iter().map(|(.., topic)| topic).collect())
    }

    /// Those of these that wait for a person.
    pub async fn work_on(&self, tx: &mut Tx, topics: &[Topic]) -> Result<Vec<WorkItem>> {
        let (mut keys, mut cases, mut records) = (Vec::new(), Vec::new(), Vec::new());
        for topic in topics {
            match *topic {
                Topic::Dispute(key) => keys.push(key),
                Topic::Case(id) => cases.push(id),
                Topic::Record(id) => records.push(id),
                Topic::Approval(_) => {}
            }
        }
        let disputes = visa::work::of(tx, &self.config, &self.tables, keys).await?;
        let cases = tx.all(places::assigned_among(&cases)).await?;
        let mut items = self.work_items(tx, disputes, cases, &records).await?;
        let wanted = BTreeSet::from_iter(topics);
        items.retain(|item| wanted.contains(&item.topic));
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
            let Some(UserDetail { step: Some(step), basket: Some(basket), since, goal, deadline, actions, .. }) =
                case.users()
            else {
                continue;
            };
            let why = format!("{} at {step}, for {basket}", case.name);
            items.push(WorkItem::new(Topic::Case(case.id), why, *since, deadline.or(*goal), actions.clone()));
        }
        for records::Stored { ticket, case, .. } in
            records::by_ids(tx, records).await?.into_iter().filter(|row| row.ticket.state == State::Investigate)
        {
            let place = case.map_or_else(|| ticket.queue.to_string(), |case| case.to_string());
            let why =
                format!("Investigate, in {place}{}", ticket.note.map(|note| format!(": {note}")).unwrap_or_default());
            items.push(WorkItem::new(
                Topic::Record(ticket.id),
                why,
                ticket.updated_at,
                ticket.deadline,
                vec!["retry".into(), "dismiss".into()],
            ));
        }
        for Approval { id, proposed_by, proposed_at, expires_at, what, .. } in approvals::waiting(tx).await? {
            let (why, actions) = (format!("{proposed_by} proposes: {what}"), vec!["approve".into(), "reject".into()]);
            items.push(WorkItem::new(Topic::Approval(id), why, proposed_at, Some(expires_at), actions));
        }
        let mut takers = audit::takers(tx, items.iter().map(|item| item.topic)).await?;
        for item in &mut items {
            // Whoever took it at an earlier assignment has done with it.
            item.owner = takers.remove(&item.topic.to_string()).filter(|(_, at)| *at >= item.since).map(|(by, _)| by);
        }
        items.sort_by_key(urgency);
        Ok(items)
    }

    /// The one thing that the text names; if `waiting`, among those that wait for a person.
    pub async fn topic(&self, text: &str, waiting: bool) -> Result<Topic> {
        let (tx, readings, mut found) = (&mut self.db.read().await?, Topic::readings(text), Vec::new());
        if waiting {
            found.extend(self.work_on(tx, &readings).await?.iter().map(|item| item.topic));
        }
        for topic in readings.into_iter().filter(|_| !waiting) {
            let exists = match topic {
                Topic::Dispute(key) => visa::disputes::with_number(tx, key.visa_case_number).await?.contains(&key),
                Topic::Case(id) => AnyCase::peek(tx, id).await?.is_some(),
                Topic::Record(id) => !records::by_ids(tx, &[id]).await?.is_empty(),
                Topic::Approval(_) => false,
            };
            found.extend(exists.then_some(topic));
        }
        match found.as_slice() {
            [] if waiting => bail!("{text} does not wait for a person; `batchq work list` shows what does"),
            [] => bail!("there is no case, dispute or record {text}"),
            [only] => Ok(*only),
            _ => bail!(
                "{text} could be {}; write it so",
                Vec::from_iter(found.iter().map(Topic::to_string)).join(" or ")
            ),
        }
    }
}
