//! Many threads that call out, and so share their claims and their settling.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Json, Router, http::StatusCode, routing::post};
use serde_json::Value;

use crate::support::{Site, Web, wait_until};

const THREADS: usize = 40;
const RECORDS: u64 = 1500;
const KILLS: usize = 3;

fn kills_repeat_no_more_calls_than_there_are_threads_and_keep_the_order(site: Site) {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let seen = calls.clone();
    let service = Web::serve(Router::new().route(
        "/",
        post(async move |Json(call): Json<Value>| {
            let at = call["payload"]["at"].as_u64().unwrap();
            seen.lock().unwrap().push(at);
            tokio::time::sleep(Duration::from_millis(at % 7)).await;
            if at.is_multiple_of(100) { StatusCode::BAD_REQUEST } else { StatusCode::OK }
        }),
    ));
    site.configure(&format!(
        "node_timeout = '2s'\n[queues.out]\nhandler = {{ http = '{}' }}\nthreads = {THREADS}\nafter_failure = 'continue'",
        service.url
    ));
    let lines: String = (0..RECORDS).map(|at| format!("{{\"at\":{at},\"key\":{}}}\n", at % 150)).collect();
    assert_eq!(site.add_lines("out --key-field key", lines).wait().code, Some(0));
    for kill in 1..=KILLS {
        let node = site.spawn("serve");
        wait_until("some calls", || calls.lock().unwrap().len() >= kill * 200);
        node.kill();
    }
    site.drain();

    let (calls, mut last) = (calls.lock().unwrap(), BTreeMap::new());
    assert!(calls.len() <= RECORDS as usize + KILLS * THREADS, "{} calls", calls.len());
    for at in calls.iter() {
        let before = last.insert(at % 150, *at);
        assert!(before.map_or(*at < 150, |before| [before, before + 150].contains(at)), "{at} after {before:?}");
    }
    let counts = "SELECT state, count(*), max(attempts) FROM bq_tickets GROUP BY state ORDER BY state";
    assert_eq!(site.database.sql(counts), [["completed", "1485", "1"], ["failed", "15", "1"]]);
    site.ok("verify");
}

on_both_databases!(kills_repeat_no_more_calls_than_there_are_threads_and_keep_the_order);
