//! Writing to standard output and standard error.

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::table::{Table, columns, sheet};
use crate::{
    model::{Direction, Listing, Zone, mask_cards, printable},
    service::{Service, Sink, json_line},
};

/// A closed pipe is an error here, where `println!` would panic.
pub fn say(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    lines.into_iter().try_for_each(|line| writeln!(out, "{}", line.as_ref()))?;
    Ok(out.flush()?)
}

/// One line on standard error.
pub fn report(text: &str) {
    // There is nowhere left to report that this failed.
    writeln!(io::stderr(), "{}", printable(&mask_cards(text))).ok();
}

#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct List {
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
    pub list: List,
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

    pub fn object(self, value: &impl Serialize) -> Result<()> {
        self.either(value, self.sheet(value)?)
    }

    pub fn sheet(self, value: &impl Serialize) -> Result<Vec<String>> {
        Ok(sheet(&serde_json::to_value(value)?, self.zone))
    }

    pub fn table(self, columns: &[&str], rows: &[impl Serialize]) -> Result<Vec<String>> {
        let rows: Vec<_> = rows.iter().map(serde_json::to_value).collect::<Result<_, _>>()?;
        Ok(Table::new(columns, self.zone).lines(&rows))
    }

    pub async fn list(self, service: &Service, listing: Listing, list: List, order: Option<Direction>) -> Result<()> {
        let mut table = Table::new(columns(&listing), self.zone);
        let sink: Sink = match self.json {
            true => Box::new(|rows| say(rows.iter().map(json_line).collect::<Result<Vec<_>>>()?)),
            false if list.csv => service.csv_sink(&listing, io::stdout()),
            false => Box::new(|rows| say(table.lines(&rows))),
        };
        if service.list(&listing, order, list.limit, sink).await? == 0 && !self.json {
            report(&format!("No {listing}{} to show.", if listing == Listing::Attention { " items" } else { "" }));
        }
        Ok(())
    }
}

/// Shows that long work goes on, on a terminal alone. It clears itself when it is dropped.
pub fn progress(what: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} {human_pos} ({elapsed})")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = ProgressBar::new_spinner().with_style(style.tick_chars("-\\|/ ")).with_message(what.to_owned());
    bar.enable_steady_tick(Duration::from_millis(200));
    bar.with_finish(indicatif::ProgressFinish::AndClear)
}
