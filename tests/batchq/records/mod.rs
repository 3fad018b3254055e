//! A record's way through failures, cancels and pauses.

mod cancels;
mod limits;
mod order;
mod pauses;
mod priorities;
mod replays;
mod retries;

use std::sync::{Arc, Mutex};

use axum::{Router, http::StatusCode, routing::post};
use serde_json::Value;

use crate::support::Web;

/// A service that answers each payload as `answer` says, and the payloads that it has had.
fn service(
    answer: impl Fn(&Value) -> (u16, Option<&'static str>) + Clone + Send + Sync + 'static,
) -> (Web, Arc<Mutex<Vec<Value>>>) {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let noted = calls.clone();
    let receive = move |body: String| async move {
        let payload = serde_json::from_str::<Value>(&body).unwrap()["payload"].take();
        noted.lock().unwrap().push(payload.clone());
        let (status, wait) = tokio::task::spawn_blocking(move || answer(&payload)).await.unwrap();
        (StatusCode::from_u16(status).unwrap(), axum::response::AppendHeaders(wait.map(|wait| ("retry-after", wait))))
    };
    (Web::serve(Router::new().route("/", post(receive))), calls)
}
