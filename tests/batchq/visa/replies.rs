//! Replies that the simulator would never give.

use std::sync::{Arc, Mutex};

use axum::{Router, http::StatusCode, response::IntoResponse};

use super::*;
use crate::support::{Web, assert_has, http_client, wait_for};

type Calls = Arc<Mutex<Vec<std::time::SystemTime>>>;

/// A Visa that answers each call by its number, from 0.
fn canned<R: IntoResponse + 'static>(
    site: &Site,
    more: &str,
    answer: impl Fn(usize) -> R + Clone + Send + Sync + 'static,
) -> (Web, Calls) {
    let calls = Calls::default();
    let seen = calls.clone();
    let web = Web::serve(Router::new().fallback(move || {
        let mut seen = seen.lock().unwrap();
        seen.push(std::time::SystemTime::now());
        std::future::ready(answer(seen.len() - 1).into_response())
    }));
    site.configure(&format!(
        "[visa.issuer]\nrole = 'issuer'\nurl = '{}'\nuser = 'u'\npassword_env = 'VISA_PASSWORD'\nretry_delay = '1ms'\n{more}",
        web.url
    ));
    (web, calls)
}

const ONE_TYPE: &str = "queues = ['AWAITING_ACTION_BQ_DISPUTE']";

#[test]
fn only_a_reply_that_is_known_to_mean_empty_is_empty() {
    let success = |data: Value| json!({"Status": [{"Code": "I-300000000"}], "ResponseData": data});
    for (reply, flaw) in [
        (json!({"Status": [{"Code": "W-1"}]}), Some("W-1")),
        (json!({"encryptedData": "x"}), Some("message-level encryption")),
        (success(json!({"encryptedData": "x"})), Some("message-level encryption")),
        (success(json!({"PageInfo": {"TotalPages": 3}, "Items": [item(1, 1, "x")]})), Some("Items")),
        (success(json!({"PageInfo": {"TotalPages": 3}})), Some("3 pages")),
        (success(json!({"Queue": {"FormatDQueueItem": "x"}})), Some("FormatDQueueItem")),
        (success(json!("x")), Some("ResponseData")),
        (success(Value::Null), None),
        (success(json!({"PageInfo": {"TotalPages": 1}, "Queue": {"FormatDQueueItem": []}})), None),
        (json!({"Status": {"Code": "I-300600000"}, "CorrelationId": "c-1"}), None),
    ] {
        let (site, text) = (Site::sqlite(), reply.to_string());
        let _visa = canned(&site, ONE_TYPE, move |_| text.clone());
        site.drain();
        let case = site.json("case list");
        assert_eq!(case["status"], if flaw.is_some() { "Resolved-Failed" } else { "Resolved-Completed" }, "{reply}");
        assert_has(&case["error"], flaw.as_slice());
        assert_eq!(site.database.number("SELECT count(*) FROM bq_reads"), i64::from(flaw.is_none()));
    }
}

#[test]
fn a_queue_that_does_not_count_its_pages_is_read_until_it_is_empty() {
    let site = Site::sqlite();
    let _visa = canned(&site, ONE_TYPE, |call| {
        let items = Vec::from_iter([0, 2].contains(&call).then(|| item(call as u64, 1, DECLINED)));
        json!({"Status": [{"Code": "I-300000000"}], "ResponseData": {"Queue": {"FormatDQueueItem": items}}}).to_string()
    });
    site.drain();
    assert_eq!((site.list("record list").len(), site.list("case list").len()), (2, 3));
}

#[test]
fn a_wrong_password_is_tried_once_a_round() {
    let site = Site::sqlite();
    let (_visa, calls) = canned(&site, "", |_| StatusCode::UNAUTHORIZED);
    site.drain();
    assert_eq!((calls.lock().unwrap().len(), site.list("case list --status Resolved-Failed").len()), (1, 9));
    site.ok("case retry BQ-9");
    site.drain();
    assert_eq!(calls.lock().unwrap().len(), 2);

    let node = site.spawn("serve --listen 127.0.0.1:0");
    let url = wait_for("the address", || {
        node.stderr().split_whitespace().find(|word| word.starts_with("http://")).map(str::to_owned)
    });
    let metrics = http_client().get(format!("{url}/metrics")).send().unwrap().text().unwrap();
    assert_has(metrics, &["batchq_visa_last_read_timestamp_seconds{schedule=\"issuer/INCOMING_BQ_RECALLS\"} 0\n"]);
}

#[test]
fn retry_after_may_be_a_date() {
    let (site, asked) = (Site::sqlite(), Arc::new(std::sync::OnceLock::new()));
    let date = asked.clone();
    let (_visa, calls) = canned(&site, ONE_TYPE, move |call| {
        let date = date.get_or_init(|| chrono::Utc::now() + chrono::TimeDelta::seconds(3));
        let status = if call == 0 { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK };
        let code = if call == 0 { "E-1" } else { "I-300600000" };
        (
            status,
            [("retry-after", date.format("%a, %d %b %Y %T GMT").to_string())],
            json!({"Status": {"Code": code}}).to_string(),
        )
    });
    site.drain();
    let second = chrono::DateTime::<chrono::Utc>::from(calls.lock().unwrap()[1]);
    assert!(second + chrono::TimeDelta::seconds(1) >= *asked.get().unwrap());
}
