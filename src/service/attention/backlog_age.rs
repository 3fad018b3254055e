//! Work that has been due for too long, whatever the reason. It is the net under the rules that know a cause.

use std::{cmp::Reverse, time::Duration};

use anyhow::Result;

use super::scene::Scene;
use crate::{
    engine::{Lane, records::backlog::DueRecord},
    model::*,
    visa::{VisaEndpoint, hold},
};

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let mut held = Vec::new();
    for connection in VisaEndpoint::all(scene.config) {
        held.extend(hold::current(&mut scene.tx, &connection).await?.map(|_| connection.queue()));
    }
    let mut late: Vec<_> = scene.due.iter().filter_map(|due| Some((lateness(scene, due)?, due))).collect();
    late.retain(|(_, due)| due.ticket.state != State::Parked || !held.contains(&due.ticket.queue));
    late.sort_by_key(|(age, due)| (&due.ticket.queue, Reverse(*age)));
    late.dedup_by_key(|(_, due)| &due.ticket.queue);
    let item = |(age, due): (Duration, &DueRecord)| {
        let queue = &due.ticket.queue;
        let id = due.ticket.id;
        let (what, remedy, target) = match due.case.filter(|_| queue.is_steps()) {
            Some(case) => (format!("{case}"), format!("batchq case show {case}"), Target::Case(case)),
            None => {
                (format!("record {id} of {queue}"), format!("batchq record show {id}"), Target::Queue(queue.clone()))
            }
        };
        let message = format!("{what} has been due for {}: {}", span(age), cause(scene, due));
        Rule::BacklogAge.warning(queue, message, format!("{remedy}; if this is usual, raise backlog_age"), target)
    };
    Ok(late.into_iter().map(item).collect())
}

/// How long it has been due, if that is too long. Stops, off hours, breakers and missing nodes have rules of their own.
fn lateness(scene: &Scene, due: &DueRecord) -> Option<Duration> {
    let ticket = &due.ticket;
    let now = scene.now;
    let zone = scene.config.timezone;
    let settings = scene.config.queue(&ticket.queue);
    let job = due.case.filter(|_| !ticket.queue.is_steps()).and_then(|case| Some(&scene.terms.get(&case)?.1));
    let queue = scene.queues.iter().find(|queue| queue.name == ticket.queue);
    let is_immediate = job.is_some_and(|job| job.immediate);
    let is_explained = match queue.map(|queue| queue.status) {
        Some(Activity::Stopped | Activity::OffHours) => !is_immediate,
        Some(Activity::Paused) => true,
        _ => !scene.is_served(&ticket.queue) && ticket.state != State::Parked,
    };
    let hours = || settings.off_hours.filter(|_| !is_immediate).into_iter().chain(job.and_then(|job| job.off_hours));
    if is_explained || hours().any(|hours| hours.end(now, zone).is_some()) {
        return None;
    }
    let calendar = scene.config.calendar(settings.calendar.as_ref()).filter(|_| !is_immediate);
    let opened = calendar.map(|calendar| calendar.opened(now, zone));
    let since = hours().map(|hours| hours.last_end(now, zone)).chain(opened).fold(due.since(), Time::max);
    let limit = settings.backlog_age.unwrap_or(scene.config.attention.backlog_age);
    // One that was taken in good time may run for as long as its author has said that it may.
    let mut schedules = scene.config.schedules.iter().filter(|(name, _)| QueueName::of_schedule(name) == ticket.queue);
    let timeout = settings.timeout.or_else(|| schedules.next()?.1.timeout);
    let allowed = timeout.is_some_and(|timeout| now.since(ticket.updated_at) <= timeout);
    let is_in_hand = ticket.state == State::Running && ticket.updated_at.distance(since) <= limit && allowed;
    Some(now.distance(since)).filter(|age| *age > limit && !is_in_hand)
}

fn cause(scene: &Scene, due: &DueRecord) -> String {
    let ticket = &due.ticket;
    let titles = [Lane::title(&ticket.queue, ticket.lane), Lane::title(&ticket.queue, 0)];
    let trouble = scene.live_nodes().flat_map(|node| &node.troubles).find(|trouble| titles.contains(&trouble.what));
    let tickets = scene.due.iter().map(|due| &due.ticket);
    let running = tickets.filter(|other| other.queue == ticket.queue && other.state == State::Running);
    let queue = scene.queues.iter().find(|queue| queue.name == ticket.queue);
    match (trouble, &ticket.error, running.min_by_key(|other| other.updated_at)) {
        (Some(trouble), ..) => trouble.error.clone(),
        (_, Some(error), _) if ticket.tries == 0 => error.clone(),
        _ if ticket.state == State::Parked => "its page has not been both marked at Visa and queued".into(),
        _ if let Some(why) = queue.and_then(|queue| queue.waits.as_ref()) => format!("it is waiting {why}"),
        _ if let Some(queue) = queue.filter(|queue| queue.rate > 0.0) => {
            format!("it has {}, and finishes {} a second", counted(queue.waiting, "waiting record"), queue.rate)
        }
        (.., Some(longest)) if longest.id == ticket.id => {
            format!("it has been running for {}", scene.ago(ticket.updated_at))
        }
        (.., Some(longest)) => {
            let busy = if ticket.queue.is_steps() { "another case".into() } else { format!("record {}", longest.id) };
            format!("the threads are busy, and {busy} has been running for {}", scene.ago(longest.updated_at))
        }
        _ if let Some(rate) = scene.config.queue(&ticket.queue).rate => format!("the queue's rate is {rate} a second"),
        _ => "the nodes that serve it do not take it".into(),
    }
}
