//! Whole lists, streamed a page at a time: for the CLI, and for the console's exports.

use std::{collections::BTreeSet, fmt::Write as _, io::Write};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;

use super::{RECEIPTS, Service, approvals};
use crate::{
    engine::{failures, requeues},
    model::{Direction, Done, ExportFormat, Listing, Paging, counted, inert, is_unprintable, printable},
};

const PAGE: usize = 1000;

/// Takes each page of a list, also an empty first one.
pub type Sink<'a> = Box<dyn FnMut(Vec<Value>) -> Result<()> + Send + 'a>;

impl Service {
    /// Gives the number of rows.
    pub async fn list(
        &self,
        listing: &Listing,
        order: Option<Direction>,
        limit: Option<usize>,
        mut sink: Sink<'_>,
    ) -> Result<usize> {
        let limit = limit.unwrap_or(usize::MAX);
        let order = order.unwrap_or(listing.order());
        let read = || self.db.read();
        macro_rules! paged {
            (|$paging:ident| $page:expr, |$row:ident| $key:expr) => {{
                let (mut $paging, mut count) = (Paging::first(PAGE, order), 0);
                loop {
                    $paging.limit = PAGE.min(limit - count);
                    let rows = $page;
                    $paging.after = rows.last().map(|$row| $key);
                    count += rows.len();
                    sink(values(&rows)?)?;
                    if rows.len() < PAGE {
                        return Ok(count);
                    }
                }
            }};
        }
        // As JSON values, rows take many times their own size.
        macro_rules! in_pages {
            ($rows:expr) => {{
                let rows = $rows;
                let rows = &rows[..rows.len().min(limit)];
                for page in rows.chunks(PAGE).chain(rows.is_empty().then_some(rows)) {
                    sink(values(page)?)?;
                }
                return Ok(rows.len());
            }};
        }
        let mut rows = match listing {
            Listing::Attention => values(&self.watched_health().await?.attention),
            Listing::Nodes => values(&self.health().await?.nodes),
            Listing::Queues => values(&self.queues(&mut read().await?).await?),
            Listing::Listeners => values(&self.listeners(&mut read().await?).await?),
            Listing::Schedules => values(&self.schedules(&mut read().await?).await?),
            Listing::Failures => values(&failures::groups(&mut read().await?).await?),
            Listing::Flows => values(&self.flows.library.list()),
            Listing::Steps => values(&self.user_cases.steps(&mut read().await?).await?),
            Listing::Receipts => in_pages!(requeues::receipts(&mut read().await?, limit.min(RECEIPTS * 1000)).await?),
            Listing::Cases(filter) => paged!(|paging| self.cases(filter, paging).await?, |case| case.id),
            Listing::Records(filter) => paged!(|paging| self.records(filter, paging).await?, |record| record.id),
            Listing::Disputes(filter) => paged!(|paging| self.disputes(filter, paging).await?, |dispute| dispute.key),
            Listing::Audit(filter) => paged!(|paging| self.audit(filter, paging).await?, |entry| entry.id),
            Listing::Errors(cause) => in_pages!(failures::errors(&mut read().await?, cause).await?),
            Listing::Work if limit <= PAGE => values(&self.work(limit).await?),
            Listing::Work => {
                let mut topics = self.work_topics(PAGE).await?;
                topics.truncate(limit);
                let mut count = 0;
                for page in topics.chunks(PAGE).chain(topics.is_empty().then_some(&[][..])) {
                    let items = self.work_on(&mut read().await?, page).await?;
                    count += items.len();
                    sink(values(&items)?)?;
                }
                return Ok(count);
            }
            Listing::Approvals => in_pages!(approvals::latest(&mut read().await?, limit).await?),
            Listing::Search(text) => values(&self.search(text, &self.story(text).await?).await?),
            Listing::Report(period) => values(&self.report(period).await?.lines()),
            Listing::Touched(entry) => {
                let (mut part, mut count) = (0, 0);
                while let rows @ [_, ..] = &self.touched(*entry, part).await?[..]
                    && count < limit
                {
                    sink(values(&rows[..rows.len().min(limit - count)])?)?;
                    (part, count) = (part + 1, limit.min(count + rows.len()));
                }
                return Ok(count);
            }
        }?;
        rows.truncate(limit);
        let count = rows.len();
        sink(rows).map(|()| count)
    }

