//! What the commands of a shift ask of the service, and what they print.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::json;

use super::{
    desk_args::{AlertCommand, ApprovalCommand, DeskCommand, WorkCommand, WorkIds},
    output::{List, report},
    session::Cli,
    table::columns,
};
use crate::{
    model::{Intent, Listing, Story, Topic},
    service::MOST_HITS,
};

impl Cli<'_> {
    pub async fn desk(&self, command: DeskCommand) -> Result<()> {
        match command {
            DeskCommand::Alert(AlertCommand::List(list)) => self.list(Listing::Attention, list).await,
            DeskCommand::Work(WorkCommand::List(list)) => self.list(Listing::Work, list).await,
            DeskCommand::Work(WorkCommand::Take(ids)) => self.act(Intent::Take(self.waiting(ids).await?)).await,
            DeskCommand::Work(WorkCommand::Release(ids)) => self.act(Intent::GiveBack(self.waiting(ids).await?)).await,
            DeskCommand::Work(WorkCommand::Act { action, ids }) => {
                self.act(Intent::on_each(&self.waiting(ids).await?, &action)?).await
            }
            DeskCommand::Note { id, text } => {
                self.act_because(Intent::Note(vec![self.service.topic(&id, false).await?]), Some(&text)).await
            }
            DeskCommand::Approval(ApprovalCommand::List(list)) => self.list(Listing::Approvals, list).await,
            DeskCommand::Approval(ApprovalCommand::Show { id }) => {
                let (approval, plan) = self.service.approval(id).await?;
                let mut shown = serde_json::to_value(approval)?;
                shown["plan"] = plan.into();
                self.out.object(&shown)
            }
            DeskCommand::Find { text } => self.find(&text.join(" ")).await,
            DeskCommand::Report { period, csv } if csv && !self.out.json => {
                self.list(Listing::Report(period), List { limit: None, csv }).await
            }
            DeskCommand::Report { period, .. } => self.out.object(&self.service.report(&period).await?),
            DeskCommand::Graphs { last, queue } => self.out.object(&self.service.graphs(last, queue).await?),
            DeskCommand::Audit { filter, records, list } => {
                self.paged(records.map_or(Listing::Audit(filter), Listing::Touched), list).await
            }
        }
    }

    async fn waiting(&self, WorkIds { ids }: WorkIds) -> Result<Vec<Topic>> {
        let mut topics = BTreeSet::new();
        for id in ids {
            topics.insert(self.service.topic(&id, true).await?);
        }
        Ok(topics.into_iter().collect())
    }

    /// An id gives one object, with its story. Any other text gives a line for each thing that is found.
    async fn find(&self, text: &str) -> Result<()> {
        let story = self.service.story(text).await?;
        let (hits, columns) = (self.service.search(text, &story).await?, columns(&Listing::Search(text.into())));
        let (first, others) =
            hits.split_first().with_context(|| format!("no dispute, SID, record, case, key or file is {text}"))?;
        if hits.len() == MOST_HITS {
            report(&format!("These are the first {MOST_HITS}; add a word to narrow them."));
        }
        if story == Story::default() {
            return if self.out.json {
                hits.iter().try_for_each(|hit| self.out.object(hit))
            } else {
                self.out.either(&(), self.out.table(columns, &hits)?)
            };
        }
        let sheets = story.case.iter().map(|case| self.out.sheet(case));
        let sheets = sheets.chain(story.disputes.iter().map(|dispute| self.out.sheet(dispute)));
        let sheets = sheets.chain(story.records.iter().map(|record| self.out.sheet(record)));
        let sheets: Vec<_> =
            sheets.chain((!others.is_empty()).then(|| self.out.table(columns, others))).collect::<Result<_>>()?;
        let mut whole = serde_json::to_value(&story)?;
        (whole["kind"], whole["id"], whole["others"]) =
            (first.topic.kind().into(), first.topic.id().into(), json!(others));
        self.out.either(&whole, sheets.join(&"-".repeat(40)))
    }
}
