//! The `http` handler, and a queue's breaker.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use serde_json::json;
use tokio::{net::TcpListener, runtime::Runtime};

use super::*;
use crate::support::wait_until;

/// Answers as each record's payload asks, or with 503 while it is down.
struct Endpoint {
    url: String,
    state: Arc<Mutex<Seen>>,
    _runtime: Runtime,
}

#[derive(Default)]
struct Seen {
    down: bool,
    /// The idempotency key and the body of each call.
    calls: Vec<(String, Value)>,
}

impl Endpoint {
    fn start() -> Self {
        let (runtime, state) = (Runtime::new().unwrap(), Arc::<Mutex<Seen>>::default());
        let shared = state.clone();
        let answer = move |headers: HeaderMap, axum::Json(body): axum::Json<Value>| async move {
            let asked = body["payload"].clone();
            let down = {
                let mut seen = shared.lock().unwrap();
                seen.calls.push((headers["idempotency-key"].to_str().unwrap().into(), body));
                seen.down
            };
            if asked["hang"] == true {
                std::future::pending::<()>().await;
            }
            let status = if down { 503 } else { asked["status"].as_u64().unwrap_or(200) as u16 };
            let headers = [("retry-after", asked["wait"].to_string()), ("location", "/hook".into())];
            (StatusCode::from_u16(status).unwrap(), headers, format!("{:#}", asked["body"]))
        };
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/hook?token=hush", listener.local_addr().unwrap());
        runtime.spawn(async { axum::serve(listener, Router::new().route("/hook", post(answer))).await });
        Self { url, state, _runtime: runtime }
    }

    fn site(&self, settings: &str) -> Site {
        let site = Site::sqlite();
        site.configure(&format!(
            "[queues.hook]\nhandler = {{ http = '{}' }}\nretry_delay = '0s'\n{settings}",
            self.url
        ));
        site
    }
}

#[test]
fn each_kind_of_answer_has_its_outcome() {
    const SPENT: &str = "Error - Retry limit exceeded";
    let endpoint = Endpoint::start();
    let site = endpoint.site("timeout = '1s'\nmax_attempts = 2");
    let expected = [
        (json!({"status": 204}), "Completed", 1, None),
        (json!({"body": {"status": "Skipped", "note": "closed"}}), "Skipped", 1, None),
        (json!({"body": {"status": "Investigate"}}), "Investigate", 1, None),
        (json!({"status": 404}), SPENT, 1, Some("http-404")),
        (json!({"status": 307}), SPENT, 1, Some("http-307")),
        (json!({"status": 408}), SPENT, 2, Some("http-408")),
        (json!({"status": 503}), SPENT, 2, Some("http-503")),
        (json!({"status": 503, "wait": 3600}), "Error", 1, Some("http-503")),
        (json!({"status": 409}), SPENT, 1, Some("http-409")),
        (json!({"status": 409, "wait": 0}), SPENT, 2, Some("http-409")),
        (json!({"body": {"status": "failed"}}), SPENT, 1, Some("handler-failed")),
        (json!({"hang": true}), SPENT, 2, Some("http-timeout")),
    ];
    site.queue_lines("hook", &expected.iter().map(|case| format!("{}\n", case.0)).collect::<String>());
    site.drain();
    let (records, seen) = (site.list("record list"), endpoint.state.lock().unwrap());
    for (payload, status, attempts, cause) in expected {
        let calls: Vec<_> = seen.calls.iter().filter(|call| call.1["payload"] == payload).collect();
        let record = records.iter().find(|record| record["id"] == calls[0].1["id"]).unwrap();
        assert_eq!((text(&record["status"]), calls.len(), record["cause"].as_str()), (status.into(), attempts, cause));
        assert!(calls.iter().all(|call| *call == calls[0]), "{calls:?}");
        assert!(!record.to_string().contains("hush"), "{record}");
    }
}

#[test]
fn an_endpoint_that_has_gone_is_named_without_its_query() {
    let site = Endpoint::start().site("");
    site.ok("queue add hook {}");
    site.drain();
    let record = site.json("record list --failed");
    assert_eq!((text(&record["cause"]), &record["attempts"]), ("http-unreachable".into(), &3.into()));
    assert!(text(&record["error"]).contains("/hook") && !record.to_string().contains("hush"), "{record}");
}

#[test]
fn a_breaker_carries_the_records_through_an_outage() {
    let endpoint = Endpoint::start();
    endpoint.state.lock().unwrap().down = true;
    let site = endpoint.site("breaker = { failures = 2, pause = '100ms' }");
    site.queue_lines("hook", &"{}\n".repeat(20));
    let _node = site.spawn("serve");
    wait_until("more probes than a record has attempts", || endpoint.state.lock().unwrap().calls.len() > 8);
    assert!(site.list("record list --failed").is_empty());
    endpoint.state.lock().unwrap().down = false;
    wait_until("all of them", || site.list("record list --status completed").len() == 20);
}
