//! The HTTP side: credentials, latency, and faults around each call.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request as HttpRequest, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::post;
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::sync::watch;

use super::faults::{Faults, SimCall, SimOperation};
use super::options::{FaultKind, SimOptions};
use super::protocol::{MarkRequest, ReadRequest, SimReply, SimRequest};
use super::queues::{Queues, SimItem};

pub const BASE_PATH: &str = "/rsrv_rolsi/api";

pub struct SimServer {
    options: SimOptions,
    world: Mutex<World>,
    /// Each stalled call holds a receiver, and goes on at the next send.
    pub stalled: watch::Sender<()>,
}

pub struct World {
    pub queues: Queues,
    pub faults: Faults,
    arrivals: std::vec::IntoIter<SimItem>,
    pub reads: u64,
    pub marks: u64,
    pub faults_met: u64,
}

impl World {
    /// Lets up to `count` items arrive, and says how many are still to come.
    pub fn arrive(&mut self, count: usize) -> usize {
        self.arrivals.by_ref().take(count).for_each(|item| self.queues.offer(item));
        self.arrivals.len()
    }
}

impl SimServer {
    pub fn new(options: SimOptions, backlog: Vec<SimItem>, arrivals: Vec<SimItem>) -> Self {
        let mut queues = Queues::default();
        backlog.into_iter().for_each(|item| queues.offer(item));
        let faults = Faults::new(&options);
        let world = World { queues, faults, arrivals: arrivals.into_iter(), reads: 0, marks: 0, faults_met: 0 };
        Self { options, world: Mutex::new(world), stalled: watch::Sender::new(()) }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn deliver_arrivals(&self) {
        loop {
            tokio::time::sleep(self.options.arrival_every).await;
            if self.world().arrive(1) == 0 {
                return;
            }
        }
    }

    async fn serve(&self, call: SimCall<'_>, answer: impl Fn(&mut Queues, &SimOptions) -> SimReply) -> Response {
        if !self.options.latency.is_zero() {
            tokio::time::sleep(self.options.latency).await;
        }
        let carry_out = || answer(&mut self.world().queues, &self.options);
        let Some((fault, mut healed)) = self.fault_for(&call) else { return carry_out().into_response() };
        match fault {
            FaultKind::Throttle => (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")]).into_response(),
            FaultKind::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "Service Unavailable").into_response(),
            FaultKind::Html => Html("<html><body><h1>Sign in to the proxy</h1></body></html>").into_response(),
            FaultKind::Error => SimReply::internal_error().into_response(),
            FaultKind::Redirect => Redirect::temporary(&format!("{BASE_PATH}/SIGetBatchQueue")).into_response(),
            FaultKind::Truncate => {
                let mut reply = carry_out();
                reply.body.truncate(reply.body.floor_char_boundary(reply.body.len() / 2));
                reply.into_response()
            }
            FaultKind::Reset => dropped_connection(),
            FaultKind::LoseReply => {
                carry_out();
                dropped_connection()
            }
            FaultKind::Stall => {
                healed.changed().await.ok();
                carry_out().into_response()
            }
            FaultKind::StallReply => {
                let reply = carry_out();
                healed.changed().await.ok();
                reply.into_response()
            }
        }
    }

    /// Subscribes under the lock, so that a call cannot meet a fault and yet miss its end.
    fn fault_for(&self, call: &SimCall) -> Option<(FaultKind, watch::Receiver<()>)> {
        let mut world = self.world();
        match call.operation {
            SimOperation::Read => world.reads += 1,
            SimOperation::Mark => world.marks += 1,
        }
        let fault = world.faults.next(call)?;
        world.faults_met += 1;
        Some((fault, self.stalled.subscribe()))
    }
}

pub fn routes(server: Arc<SimServer>, control: Router<Arc<SimServer>>) -> Router {
    let routes = Router::new()
        .route("/SIGetBatchQueue", post(read))
        .route("/SIMarkBatchQueueItemAsRead", post(mark))
        .nest("/control", control);
    Router::new().nest(BASE_PATH, routes).layer(from_fn_with_state(server.clone(), authorize)).with_state(server)
}

async fn authorize(State(server): State<Arc<SimServer>>, request: HttpRequest, next: Next) -> Response {
    let SimOptions { user, password, .. } = &server.options;
    let expected = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
    if request.headers().get(header::AUTHORIZATION).is_some_and(|given| *given == expected) {
        next.run(request).await
    } else {
        SimReply::unauthorized().into_response()
    }
}

async fn read(State(server): State<Arc<SimServer>>, body: Bytes) -> Result<Response, SimReply> {
    let request = SimRequest::<ReadRequest>::parse(&body, &server.options)?;
    let ReadRequest { batch_queue_type, page_num } = &request.request_data;
    let call = SimCall { operation: SimOperation::Read, queue: Some(batch_queue_type), page: Some(*page_num) };
    Ok(server.serve(call, |queues, options| request.answer(queues, options)).await)
}

async fn mark(State(server): State<Arc<SimServer>>, body: Bytes) -> Result<Response, SimReply> {
    let request = SimRequest::<MarkRequest>::parse(&body, &server.options)?;
    let call = SimCall { operation: SimOperation::Mark, queue: None, page: None };
    Ok(server.serve(call, |queues, options| request.answer(queues, options)).await)
}

/// A body that fails makes the HTTP server close the connection.
fn dropped_connection() -> Response {
    let failure: io::Result<Bytes> = Err(io::ErrorKind::ConnectionReset.into());
    Body::from_stream(futures_util::stream::iter([failure])).into_response()
}
