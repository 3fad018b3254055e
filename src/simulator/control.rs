//! Routes that Visa does not have: the ledger, and ways to change the queues and arm faults.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::faults::Armed;
use super::queues::{Item, sid_text};
use super::server::Server;
use super::stories::Role;

/// Enough for an item that is larger than any reply a client should accept.
const LARGEST_BODY: usize = 256 << 20;

type Shared = State<Arc<Server>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Offer {
    role: Role,
    queues: Vec<String>,
    item: Value,
}

/// Each route but the ledger answers with the counts.
pub fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/counts", get(counts))
        .route("/ledger", get(ledger))
        .route("/items", post(offer).delete(withdraw))
        .route("/arrivals", post(arrive))
        .route("/faults", post(arm).delete(heal))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
}

async fn counts(server: Shared) -> Json<Value> {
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

async fn ledger(server: Shared) -> Response {
    Json(server.world().queues.ledger()).into_response()
}

async fn offer(server: Shared, Json(offers): Json<Vec<Offer>>) -> Json<Value> {
    for Offer { role, queues, item } in offers {
        server.world().queues.offer(Item::new(role, queues, &item, None));
    }
    counts(server).await
}

async fn withdraw(server: Shared, Json(sids): Json<Vec<Value>>) -> Json<Value> {
    for sid in sids.iter().filter_map(sid_text) {
        server.world().queues.withdraw(&sid);
    }
    counts(server).await
}

async fn arrive(server: Shared, Json(count): Json<usize>) -> Json<Value> {
    server.world().arrive(count);
    counts(server).await
}

async fn arm(server: Shared, Json(fault): Json<Armed>) -> Json<Value> {
    server.world().faults.arm(fault);
    counts(server).await
}

async fn heal(server: Shared) -> Json<Value> {
    server.world().faults.end();
    server.stalled.send_replace(());
    counts(server).await
}
