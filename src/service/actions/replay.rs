//! Sending completed records again, as after a receiver's fault. Each is queued anew, in a requeue.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail, ensure};

use super::{
    bulk,
    case_change::DRY_RUN,
    choice::{PAGE, describe, named},
    command::ActionCommand,
    version,
};
use crate::{
    engine::{
        Ticket,
        records::{bulk::BulkAction, replays, search},
    },
    model::*,
    service::Service,
    store::Tx,
};

#[derive(clap::Args)]
struct ReplayArgs {
    /// Record ids, in place of a filter
    #[arg(value_name = "ID", conflicts_with_all = ["queue", "key", "since", "until"], required_unless_present = "queue")]
    ids: Vec<RecordId>,
    /// This queue's records that completed in the period
    #[arg(long)]
    queue: Option<QueueName>,
    /// Only records with this key
    #[arg(long)]
    key: Option<String>,
    #[command(flatten)]
    form: ReplayForm,
    #[command(flatten)]
    release: Release,
}

pub fn commands() -> Vec<ActionCommand> {
    let intent = |ReplayArgs { ids, queue, key, form, release }| {
        let filter = RecordFilter { queue, key, ..RecordFilter::default() };
        Intent::Replay(
            if ids.is_empty() { RecordChoice::Filters(vec![filter]) } else { RecordChoice::Ids(ids) },
            form,
            release,
        )
    };
    let mut command = ActionCommand::new("record", "replay", intent)
        .help(
            "Send completed records again, each as a new record",
            &["--queue post --since yesterday --until today --rate 50"],
        )
        .dry_run(DRY_RUN);
    command.verb =
        command.verb.mut_arg("anyway", |anyway| anyway.help("Also those that have been replayed in this way before"));
    vec![command]
}

#[derive(Default)]
struct Replayable {
    /// Each with the latest record of its key.
    records: Vec<(Seen, Option<RecordId>)>,
    /// All that were asked for, whether or not they go.
    matched: HashSet<RecordId>,
    left_out: BTreeMap<String, i64>,
    /// Those of the records that go.
    queues: HashSet<QueueName>,
}

impl Replayable {
    async fn consider(
        &mut self,
        service: &Service,
        tx: &mut Tx,
        tickets: Vec<Ticket>,
        form: &ReplayForm,
        anyway: bool,
    ) -> Result<()> {
        let ids = Vec::from_iter(tickets.iter().map(|ticket| ticket.id));
        let are_replays = replays::among(tx, &ids).await?;
        let repeated = replays::repeated(tx, &ids, form.same_key).await?;
        let latest = replays::latest(tx, &tickets).await?;
        self.matched.extend(ids);
        for ticket in tickets {
            let handler = service.config.queues.get(&ticket.queue).and_then(|queue| queue.handler.as_ref());
            let why = match handler {
                _ if ticket.state != State::Completed => ticket.status().to_string(),
                Some(_) if are_replays.contains(&ticket.id) => "made by an earlier replay".into(),
                Some(handler) if form.same_key && handler.kind.flow().is_some() => {
                    bail!(
                        "a flow's calls are named after their record, so {} cannot be replayed with the same key",
                        ticket.queue
                    )
                }
                Some(_) if repeated.contains(&ticket.id) && !anyway => {
                    "replayed before, so add --anyway to repeat that".into()
                }
                Some(_) if BulkAction::Replay.applies(&ticket) => {
                    let latest = ticket.key.clone().and_then(|key| *latest.get(&(ticket.queue.clone(), key))?);
                    self.records.push((ticket.seen(), latest));
                    self.queues.insert(ticket.queue);
                    continue;
                }
                _ => "not of a queue of your own".into(),
            };
            *self.left_out.entry(why).or_default() += 1;
        }
        Ok(())
    }
}

