//! `/healthz` and `/metrics`.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use axum::{
    Router,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use tokio::{net::TcpListener, sync::watch};

use crate::service::Service;

const TIMEOUT: Duration = Duration::from_secs(3);

pub async fn serve(listener: TcpListener, service: watch::Receiver<Arc<Service>>, node: String) -> std::io::Result<()> {
    let current = move || service.borrow().clone();
    let watched = current.clone();
    let health = async move || respond(async { watched().is_alive(&node).await.map(|()| "ok\n".into()) }).await;
    let metrics = async move || respond(current().metrics()).await;
    axum::serve(listener, Router::new().route("/healthz", get(health)).route("/metrics", get(metrics))).await
}

async fn respond(body: impl Future<Output = Result<String>>) -> Response {
    let body =
        tokio::time::timeout(TIMEOUT, body).await.unwrap_or_else(|_| Err(anyhow!("the database does not answer")));
    let (status, body) = body
        .map_or_else(|error| (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")), |body| (StatusCode::OK, body));
    (status, [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], body).into_response()
}
