//! What the rules look at, and the phrases that they share.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;

use crate::{
    config::{Config, Timing},
    engine::{
        CaseTypes, Terms,
        cluster::stops::Stops,
        counters::tallies::Tally,
        records::backlog::{self, DueRecord},
    },
    model::*,
    service::{Service, checks::keys::Keys, queries::queues::QueueSnapshot},
    store::Tx,
    visa::VisaTables,
};

/// One consistent view, with what several rules need already read.
pub struct Scene<'a> {
    pub tx: Tx,
    pub now: Time,
    pub config: &'a Arc<Config>,
    pub tables: &'a VisaTables,
    pub keys: &'a Keys,
    pub case_types: &'a CaseTypes,
    pub tallies: Vec<Tally>,
    pub nodes: Vec<Node>,
    pub stops: Stops,
    pub queues: Vec<Queue>,
    pub timings: BTreeMap<&'a ScheduleName, &'a Timing>,
    pub schedules: Vec<Schedule>,
    pub listeners: Vec<Listener>,
    /// The records at the fronts of their lanes that are due, and that no operator has stopped.
    pub due: Vec<DueRecord>,
    /// Of the cases that those belong to.
    pub terms: BTreeMap<CaseId, (CaseStatus, Terms)>,
}

impl<'a> Scene<'a> {
    pub async fn read(service: &'a Service) -> Result<Self> {
        let (mut tx, config) = (service.db.read().await?, &service.config);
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
        Ok(Self {
            tx,
            now,
            config,
            tables: &service.tables,
            keys: &service.keys,
            case_types: &service.case_types,
            terms,
            tallies,
            nodes,
            stops,
            queues,
            timings: service.timings(),
            schedules,
            listeners,
            due,
        })
    }

    pub fn live_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.alive)
    }

    pub fn is_served(&self, queue: &QueueName) -> bool {
        self.nodes.iter().any(|node| node.serves(queue))
    }

    pub fn ago(&self, time: Time) -> String {
        span(self.now.distance(time))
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

/// Disputes are counted only this far, so that looking stays free.
pub const MAX_COUNTED: i64 = 1000;

pub fn disputes_counted(count: i64) -> String {
    format!("{}{}", if count == MAX_COUNTED { "at least " } else { "" }, counted(count, "dispute"))
}