    /// The columns are the first row's fields; for cases, only those that every kind has. Each of a dispute's copied
    /// fields is a column.
    pub fn csv_sink<'a>(&self, listing: &Listing, out: impl Write + Send + 'a) -> Sink<'a> {
        const CASE_FIELDS: usize = 9;
        let most = if matches!(listing, Listing::Cases(_)) { CASE_FIELDS } else { usize::MAX };
        let copied: BTreeSet<_> = self
            .config
            .visa
            .values()
            .flat_map(|visa| visa.fields.keys())
            .map(|name| format!("fields.{name}"))
            .collect();
        let (mut writer, mut columns) = (csv::Writer::from_writer(out), Vec::<String>::new());
        Box::new(move |rows| {
            for row in rows {
                if columns.is_empty() {
                    let own = row.as_object().into_iter().flat_map(|row| row.keys()).take(most);
                    columns = own
                        .flat_map(|name| if name == "fields" { Vec::from_iter(&copied) } else { vec![name] })
                        .cloned()
                        .collect();
                    writer.write_record(&columns)?;
                }
                writer.write_record(
                    columns.iter().map(|column| cell(column.splitn(2, '.').fold(&row, |value, name| &value[name]))),
                )?;
            }
            Ok(writer.flush()?)
        })
    }

    pub(super) async fn export(
        &self,
        listing: &Listing,
        format: ExportFormat,
        rows: Option<Vec<Value>>,
    ) -> Result<Done> {
        let stamp = self.db.now().local(self.config.timezone).format("%Y%m%d-%H%M%S");
        let (prefix, suffix) = (format!("batchq-{listing}-{stamp}-"), format!(".{format}"));
        // The file is removed again unless it is written whole.
        let file = tempfile::Builder::new().prefix(&prefix).rand_bytes(3).suffix(&suffix).tempfile_in(".");
        let file = file.context("cannot write to the current folder")?;
        let mut out = std::io::BufWriter::new(file.as_file());
        let mut sink: Sink = match format {
            ExportFormat::Csv => self.csv_sink(listing, &mut out),
            ExportFormat::Json => {
                Box::new(|rows| rows.iter().try_for_each(|row| Ok(writeln!(out, "{}", json_line(row)?)?)))
            }
        };
        let count = match rows {
            Some(rows) => {
                let count = rows.len();
                sink(rows)?;
                drop(sink);
                count
            }
            None => self.list(listing, None, None, sink).await?,
        };
        out.flush()?;
        drop(out);
        let path: std::path::PathBuf = file.keep()?.1.components().collect();
        Ok(Done {
            message: format!("Exported {} to {}", counted(count as i64, "row"), path.display()),
            ..Done::default()
        })
    }
}

fn values<T: Serialize>(rows: &[T]) -> Result<Vec<Value>> {
    rows.iter().map(|row| Ok(serde_json::to_value(row)?)).collect()
}

/// JSON in which nothing can steer a terminal: what serde leaves raw is escaped too.
pub fn json_line(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value)?;
    if !json.contains(is_unprintable) {
        return Ok(json);
    }
    let mut escaped = String::new();
    for character in json.chars() {
        if is_unprintable(character) {
            write!(escaped, "\\u{:04x}", u32::from(character))?
        } else {
            escaped.push(character)
        }
    }
    Ok(escaped)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => inert(&printable(text)),
        other => inert(&printable(&other.to_string())),
    }
}
