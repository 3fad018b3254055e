//! From enqueueing a record to its handler's start, on an idle node.
//!
//! On both sides the handler is an HTTP call to this process, and the start is rounded down to the millisecond.

use std::{
    sync::mpsc::{Receiver, channel},
    time::Duration,
};

use axum::{Json, Router, routing::post};
use serde_json::{Value, json};

use crate::{
    baselines, percentile, record, rig,
    support::{Backend, Site},
};

const SAMPLES: usize = 200;

/// Gives the URL, and each call's record id and time of arrival in milliseconds.
fn receiver() -> (String, Receiver<(String, f64)>) {
    let (sender, calls) = channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let receive = async move |Json(call): Json<Value>| {
        sender
            .send((call["id"].as_str().unwrap().to_owned(), chrono::Utc::now().timestamp_micros() as f64 / 1000.0))
            .ok();
    };
    std::thread::spawn(move || {
        runtime.block_on(async { axum::serve(listener, Router::new().route("/", post(receive))).await })
    });
    (url, calls)
}

/// The first call is left out: it waits for the node's start.
fn p99(site: &Site, calls: &Receiver<(String, f64)>, enqueue: impl Fn()) -> f64 {
    let node = site.spawn("serve");
    let calls: Vec<_> = (0..=SAMPLES)
        .map(|_| {
            enqueue();
            calls.recv().unwrap()
        })
        .collect();
    node.stop();
    let mut session = site.database.connect();
    let mut queued =
        |id| session.sql(&format!("SELECT created_at FROM bq_records WHERE id = {id}"))[0][0].parse::<f64>().unwrap();
    percentile(calls.iter().skip(1).map(|(id, arrived)| arrived - queued(id)).collect(), 99)
}

pub fn enqueue_to_start(backend: Backend, rounds: usize) {
    for _ in 0..rounds {
        let (site, (url, calls)) = (rig::site(backend), receiver());
        // The peer's id is when it was queued.
        baselines::graphile("latency", SAMPLES + 1, json!({ "url": url }));
        let peer = percentile(
            calls.try_iter().skip(1).map(|(id, arrived)| arrived - id.parse::<f64>().unwrap()).collect(),
            99,
        );

        site.configure(&format!("[queues.ping]\nhandler = {{ http = '{url}' }}"));
        let add = || {
            std::thread::sleep(Duration::from_millis(fastrand::u64(5..25)));
            site.ok("queue add ping {}");
        };
        record(backend, "Enqueue to start p99, another process", "ms", p99(&site, &calls, add), peer);

        site.configure(&format!("[schedules.ping]\nevery = '40ms'\nhandler = {{ http = '{url}' }}"));
        record(backend, "Enqueue to start p99, same process", "ms", p99(&site, &calls, || ()), peer);
    }
}
