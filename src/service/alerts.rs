//! Keeping each attention item's state, and sending notices of it to a queue and by e-mail.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use serde_json::Value;

use super::Service;
use crate::{
    engine::{
        Destination, EngineTx, NewRecord, PeriodicTask, TaskState, cases::CaseRow, cluster::nodes, records::requeues,
        task_fn,
    },
    ingest::letter,
    model::{
        AlertEvent, AlertId, AlertState, CaseId, CaseKind, CaseStatus, Clears, Health, Node, QueueName, Rule, Time,
        printable,
    },
    store::{self, Json, Lock, Tx, rows, sql},
};

pub(super) type AlertStates = BTreeMap<AlertId, AlertState>;

pub(super) async fn states(tx: &mut Tx) -> store::Result<AlertStates> {
    let states: Vec<(AlertId, Json<AlertState>)> = tx.all(sql!("SELECT id, state FROM bq_alerts")).await?;
    Ok(states.into_iter().map(|(id, state)| (id, state.0)).collect())
}

/// An outage of the database raises these by itself, until the nodes have caught up.
const AFTER_EFFECTS: [Rule; 9] = [
    Rule::DatabaseLocked,
    Rule::UnservedBacklog,
    Rule::BacklogAge,
    Rule::NodeTrouble,
    Rule::DeadNode,
    Rule::NoNode,
    Rule::MissedSlot,
    Rule::ListenerFailing,
    Rule::ListenerSilent,
];
/// So many of the latest requeues are looked at.
const MAX_REQUEUES: usize = 1000;

/// What is stored of the items, read at the same moment as they were.
pub(super) struct Memory {
    pub states: AlertStates,
    /// The items whose work is being retried, so that they look better than they may turn out.
    retried: BTreeSet<AlertId>,
}

impl Memory {
    pub async fn read(tx: &mut Tx) -> Result<Self> {
        let states = states(tx).await?;
        let mut retried = BTreeSet::new();
        for (id, state) in &states {
            let is_retried = match state.clears {
                Clears::WithRetries => requeues::receipts(tx, MAX_REQUEUES).await?.iter().any(|it| it.pending > 0),
                Clears::WithCase(case) => is_at_work(tx, case).await?,
                Clears::InTime | Clears::Silently => false,
            };
            retried.extend(is_retried.then(|| id.clone()));
        }
        Ok(Self { states, retried })
    }
}

/// A retry goes on in the case itself, or for a file or a read in a new case of the same name.
async fn is_at_work(tx: &mut Tx, id: CaseId) -> store::Result<bool> {
    let Some(case) = CaseRow::<Value>::peek(tx, id).await? else { return Ok(false) };
    if !matches!(id.kind, CaseKind::Ingest | CaseKind::Visa) {
        return Ok(case.status == CaseStatus::Active);
    }
    let active = CaseRow::<Value>::with_status(tx, id.kind, CaseStatus::Active).await?;
    Ok(active.iter().any(|other| other.name == case.name))
}

/// Take this before reading the states that are to be saved.
pub(super) async fn lock(tx: &mut Tx) -> store::Result<()> {
    tx.lock("alerts", Lock::Exclusive).await
}

pub(super) async fn save(tx: &mut Tx, states: &AlertStates) -> store::Result<()> {
    tx.execute(sql!("DELETE FROM bq_alerts")).await?;
    tx.execute(rows!(states, |(id, state)| { id: id, state: Json(state) }).insert_into("bq_alerts")).await.map(drop)
}

fn keeper(host: &str, file: Option<&str>) -> String {
    format!("{host}:{}", file.unwrap_or_default())
}

impl Service {
    pub(super) fn new_state(&self, now: Time) -> AlertState {
        let file = self.config.file.as_ref().map(|file| file.display().to_string());
        AlertState::begin(now, keeper(&nodes::host(), file.as_deref()))
    }

    /// While no node runs, an operator who looks keeps the items' states, and leaves the notices to the next node.
    pub async fn watched_health(&self) -> Result<Health> {
        let (health, memory) = self.health_and_states().await?;
        if self.session.read_only.is_none() && !health.nodes.iter().any(|node| node.alive) {
            // The items are worth showing even if the database cannot be written.
            tokio::time::timeout(Duration::from_millis(500), self.keep_states(&health, memory, false)).await.ok();
        }
        Ok(health)
    }

