//! The end of each node's log, kept in the database so that any host can read it. The whole log is in the node's files.

use std::{collections::VecDeque, sync::Mutex, time::Instant};

use crate::{
    engine::counters::times::MAX_WAIT,
    model::{Author, LogLevel, LogLine, SearchValue, locked, storable},
    store::{self, Db, Tx, from_row, sql},
};

/// For each node.
pub const LINES_KEPT: usize = 2000;
/// While the database is away, older lines than these are dropped.
const MAX_UNSAVED: usize = 500;

static UNSAVED: Mutex<VecDeque<UnsavedLine>> = Mutex::new(VecDeque::new());

struct UnsavedLine {
    at: Instant,
    level: LogLevel,
    times: i64,
    message: String,
}

from_row!(LogLine { id, at, level, times, message });

/// Takes a line of this process's log.
pub fn note(level: LogLevel, message: &str) {
    let message = storable(message);
    let mut unsaved = locked(&UNSAVED);
    let before = unsaved.pop_back_if(|last| last.message == message).map_or(0, |last| last.times);
    unsaved.push_back(UnsavedLine { at: Instant::now(), level, times: before + 1, message });
    if unsaved.len() > MAX_UNSAVED {
        unsaved.pop_front();
    }
}

/// What cannot be stored now is stored the next time.
pub(super) async fn save(db: &Db, node: &str) {
    let mut lines = std::mem::take(&mut *locked(&UNSAVED));
    if !lines.is_empty() && insert(db, node, &lines).await.is_err() {
        let mut unsaved = locked(&UNSAVED);
        lines.append(&mut unsaved);
        *unsaved = lines.split_off(lines.len().saturating_sub(MAX_UNSAVED));
    }
}

async fn insert(db: &Db, node: &str, lines: &VecDeque<UnsavedLine>) -> store::Result<()> {
    let mut tx = db.write_within(MAX_WAIT).await?;
    let now = tx.now();
    let rows = store::rows!(lines.iter().enumerate(), |(place, line)| {
        place: place, at: now - line.at.elapsed(), level: line.level, times: line.times, message: line.message,
    });
    let insert = "INSERT INTO bq_log (node, at, level, times, message) SELECT $1, at, level, times, message FROM @rows
                  ORDER BY place";
    tx.execute(sql!(insert, node).with(rows)).await?;
    let delete = "DELETE FROM bq_log WHERE node = $1 AND id <= (SELECT id FROM bq_log WHERE node BETWEEN $1 AND $1
                  ORDER BY node DESC, id DESC LIMIT 1 OFFSET $2)";
    tx.execute(sql!(delete, node, LINES_KEPT)).await?;
    tx.commit().await
}

/// The lines that follow the one with this id, oldest first.
pub async fn of(tx: &mut Tx, node: &str, after: i64) -> store::Result<Vec<LogLine>> {
    let select =
        "SELECT id, at, level, times, message FROM bq_log WHERE node BETWEEN $1 AND $1 AND id > $2 ORDER BY node, id";
    tx.all(sql!(select, node, after)).await
}

/// The node with this name, or else the last that has logged on the host with this name. It may have ended.
pub async fn find_node(tx: &mut Tx, name: &str) -> store::Result<Option<String>> {
    let select = "SELECT node FROM bq_log WHERE node = $1 OR (node >= $2 AND node < $3) ORDER BY id + 0 DESC LIMIT 1";
    tx.optional(sql!(select, name, format!("{name}:"), format!("{name};"))).await
}

/// Takes a customer's value out of the lines, and gives how many had it.
pub async fn redact(tx: &mut Tx, value: &SearchValue) -> store::Result<usize> {
    tx.redact("bq_log", "true", &[("message", Author::Batchq)], value).await
}
