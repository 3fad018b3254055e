//! The product's books against the simulator's ledger.

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde_json::Value;

use super::text;
use crate::support::{Site, Visa};

/// Every item was marked and has one record; each dispute moved once for each of its items, in order.
#[track_caller]
pub fn assert_books_balance(site: &Site, visa: &Visa) {
    let mut items = visa.ledger();
    items.retain(|item| item["state"] != "withdrawn" || item["served"] != 0);
    assert!(!items.is_empty());
    let unread: Vec<_> = items.iter().filter(|item| item["state"] == "unread").collect();
    assert!(unread.is_empty(), "{} items are unread at Visa, such as {}", unread.len(), unread[0]);

    assert_same("record", expected_records(&items), records(site));
    assert_same("history", expected_histories(&items), histories(site));
    let last_moves = "SELECT count(*) FROM bq_disputes d JOIN bq_history h USING (visa_case_number, role)
        WHERE h.moved_to <> d.assignment AND NOT EXISTS (SELECT 1 FROM bq_history later
            WHERE later.visa_case_number = h.visa_case_number AND later.role = h.role AND later.line > h.line)";
    assert_eq!(site.database.number(last_moves), 0, "disputes are not where their history ends");
    site.ok("verify");
}

type Lines = BTreeMap<String, Vec<String>>;

fn gather(lines: impl Iterator<Item = (String, String)>) -> Lines {
    let mut gathered = Lines::new();
    lines.for_each(|(key, line)| gathered.entry(key).or_default().push(line));
    gathered
}

fn expected_records(items: &[Value]) -> Lines {
    gather(items.iter().map(|item| {
        let outcome = match text(&item["fate"]) {
            "completed" => "Completed -".to_owned(),
            cause => format!("Error - Retry limit exceeded {cause}"),
        };
        (text(&item["sid"]).to_owned(), format!("visa-{} Yes {outcome}", text(&item["role"])))
    }))
}

fn records(site: &Site) -> Lines {
    let queues = site.list("queue list");
    let queues = queues.iter().map(|queue| text(&queue["name"])).filter(|name| name.starts_with("visa-"));
    gather(queues.flat_map(|queue| site.list(["record", "list", "--queue", queue])).map(|record| {
        let line = ["queue", "marked_as_read", "status", "cause"].map(|field| text(&record[field])).join(" ");
        (text(&record["sid"]).to_owned(), line)
    }))
}

fn expected_histories(items: &[Value]) -> Lines {
    gather(items.iter().filter(|item| item["fate"] == "completed").map(|item| {
        let join = |fields: &[&str]| fields.iter().map(|&field| text(&item[field])).collect::<Vec<_>>().join(" ");
        (join(&["visa_case_number", "role"]), join(&["sid", "action", "from", "to"]))
    }))
}

/// Read from the table, because a `dispute show` for each of thousands would take minutes.
fn histories(site: &Site) -> Lines {
    let lines = "SELECT visa_case_number, role, sid, action, coalesce(moved_from, ''), moved_to
        FROM bq_history ORDER BY visa_case_number, role, line";
    gather(site.database.sql(lines).into_iter().map(|row| (row[..2].join(" "), row[2..].join(" "))))
}

#[track_caller]
fn assert_same<V: PartialEq + Debug>(what: &str, expected: BTreeMap<String, V>, found: BTreeMap<String, V>) {
    for key in expected.keys().chain(found.keys()) {
        assert_eq!(found.get(key), expected.get(key), "the {what} of {key}, as found and as Visa's ledger has it");
    }
}
