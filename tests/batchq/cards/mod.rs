//! Card numbers at rest, their key, and erasing a customer.

mod erase;
mod files;
mod keys;
mod upgrade;
mod ways_in;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use axum::{Router, routing::post};

use crate::support::{Backend, Site, Web, files_under};

/// A different Luhn-valid number for each.
pub fn card(number: usize) -> String {
    let start = format!("4929{:011}", number * 7919 + 1_234_567);
    let weighted = start.bytes().rev().enumerate().map(|(at, digit)| match u32::from(digit - b'0') {
        digit if at % 2 == 0 => digit * 2 % 10 + digit / 5,
        digit => digit,
    });
    format!("{start}{}", (10 - weighted.sum::<u32>() % 10) % 10)
}

fn spaced(card: &str) -> String {
    Vec::from_iter(card.as_bytes().chunks(4).map(String::from_utf8_lossy)).join(" ")
}

/// A service that keeps the bodies that it is sent, in order.
struct Sink {
    web: Web,
    bodies: Arc<Mutex<Vec<String>>>,
}

impl Sink {
    fn start(others: Router) -> Self {
        let bodies = Arc::<Mutex<Vec<String>>>::default();
        let kept = bodies.clone();
        let keep = async move |body: String| kept.lock().unwrap().push(body);
        Self { web: Web::serve(others.route("/", post(keep))), bodies }
    }

    fn queue(&self, name: &str) -> String {
        format!("[queues.{name}]\nhandler = {{ http = '{}' }}\n", self.web.url)
    }

    fn bodies(&self) -> Vec<String> {
        self.bodies.lock().unwrap().clone()
    }
}

fn bytes_of(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}

/// The database as a thief would have it: SQLite's file and WAL, or the files of PostgreSQL's tables and statistics.
fn stored(site: &Site) -> String {
    if site.database.backend == Backend::Sqlite {
        return bytes_of(&site.path("batchq.db")) + &bytes_of(&site.path("batchq.db-wal"));
    }
    site.database.sql("CHECKPOINT");
    let files = "SELECT encode(pg_read_binary_file(pg_relation_filepath(oid)), 'escape') FROM pg_class
        WHERE relkind IN ('r', 'i', 't') AND (relname LIKE 'bq\\_%' OR relname LIKE 'pg\\_toast%')";
    site.database.column(files).concat() + &rows(site)
}

/// Every row of batchq's tables.
fn rows(site: &Site) -> String {
    let tables = match site.database.backend {
        Backend::Sqlite => "SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB 'bq_*'",
        Backend::Postgres => "SELECT tablename FROM pg_tables WHERE tablename LIKE 'bq\\_%'",
    };
    let mut session = site.database.connect();
    let tables = session.sql(tables).concat();
    tables.iter().map(|table| session.sql(&format!("SELECT * FROM {table}")).concat().join("\n")).collect()
}

#[track_caller]
fn assert_absent(place: &str, content: &str, secrets: &[String]) {
    let found = Vec::from_iter(secrets.iter().filter(|secret| content.contains(*secret)).take(5));
    assert!(found.is_empty(), "{place} holds {found:?}");
}