    /// False if nothing has changed.
    async fn keep_states(&self, health: &Health, memory: Memory, is_node: bool) -> Result<bool> {
        let Memory { states: before, retried } = memory;
        let settings = &self.config.attention;
        let new = self.new_state(health.now);
        let now = health.now;
        let is_anothers = |state: &AlertState| {
            let keeps = |node: &Node| node.alive && keeper(&node.host, node.config.file.as_deref()) == state.keeper;
            state.keeper != new.keeper && health.nodes.iter().any(keeps)
        };
        let is_recovering = health.attention.iter().any(|item| item.rule == Rule::DatabaseOutage);
        let mut after = AlertStates::new();
        let mut news = Vec::new();
        for item in &health.attention {
            let Entry::Vacant(place) = after.entry(item.id.clone()) else { continue };
            let state = place.insert(before.get(&item.id).unwrap_or(&new).clone());
            state.follow(item, now);
            if !is_recovering && !retried.contains(&item.id) {
                state.ease_to(item);
            }
            let may_tell =
                is_node && settings.has_listeners() && !(is_recovering && AFTER_EFFECTS.contains(&item.rule));
            let event = may_tell.then(|| state.news(item, now, settings.remind_every())).flatten();
            if event.is_some() || !is_anothers(state) {
                state.keeper.clone_from(&new.keeper);
            }
            news.extend(event.zip(state.last_told().cloned()));
        }
        for (id, state) in &before {
            let Entry::Vacant(place) = after.entry(id.clone()) else { continue };
            let mut state = state.clone();
            if is_anothers(&state) {
                place.insert(state);
                continue;
            }
            let has_cleared = match state.clears {
                _ if retried.contains(id) => false,
                Clears::WithRetries | Clears::Silently => true,
                Clears::InTime | Clears::WithCase(_) => {
                    now.distance(*state.away_since.get_or_insert(now)) >= settings.clear_after && !is_recovering
                }
            };
            match state.last_told().filter(|_| state.clears != Clears::Silently) {
                _ if !has_cleared => drop(place.insert(state)),
                Some(told) if is_node => news.push((AlertEvent::Cleared, told.clone())),
                Some(_) => place.insert(state).come_back(),
                None => {}
            }
        }
        if after == before {
            return Ok(false);
        }
        let mut tx = EngineTx::begin(&self.db).await?;
        lock(&mut tx).await?;
        // Otherwise somebody else has been here meanwhile, and their view may be the newer.
        if states(&mut tx).await? == before {
            news.retain(|(event, _)| settings.sends(*event));
            self.send(&mut tx, news).await?;
            save(&mut tx, &after).await?;
            tx.commit().await?;
        }
        Ok(true)
    }

    async fn send(&self, tx: &mut EngineTx, news: Vec<(AlertEvent, Value)>) -> Result<()> {
        let settings = &self.config.attention;
        let mut notices = Vec::new();
        let mut letters = Vec::new();
        for (event, mut notice) in news {
            let (title, text) = self.in_words(event, &notice);
            letters.extend(settings.email.iter().map(|to| letter(to, &title, &text)));
            notice["event"] = event.to_string().into();
            notice["title"] = title.into();
            notices.push(NewRecord::new(None, notice.to_string()));
        }
        if let Some(queue) = &settings.queue {
            tx.enqueue(&Destination::messages(&self.config, queue.clone(), "attention"), notices).await?;
        }
        tx.enqueue(&Destination::messages(&self.config, QueueName::mail(), "attention"), letters).await.map(drop)
    }

    /// A letter's subject and text.
    fn in_words(&self, event: AlertEvent, notice: &Value) -> (String, String) {
        let [id, rule, severity, message, remedy, since] = ["id", "rule", "severity", "message", "remedy", "since"]
            .map(|name| notice[name].as_str().unwrap_or_default());
        let lead = match event {
            AlertEvent::Raised => severity.to_uppercase(),
            AlertEvent::Worse | AlertEvent::Reminder => format!("{}, {event}", severity.to_uppercase()),
            AlertEvent::Cleared => "Cleared".into(),
        };
        let place = self.config.environment.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        let title = printable(&format!("[batchq{place}] {lead}: {message}")).chars().take(200).collect();
        let advice = match event {
            AlertEvent::Cleared => "This no longer needs attention.".into(),
            _ => format!("Remedy: {remedy}\nTo take it on: batchq alert ack {id}"),
        };
        (title, format!("{message}\n\n{advice}\n\nRule: {rule}\nSince: {since}\n"))
    }
}

pub(super) fn task(service: Arc<Service>) -> Arc<dyn PeriodicTask> {
    task_fn("alerts", Duration::from_secs(5), &service.db.clone(), move |_| notify(service.clone()))
}

async fn notify(service: Arc<Service>) -> Result<TaskState> {
    let (health, memory) = service.health_and_states().await?;
    // After an outage every node looks dead, and its work stuck, until it has beaten again.
    if !health.nodes.iter().any(|node| node.alive && node.name == nodes::own_name()) {
        return Ok(TaskState::Idle);
    }
    let has_changed = service.keep_states(&health, memory, true).await?;
    Ok(TaskState::busy_if(has_changed && service.config.attention.has_listeners()))
}
