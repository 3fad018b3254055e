//! What is not a record's fault costs it nothing, and is still noticed.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use super::service;
use crate::support::{Site, assert_has, wait_until};

on_both_databases!(a_429_is_uncharged_and_pauses_the_queue, one_records_trouble_is_not_cleared_by_its_neighbours);

fn a_429_is_uncharged_and_pauses_the_queue(site: Site) {
    let is_full = Arc::new(AtomicBool::new(true));
    let (web, calls) = service({
        let is_full = is_full.clone();
        move |_| if is_full.load(SeqCst) { (429, Some("3600")) } else { (200, None) }
    });
    site.configure(&format!("[queues.q]\nhandler = {{ http = '{}' }}\nmax_attempts = 1", web.url));
    site.add_lines("q", "{}\n".repeat(20)).wait();
    site.drain();
    assert_eq!(calls.lock().unwrap().len(), 1);
    assert_eq!(site.outcomes()[..2], ["Error http-429 0", "New - 0"]);
    assert_eq!(site.list("queue list").iter().find(|queue| queue["name"] == "q").unwrap()["status"], "Paused");
    site.needs_attention(&["queue-paused", "20 waiting records"]);
    assert_has(&site.json("record show 2")["waiting"], &["is paused until"]);

    is_full.store(false, SeqCst);
    site.ok("queue reactivate q");
    site.ok("record run-now 1");
    site.drain();
    assert_eq!(site.list("record list --status Completed").len(), 20);
}

fn one_records_trouble_is_not_cleared_by_its_neighbours(site: Site) {
    let is_stuck = Arc::new(AtomicBool::new(true));
    let (web, calls) = service({
        let is_stuck = is_stuck.clone();
        move |payload| if payload == "stuck" && is_stuck.load(SeqCst) { (429, Some("1")) } else { (200, None) }
    });
    site.configure(&format!(
        "node_timeout = '2s'\n[queues.q]\nhandler = {{ http = '{}' }}\nthreads = 4\n\
         [schedules.feed]\nevery = '100ms'\nhandler = {{ sql = 'SELECT 1' }}\non_completed = 'q'",
        web.url
    ));
    site.ok("queue add q \"stuck\"");
    let _node = site.serve();
    site.needs_attention(&["node-trouble", "queue q", "429"]);
    assert!(calls.lock().unwrap().iter().any(|payload| payload != "stuck"));
    is_stuck.store(false, SeqCst);
    wait_until("it to clear", || !site.attention().iter().any(|item| item.contains("node-trouble")));
}
