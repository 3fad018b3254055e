//! A console that is left open.

use super::proxy::{Mishap, Proxy};
use crate::console::pty::Console;
use crate::support::{Site, short_or_long, wait_until};

#[test]
fn it_recovers_when_its_connections_are_cut_or_left_hanging() {
    let site = Site::postgres();
    site.configure("[queues.notes]\nhandler = { command = [\"true\"] }\n");
    let (proxy, url) = Proxy::before(&site.database.url);
    let mut console = Console::open(&site, &format!("--attach --database {url}"), 120, 36);
    console.press("9");
    for (mishap, action) in [(Mishap::Cut, "stop"), (Mishap::Hang, "reactivate")] {
        proxy.cause(mishap);
        site.ok(format!("queue {action} notes --reason after-{mishap:?}"));
        console.shows(&format!("after-{mishap:?}")).stops_showing("STALE");
    }
}

#[test]
fn it_does_not_make_the_wal_grow() {
    let (site, writes) = (Site::sqlite(), short_or_long(40, 250));
    site.configure("[queues.fill]\nhandler = { sql = \"UPDATE ballast SET bytes = randomblob(4000000)\" }\n");
    let mut console = Console::open(&site, "", 120, 36);
    site.database.sql("CREATE TABLE ballast (bytes BLOB); INSERT INTO ballast VALUES (NULL)");
    let mut largest = 0;
    for written in 1..=writes {
        site.ok("queue add fill {}");
        wait_until("the write", || {
            console.screen();
            site.database.number("SELECT count(*) FROM bq_tickets WHERE state = 'completed'") == written
        });
        largest = largest.max(site.path("batchq.db-wal").metadata().unwrap().len() / 1_000_000);
    }
    println!("{} MB written, and the WAL reached {largest} MB", writes * 4);
    assert!((4..100).contains(&largest), "{largest} MB");
}
