//! Writing to standard output and standard error.

use std::{
    cell::RefCell,
    io::{self, Write},
    time::Duration,
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::Value;

use crate::{
    model::{Zone, mask_cards, printable},
    rows::export::json_line,
    widgets::grid::{PlainTable, column},
};

/// What a command has printed for a scenario.
#[derive(Default)]
pub struct Printed {
    pub text: String,
    pub is_list: bool,
}

tokio::task_local! {
    static CAPTURED: RefCell<(Vec<u8>, bool)>;
}

/// Runs a command with its standard output kept, and nothing shown.
pub async fn capture<T>(command: impl Future<Output = T>) -> (T, Printed) {
    let run = async {
        let outcome = command.await;
        let (bytes, is_list) = CAPTURED.with(RefCell::take);
        (outcome, Printed { text: String::from_utf8_lossy(&bytes).into(), is_list })
    };
    CAPTURED.scope(RefCell::default(), run).await
}

fn is_captured() -> bool {
    CAPTURED.try_with(|_| ()).is_ok()
}

/// A list of one row must not pass for an object.
pub fn note_list() {
    CAPTURED.try_with(|captured| captured.borrow_mut().1 = true).ok();
}

/// Standard output, or what captures it.
pub struct StandardOutput;

impl Write for StandardOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        CAPTURED.try_with(|captured| captured.borrow_mut().0.write(bytes)).unwrap_or_else(|_| io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// A closed pipe is an error here, where `println!` would panic.
pub fn say(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    let mut out = io::BufWriter::new(StandardOutput);
    lines.into_iter().try_for_each(|line| writeln!(out, "{}", line.as_ref()))?;
    Ok(out.flush()?)
}

/// One line on standard error.
pub fn report(text: &str) {
    if !is_captured() {
        // There is nowhere left to report that this failed.
        writeln!(io::stderr(), "{}", printable(&mask_cards(text))).ok();
    }
}

#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct ListArgs {
    /// At most N rows
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Print CSV that is safe to open in a spreadsheet
    #[arg(long)]
    pub csv: bool,
}

#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct PagedList {
    #[command(flatten)]
    pub list: ListArgs,
    /// In the opposite order
    #[arg(long)]
    pub reverse: bool,
}

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
    pub zone: Zone,
}

impl Output {
    /// The value as JSON, or else the lines for people.
    pub fn either(self, value: &impl Serialize, lines: impl IntoIterator<Item = String>) -> Result<()> {
        if self.json {
            say([json_line(value)?])
        } else {
            say(lines.into_iter().map(|line| printable(&line).into_owned()))
        }
    }

    /// For an answer that is no kind of row: a line for each field that is set.
    pub fn object(self, value: &impl Serialize) -> Result<()> {
        let object = serde_json::to_value(value)?;
        let fields = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let width = fields.clone().map(|(name, _)| name.len()).max().unwrap_or_default();
        self.either(value, fields.map(|(name, value)| format!("{:width$}  {}", name.replace('_', " "), text(value))))
    }

    /// For a list that is no kind of row: these fields of each.
    pub fn table(self, fields: &[&'static str], rows: &[impl Serialize]) -> Result<Vec<String>> {
        let cells = |row: Value| fields.iter().map(|field| column(*field).text(text(&row[field]))).collect();
        let rows: Result<Vec<_>, _> = rows.iter().map(|row| serde_json::to_value(row).map(cells)).collect();
        Ok(PlainTable::default().lines(&rows?))
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(set) => if *set { "yes" } else { "no" }.into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Shows that long work goes on, on a terminal alone. It clears itself when it is dropped.
pub fn progress(what: &str) -> ProgressBar {
    if is_captured() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{spinner} {msg} {human_pos} ({elapsed})")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = ProgressBar::new_spinner().with_style(style.tick_chars("-\\|/ ")).with_message(what.to_owned());
    bar.enable_steady_tick(Duration::from_millis(200));
    bar.with_finish(indicatif::ProgressFinish::AndClear)
}
