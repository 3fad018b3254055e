//! Listeners while batchq's own database takes no writes.

use serde_json::Value;

use super::jms::{configure, listener};
use crate::support::{Backend, Rabbit, Site, text_message, wait_until};

on_both_databases!(messages_that_cannot_be_stored_are_held);

/// Its queue drops a message as soon as that is given back, where a usual one allows twenty times.
fn strict_queue(site: &Site, rabbit: &Rabbit) -> String {
    let queue = rabbit.queue_with_delivery_limit(0);
    configure(site, rabbit.port, &listener(&format!("queue = '{queue}'")));
    queue
}

fn send(rabbit: &Rabbit, queue: &str, ids: std::ops::Range<usize>) {
    rabbit.client().send(queue, ids.map(|id| text_message(id, "x")));
}

fn messages_that_cannot_be_stored_are_held(site: Site) {
    let rabbit = Rabbit::shared();
    let queue = strict_queue(&site, &rabbit);
    let _node = site.serve();
    let (refuse, allow) = match site.database.backend {
        Backend::Sqlite => (
            "CREATE TRIGGER refuse BEFORE INSERT ON bq_deliveries BEGIN SELECT RAISE(ABORT, 'refused'); END",
            "DROP TRIGGER refuse",
        ),
        Backend::Postgres => (
            "ALTER TABLE bq_deliveries ADD CONSTRAINT refused CHECK (at = 0)",
            "ALTER TABLE bq_deliveries DROP CONSTRAINT refused",
        ),
    };
    site.database.sql(refuse);
    send(&rabbit, &queue, 0..5);
    site.needs_attention(&["listener-failing", "cannot be stored", "refused"]);
    site.database.sql(allow);
    site.taken(5);
    wait_until("the acknowledgements", || rabbit.messages(&queue) == 0);
    site.comes_right();
}

#[test]
fn a_read_only_database_loses_no_message_and_is_critical() {
    let (site, rabbit) = (Site::postgres(), Rabbit::shared());
    let queue = strict_queue(&site, &rabbit);
    let node = site.serve();
    send(&rabbit, &queue, 0..1);
    wait_until("the first", || rabbit.messages(&queue) == 0);
    site.database.set_default("default_transaction_read_only = on");
    site.database.sql(
        "SELECT pg_terminate_backend(pid)::text FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = 'batchq'",
    );
    send(&rabbit, &queue, 1..51);
    let status: Value = serde_json::from_str(&site.run("status --json").stdout).unwrap();
    assert_eq!([&status["attention"][0]["rule"], &status["attention"][0]["severity"]], ["database-outage", "critical"]);
    wait_until("a commit to fail", || {
        node.stderr().lines().any(|line| line.contains("listener orders") && line.contains("read-only"))
    });

    site.database.set_default("default_transaction_read_only = off");
    wait_until("the acknowledgements", || rabbit.messages(&queue) == 0);
    assert_eq!(site.list("record list --queue in").len(), 51);
}
