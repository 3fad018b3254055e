//! What the rules look at, and the phrases that they share.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;

use crate::{
    config::Config,
    engine::{
        cluster::stops::Stops,
        counters::tallies::Tally,
        records::backlog::{self, DueRecord},
    },
    model::*,
    service::{Service, queries::queues::QueueSnapshot},
    store::Tx,
};

/// One consistent view, with what several rules need already read.
pub struct Scene<'a> {
    pub service: &'a Service,
    pub tx: Tx,
    pub now: Time,
    pub config: &'a Arc<Config>,
    pub tallies: Vec<Tally>,
    pub nodes: Vec<Node>,
    pub stops: Stops,
    pub queues: Vec<Queue>,
    pub schedules: Vec<Schedule>,
    pub listeners: Vec<Listener>,
    /// The records at the fronts of their lanes that are due, and that no operator has stopped.
    pub due: Vec<DueRecord>,
    /// Of the cases that those belong to.
    pub terms: BTreeMap<CaseId, (CaseStatus, JobParameters)>,
}

impl<'a> Scene<'a> {
    pub async fn read(service: &'a Service) -> Result<Self> {
        let mut tx = service.db.read().await?;
        let now = tx.read_clock().await?;
        let books = QueueSnapshot::read(&mut tx).await?;
        let queues = service.queues_from(&mut tx, &books).await?;
        let schedules = service.schedules(&mut tx).await?;
        let listeners = service.listeners(&mut tx).await?;
        let mut due = backlog::fronts(&mut tx, &books.tallies).await?;
        let QueueSnapshot { tallies, nodes, stops } = books;
        due.retain(|due| {
            due.ticket.kind != RecordKind::Tracker || due.case.is_none_or(|case| stops.of(case).is_none())
        });
        let terms = service.terms(&mut tx, due.iter().filter_map(|due| due.case).collect()).await?;
        let config = &service.config;
        Ok(Self { service, tx, now, config, terms, tallies, nodes, stops, queues, schedules, listeners, due })
    }

    pub fn has_live_node(&self) -> bool {
        self.nodes.iter().any(|node| node.alive)
    }

    pub fn live_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.alive)
    }

    /// The schedules, and then the listeners.
    pub fn tasks(&self) -> impl Iterator<Item = Switch> {
        let schedules = self.schedules.iter().map(|schedule| Switch::Schedule(schedule.name.clone()));
        schedules.chain(self.listeners.iter().map(|listener| Switch::Listener(listener.name.clone())))
    }

    pub fn is_served(&self, queue: &QueueName) -> bool {
        self.nodes.iter().any(|node| node.serves(queue))
    }

    pub fn ago(&self, time: Time) -> String {
        span(self.now.distance(time))
    }

    pub fn brief(&self, time: Time) -> String {
        time.brief(self.now, self.config.timezone)
    }

    /// A deadline is a whole day, in UTC.
    pub fn until_deadline(&self, deadline: Time) -> String {
        match (deadline.0 - self.now.0).div_euclid(DAY.as_millis() as i64) + 1 {
            0 => "is today".into(),
            days @ 1.. => format!("is in {}", counted(days, "day")),
            days => format!("passed {} ago", counted(-days, "day")),
        }
    }
}
