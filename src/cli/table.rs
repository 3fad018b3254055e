//! JSON values as plain text for people. Every cell goes through `printable`.

use crate::model::CaseKind;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::model::{Listing, Time, Zone, printable};

/// The fields that a list shows as a table. A dot leads into an object; of `a|b` the first that is set is shown.
pub fn columns(listing: &Listing) -> &'static [&'static str] {
    match listing {
        Listing::Attention => &["id", "severity", "since", "owner", "snoozed_until", "message", "note"],
        Listing::Work => &["id", "kind", "due", "owner", "amount", "why"],
        Listing::Approvals => &["id", "status", "proposed_by", "expires_at", "decided_by", "what", "reason"],
        Listing::Errors(_) => &["count", "error"],
        Listing::Touched(_) => &["id", "was", "status", "queue", "key"],
        Listing::Search(_) => &["kind", "id", "matched", "status", "summary"],
        Listing::Report(_) => &["section", "name", "measure", "currency", "value"],
        Listing::Nodes => &["name", "alive", "types", "version", "config", "started_at", "heartbeat_at"],
        Listing::Queues => {
            &["name", "status", "waiting", "running", "held", "failed", "completed", "oldest", "rate", "stopped.reason"]
        }
        Listing::Listeners => &["name", "kind", "status", "folder", "received", "last_at", "error"],
        Listing::Schedules => {
            &["name", "status", "timing", "next_run", "last_run.fired_at", "last_run.missed", "last_run.status"]
        }
        Listing::Failures => &["count", "cause", "queues", "first_seen", "last_seen", "nearest_deadline", "example"],
        Listing::Receipts => {
            &["id", "at", "by", "total", "pending", "completed", "failed_again", "skipped", "what", "not_before"]
        }
        Listing::Flows => &["name", "sources", "parameters", "to"],
        Listing::Steps => &["type", "step", "cases", "oldest", "does"],
        Listing::Cases(filter) if filter.kind == Some(CaseKind::User) || filter.name.is_some() => {
            &["id", "name", "key", "status", "step|step|outcome", "since", "detail|error|waits_for"]
        }
        Listing::Cases(_) => &["id", "name", "status", "created_at", "items|totals.items|expected", "error"],
        Listing::Records(_) => {
            &["id", "queue", "case", "key", "status", "attempts", "cause", "detail|waiting|error|note"]
        }
        Listing::Disputes(_) => &[
            "visa_case_number",
            "role",
            "condition",
            "assignment",
            "respond_by",
            "amount",
            "currency",
            "flagged",
            "merchant",
        ],
        Listing::Audit(_) => &["at", "user", "action", "target", "reason", "result", "id", "records"],
    }
}

/// Columns widen as rows come, and never narrow, so a list of any length can stream through.
pub struct Table {
    columns: Vec<String>,
    widths: Vec<usize>,
    zone: Zone,
}

impl Table {
    pub fn new(columns: impl IntoIterator<Item = impl ToString>, zone: Zone) -> Self {
        Self { columns: columns.into_iter().map(|column| column.to_string()).collect(), widths: Vec::new(), zone }
    }

    /// The first rows come with the header.
    pub fn lines(&mut self, rows: &[Value]) -> Vec<String> {
        let heading =
            |column: &String| column.split('|').next().unwrap_or_default().replace(['_', '.'], " ").to_uppercase();
        let header = (self.widths.is_empty() && !rows.is_empty()).then(|| self.columns.iter().map(heading).collect());
        let cell = |row: &Value, column: &str| {
            let found = column
                .split('|')
                .map(|path| path.split('.').fold(row, |value, field| &value[field]))
                .find(|value| !value.is_null());
            text(column, found.unwrap_or(&Value::Null), self.zone)
        };
        let cells = rows.iter().map(|row| self.columns.iter().map(|column| cell(row, column)).collect());
        let cells: Vec<Vec<String>> = header.into_iter().chain(cells).collect();
        for row in &cells {
            self.widths.resize(row.len(), 0);
            self.widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.width().max(*width));
        }
        let pad = |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width - cell.width() + 2));
        cells
            .iter()
            .map(|row| row.iter().zip(&self.widths).map(pad).collect::<String>().trim_end().to_owned())
            .collect()
    }
}

fn text(field: &str, value: &Value, zone: Zone) -> String {
    match value {
        Value::Null => "-".into(),
        Value::Bool(set) => if *set { "yes" } else { "no" }.into(),
        Value::String(text) => match text.parse::<Time>() {
            Ok(time) if matches!(field, "respond_by" | "nearest_deadline") => time.utc().date_naive().to_string(),
            Ok(time) if time.to_string() == *text => time.local(zone).format("%Y-%m-%d %H:%M:%S").to_string(),
            _ => printable(text).into(),
        },
        Value::Array(values) => values.iter().map(|value| text(field, value, zone)).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            set.map(|(name, value)| format!("{} {}", printable(name), text(name, value, zone)))
                .collect::<Vec<_>>()
                .join(", ")
        }
        Value::Number(number) => number.to_string(),
    }
}

/// One object: a line for each field that is set, then a table for each list of objects.
pub fn sheet(value: &Value, zone: Zone) -> Vec<String> {
    let is_users = |name: &str| matches!(name, "payload" | "data" | "result" | "body" | "values" | "input" | "command");
    let fields = value
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, value)| is_users(name) || value.as_object().is_none_or(|all| !all.is_empty()));
    let fields = fields.filter(|(_, value)| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()));
    let (lists, plain): (Vec<_>, Vec<_>) = fields.partition(|(name, value)| value[0].is_object() && !is_users(name));
    let width = plain.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    let line = |(name, value): (&String, &Value)| {
        let shown = if is_users(name) { printable(&value.to_string()).into() } else { text(name, value, zone) };
        format!("{:width$}  {shown}", name.replace('_', " "))
    };
    let mut lines: Vec<String> = plain.into_iter().map(line).collect();
    for (name, list) in lists {
        // A page's SIDs are too many to read; --json has them.
        let columns = list[0].as_object().into_iter().flat_map(|first| first.keys()).filter(|column| *column != "sids");
        lines.extend([String::new(), format!("{name}:")]);
        lines.extend(Table::new(columns, zone).lines(list.as_array().map_or(&[], Vec::as_slice)));
    }
    lines
}
