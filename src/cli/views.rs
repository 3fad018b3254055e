//! Printing rows, and the commands that do nothing else.

use anyhow::{Context, Result};
use clap::Subcommand;
use serde_json::json;

use super::{
    output::{ListArgs, PagedList, StandardOutput, note_list, report, say},
    session::Cli,
};
use crate::{
    model::*,
    rows::{
        export::{self, RowWriter},
        *,
    },
    service::MAX_HITS,
    widgets::{clock::ScreenClock, grid::PlainTable},
};

#[derive(Subcommand)]
pub enum ViewCommand {
    /// List the failed records, grouped by cause
    Failures {
        /// List this cause's distinct errors instead
        #[arg(long)]
        cause: Option<Cause>,
        #[command(flatten)]
        list: ListArgs,
    },
    /// List the requeues, and what has become of their records
    Requeues(ListArgs),
    /// List the nodes and their heartbeats
    Nodes(ListArgs),
    /// Find by any number, amount, merchant, key or file name; an id gives its whole story
    Find {
        #[arg(required = true, allow_negative_numbers = true)]
        text: Vec<String>,
    },
    /// Report on a period, by default the last 24 hours
    Report {
        #[command(flatten)]
        period: Period,
        /// Print CSV that is safe to open in a spreadsheet
        #[arg(long)]
        csv: bool,
    },
    /// List the points of the console's graphs: throughput, backlog and failures
    Graphs {
        #[arg(long, default_value = "hour")]
        last: Reach,
        /// Only this queue's
        #[arg(long)]
        queue: Option<QueueName>,
    },
    /// List who did what, when and why, newest first
    Audit {
        #[command(flatten)]
        filter: AuditFilter,
        /// List the records behind this entry instead, each with its status before that action and now
        #[arg(long, value_name = "ENTRY", conflicts_with_all = ["search", "user", "since", "until"])]
        records: Option<AuditId>,
        #[command(flatten)]
        list: PagedList,
    },
}

impl Cli<'_> {
    pub async fn view(&self, command: ViewCommand) -> Result<()> {
        match command {
            ViewCommand::Failures { cause: None, list } => self.list(FAILURES.into(), list).await,
            ViewCommand::Failures { cause: Some(cause), list } => self.list(ErrorsOf(cause).into(), list).await,
            ViewCommand::Requeues(list) => self.list(Requeues.into(), list).await,
            ViewCommand::Nodes(list) => self.list(NODES.into(), list).await,
            ViewCommand::Find { text } => self.find(&text.join(" ")).await,
            ViewCommand::Report { period, csv } if csv && !self.out.json => {
                self.list(ReportOn(period).into(), ListArgs { limit: None, csv }).await
            }
            ViewCommand::Report { period, .. } => self.show(ReportOn(period).into()).await,
            ViewCommand::Graphs { last, queue } => self.show(GraphsOf(last, queue).into()).await,
            ViewCommand::Audit { filter, records: None, list } => self.paged(filter.into(), list).await,
            ViewCommand::Audit { records: Some(entry), list, .. } => self.paged(TouchedBy(entry).into(), list).await,
        }
    }

    pub async fn list(&self, listing: Listing, list: ListArgs) -> Result<()> {
        self.paged(listing, PagedList { list, reverse: false }).await
    }

    pub async fn paged(&self, listing: Listing, PagedList { list, reverse }: PagedList) -> Result<()> {
        note_list();
        let info = listing.info();
        let order = if reverse { info.order.opposite() } else { info.order };
        let format = if self.out.json { Some(ExportFormat::Json) } else { list.csv.then_some(ExportFormat::Csv) };
        let mut writer = format.map(|format| RowWriter::new(self.service, &listing, format));
        let mut table = PlainTable::default();
        let mut is_empty = true;
        let mut print = |rows: &[Item]| {
            is_empty &= rows.is_empty();
            match &mut writer {
                Some(writer) => writer.write(rows, &mut StandardOutput),
                None => say(table.lines(&Vec::from_iter(rows.iter().map(|row| row.cells(info.shape, self.clock()))))),
            }
        };
        export::stream(self.service, &listing, order, list.limit.unwrap_or(usize::MAX), &mut print).await?;
        if is_empty && !self.out.json {
            report(&format!("No {} to show.", info.noun));
        }
        Ok(())
    }

    /// Prints the details of the one row that a page has.
    pub async fn show(&self, page: Listing) -> Result<()> {
        let rows = page.rows(self.service, Paging::all()).await?;
        rows.iter().try_for_each(|row| self.out.either(row, self.details(&**row)))
    }

    fn details(&self, row: &dyn RowKind) -> Vec<String> {
        export::printed(row, self.clock())
    }

    pub fn clock(&self) -> ScreenClock {
        ScreenClock { now: self.service.db.now(), zone: self.out.zone, is_printed: true }
    }

    /// An id gives one object, with its story. Any other text gives a line for each thing that is found.
    async fn find(&self, text: &str) -> Result<()> {
        let story = self.service.story(text).await?;
        let hits = self.service.search(text, &story).await?;
        let (first, others) =
            hits.split_first().with_context(|| format!("no dispute, SID, record, case, key or file is {text}"))?;
        if hits.len() == MAX_HITS {
            report(&format!("These are the first {MAX_HITS}; add a word to narrow them."));
        }
        let table = |hits: &[Hit]| {
            PlainTable::default()
                .lines(&Vec::from_iter(hits.iter().map(|hit| hit.cells(ListStyle::Full, self.clock()))))
        };
        if story == Story::default() {
            note_list();
            return if self.out.json {
                hits.iter().try_for_each(|hit| self.out.object(hit))
            } else {
                say(table(&hits))
            };
        }
        let mut sheets = Vec::from_iter(story.case.iter().map(|case| self.details(case)));
        sheets.extend(story.disputes.iter().map(|dispute| self.details(dispute)));
        sheets.extend(story.records.iter().map(|record| self.details(record)));
        sheets.extend((!others.is_empty()).then(|| table(others)));
        let mut whole = serde_json::to_value(&story)?;
        whole["kind"] = first.subject.kind().into();
        whole["id"] = first.subject.id().into();
        whole["others"] = json!(others);
        self.out.either(&whole, sheets.join(&"-".repeat(40)))
    }
}
