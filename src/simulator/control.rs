//! Routes that Visa does not have: the ledger, and ways to change the queues and arm faults.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::faults::Armed;
use super::queues::{SimItem, sid_text};
use super::server::SimServer;
use super::stories::SimRole;

/// Enough for an item that is larger than any reply a client should accept.
const LARGEST_BODY: usize = 256 << 20;

type SimState = State<Arc<SimServer>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SimOffer {
    role: SimRole,
    queues: Vec<String>,
    item: Value,
}

/// Each route but the ledger answers with the counts.
pub fn routes() -> Router<Arc<SimServer>> {
    Router::new()
        .route("/counts", get(counts))
        .route("/ledger", get(ledger))
        .route("/items", post(offer).delete(withdraw))
        .route("/arrivals", post(arrive))
        .route("/faults", post(arm).delete(heal))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
}

async fn counts(server: SimState) -> Json<Value> {
    let world = server.world();
    Json(json!({
        "offered": world.queues.ledger().len(),
        "unread": world.queues.unread_count(),
        "reads": world.reads,
        "marks": world.marks,
        "faults": world.faults_met,
        "stalled": server.stalled.receiver_count(),
    }))
}

async fn ledger(server: SimState) -> Response {
    Json(server.world().queues.ledger()).into_response()
}

async fn offer(server: SimState, Json(offers): Json<Vec<SimOffer>>) -> Json<Value> {
    for SimOffer { role, queues, item } in offers {
        server.world().queues.offer(SimItem::new(role, queues, &item, None));
    }
    counts(server).await
}

async fn withdraw(server: SimState, Json(sids): Json<Vec<Value>>) -> Json<Value> {
    for sid in sids.iter().filter_map(sid_text) {
        server.world().queues.withdraw(&sid);
    }
    counts(server).await
}

async fn arrive(server: SimState, Json(count): Json<usize>) -> Json<Value> {
    server.world().arrive(count);
    counts(server).await
}

async fn arm(server: SimState, Json(fault): Json<Armed>) -> Json<Value> {
    server.world().faults.arm(fault);
    counts(server).await
}

async fn heal(server: SimState) -> Json<Value> {
    server.world().faults.end();
    server.stalled.send_replace(());
    counts(server).await
}
