//! A receiver that asks a flow to wait, and a run that is cancelled between two calls.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{Router, http::StatusCode, routing::post};
use serde_json::json;

use super::{completed, numbers};
use crate::support::{Site, Web, wait_until};

on_both_databases!(
    a_request_to_wait_is_kept_to_and_costs_no_attempt,
    a_run_that_must_wait_long_says_so_and_asks_nothing_twice,
    a_cancelled_run_starts_no_call_in_a_flow_that_it_has_called,
);

type Times = Arc<Mutex<Vec<Instant>>>;

/// Each call gets the next of these statuses, and then 200.
fn answering(statuses: &'static [u16], seconds: &'static str) -> (Web, Times) {
    let times = Times::default();
    let noted = times.clone();
    let answer = move || async move {
        let mut times = noted.lock().unwrap();
        times.push(Instant::now());
        let status = statuses.get(times.len() - 1).copied().unwrap_or(200);
        (StatusCode::from_u16(status).unwrap(), (status == 429).then_some([("retry-after", seconds)]), "{}")
    };
    (Web::serve(Router::new().route("/", post(answer))), times)
}

fn configure(site: &Site, web: &Web, rows: usize) {
    site.configure(&format!(
        "[queues.q]\nmax_attempts = 1\nhandler = {{ flow = 'F' }}
         [flows.F]\nselect = '{} SELECT i AS id FROM n'\ntolerance = 1\nsteps = [{{ call = {{ http = '{}' }}, at_once = 1 }}]",
        numbers(rows),
        web.url
    ));
}

fn a_request_to_wait_is_kept_to_and_costs_no_attempt(site: Site) {
    let _node = site.serve();
    let modes: [(&[u16], &dyn Fn()); 3] = [
        (&[429, 429, 429], &|| {
            site.ok("flow run F");
            wait_until("the run", || !site.shown("DF-1")["resolved_at"].is_null());
            assert_eq!(completed(site.shown("DF-1"))["rejected"], 0);
        }),
        (&[429], &|| assert_eq!(site.one("F", json!({ "id": 1 }))["id"], 1)),
        (&[429], &|| {
            site.ok("queue add q {}");
            site.wait_for_records(1, "Completed");
        }),
    ];
    for (statuses, run) in modes {
        let (web, times) = answering(statuses, "1");
        configure(&site, &web, 1);
        site.ok("reload --yes");
        run();
        let times = times.lock().unwrap();
        assert_eq!(times.len(), statuses.len() + 1);
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] > Duration::from_millis(900)), "{times:?}");
    }
}

fn a_run_that_must_wait_long_says_so_and_asks_nothing_twice(site: Site) {
    let (web, times) = answering(&[200, 400, 429], "3600");
    configure(&site, &web, 5);
    site.ok("flow run F");
    let _node = site.serve();
    site.needs_attention(&["DF-1", "429"]);
    let due = "SELECT count(*) FROM bq_tickets WHERE state = 'delayed' AND run_at > updated_at + 3000000";
    wait_until("its step to be put off", || site.database.number(due) == 1);
    assert_eq!(times.lock().unwrap().len(), 3);
    site.database.sql("UPDATE bq_tickets SET run_at = 0");
    wait_until("the run", || site.shown("DF-1")["status"] == "Resolved-Completed");
    assert_eq!((times.lock().unwrap().len(), &site.shown("DF-1")["rejected"]), (6, &json!(1)));
}

fn a_cancelled_run_starts_no_call_in_a_flow_that_it_has_called(site: Site) {
    site.configure(
        r#"[flows.F]
        select = "SELECT 1 AS id"
        steps = [{ call = { flow = "G" } }]
        [flows.G]
        steps = [
          { call = { command = ["sh", "-c", "echo >> first; until [ -e go ]; do sleep 0.02; done"] } },
          { call = { command = ["touch", "second"] } },
        ]"#,
    );
    site.ok("flow run F");
    let _node = site.serve();
    wait_until("the first call", || site.path("first").exists());
    site.ok("case cancel DF-1 --yes");
    site.write("go", "");
    wait_until("the step to end", || site.rows("SELECT id FROM bq_tickets").is_empty());
    assert!(!site.path("second").exists());
    wait_until("its answer to be swept", || site.rows("SELECT count(*) FROM bq_journal") == ["0"]);
}
