//! What the rules look at, and the phrases that they share.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;

use crate::{
    config::{Config, Timing},
    engine::{
        backlog::{self, Due},
        stops::Stops,
        tallies::Tally,
    },
    ingest,
    model::*,
    service::{Service, queues::Books},
    store::Tx,
    visa::Tables,
};

/// One consistent view, with what several rules need already read.
pub struct Scene<'a> {
    pub tx: Tx,
    pub now: Time,
    pub config: &'a Arc<Config>,
    pub tables: &'a Tables,
    pub tallies: Vec<Tally>,
    pub nodes: Vec<Node>,
    pub stops: Stops,
    pub queues: Vec<Queue>,
    pub timings: BTreeMap<ScheduleName, Timing>,
    pub schedules: Vec<Schedule>,
    pub listeners: Vec<Listener>,
    /// The records at the fronts of their lanes that are due, and that no operator has stopped.
    pub due: Vec<Due>,
}

impl<'a> Scene<'a> {
    pub async fn read(service: &'a Service) -> Result<Self> {
        let (mut tx, config) = (service.db.read().await?, &service.config);
        let (now, books) = (tx.read_clock().await?, Books::read(&mut tx).await?);
        let (queues, schedules) = (service.queues_from(&mut tx, &books).await?, service.schedules(&mut tx).await?);
        let (listeners, mut due) =
            (ingest::listeners(&mut tx, config).await?, backlog::fronts(&mut tx, &books.tallies).await?);
        let Books { tallies, nodes, stops } = books;
        due.retain(|due| {
            due.ticket.kind != RecordKind::Tracker || due.case.is_none_or(|case| stops.of(case).is_none())
        });
        Ok(Self {
            tx,
            now,
            config,
            tables: &service.tables,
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
        self.live_nodes().any(|node| node.queues.contains(queue))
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

pub fn and_others(count: usize) -> String {
    if count > 1 { format!(", like {}", counted(count as i64 - 1, "other")) } else { String::new() }
}

/// Disputes are counted only this far, so that looking stays free.
pub const MOST_COUNTED: i64 = 1000;

pub fn disputes_counted(count: i64) -> String {
    format!("{}{}", if count == MOST_COUNTED { "at least " } else { "" }, counted(count, "dispute"))
}