pub async fn plan(service: &Service, mut plan: Plan, choice: RecordChoice, form: ReplayForm) -> Result<Plan> {
    let release = plan.intent.release();
    let pace = bulk::pace_in_words(service, &release, plan.basis.made_at)?;
    let [since, until] = form.period.bounds(plan.basis.made_at, service.config.timezone)?;
    let mut found = Replayable::default();
    let mut tx = service.db.read().await?;
    let ids = match &choice {
        RecordChoice::Ids(ids) => ids.clone(),
        RecordChoice::Seen(records) => records.iter().map(|seen| seen.0).collect(),
        RecordChoice::Filters(filters) => {
            ensure!(since.is_some(), "say from when, as with --since yesterday");
            for filter in filters {
                let queue = filter.queue.clone().unwrap_or_else(|| "".into());
                ensure!(service.config.is_users_queue(&queue), "there is no [queues.{queue}] with a handler");
                // What completed before a time was queued before it.
                let filter = RecordFilter { status: Some(Status::Completed), until, ..filter.clone() };
                let mut paging = Paging::first(PAGE, Direction::Ascending);
                while let ids @ [.., last] = &search::ids(&mut tx, &filter, paging).await?[..] {
                    paging.after = Some(*last);
                    let mut tickets: Vec<Ticket> = tx.all(Ticket::by_ids(ids.iter().copied())).await?;
                    tickets.retain(|one| {
                        Some(one.updated_at) >= since && until.is_none_or(|until| one.updated_at < until)
                    });
                    found.consider(service, &mut tx, tickets, &form, release.anyway).await?;
                }
            }
            Vec::new()
        }
    };
    for id in ids {
        let tickets: Vec<Ticket> = tx.all(Ticket::by_ids([id])).await?;
        ensure!(!tickets.is_empty(), "there is no record {id}");
        found.consider(service, &mut tx, tickets, &form, release.anyway).await?;
    }
    drop(tx);
    let Replayable { mut records, matched, mut left_out, queues } = found;
    plan.needs_second_person = queues.iter().any(|queue| service.config.is_behind_approval(queue));
    let is_overtaken = |(_, latest): &mut (Seen, Option<RecordId>)| latest.is_some_and(|id| !matched.contains(&id));
    let overtaken = records.extract_if(.., |one| !release.out_of_order && is_overtaken(one)).count() as i64;
    let why = "whose key has had a later record, so add --out-of-order to send it after that";
    left_out.extend((overtaken > 0).then(|| (why.into(), overtaken)));
    let left_out =
        Vec::from_iter(left_out.iter().map(|(why, count)| format!("{} {why}", thousands(*count)))).join("; ");
    let is_by_filter = plan.intent.is_by_filter();
    ensure!(is_by_filter || !records.is_empty(), "nothing to replay: {left_out}");
    records.sort_by_key(|(seen, _)| seen.0);
    records.dedup();
    plan.records = records.iter().take(release.limit.unwrap_or(usize::MAX)).map(|(seen, _)| *seen).collect();

    let (keys, detail) = match form.same_key {
        true => (
            "the same keys",
            "A receiver that remembers the keys will take them for repeats. An sql handler runs again.",
        ),
        false => ("new keys", "Their receiver will take them for new work, and do it again."),
    };
    let local = |time: Time| time.local(service.config.timezone).format("%-d %b %Y %H:%M:%S");
    plan.title = format!("Replay {}{}, with {keys}", counted(plan.records.len() as i64, "record"), describe(&choice));
    plan.details.extend(since.map(|since| {
        format!("They completed from {} until {}.", local(since), local(until.unwrap_or(plan.basis.made_at)))
    }));
    plan.details.push("Each is queued as a new record. No case, on_completed or on_failed goes on from that.".into());
    plan.details.extend(named(service, &plan.records).await?);
    if plan.records.len() < records.len() {
        plan.details.push(format!("A trial: the oldest of the {} that match.", thousands(records.len() as i64)));
    }
    plan.details.extend(pace);
    plan.warnings.extend((!plan.records.is_empty()).then(|| detail.into()));
    plan.warnings.extend((!left_out.is_empty()).then(|| format!("Left as they are: {left_out}.")));
    version::pin_definitions(service, &mut plan, None).await?;
    Ok(Plan { asks: is_by_filter, ..plan })
}
