//! One address, which the `http` listeners that name it share. No client can keep another out of it.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    net::SocketAddr,
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::{
    Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{ALLOW, CONNECTION, CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpSocket, TcpStream},
    task::{AbortHandle, JoinSet},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::{answer::refusal, request::Door};
use crate::{
    files::{FileError, Watched},
    model::locked,
    outside::{socket::Stream, tls},
};

const MAX_CONNECTIONS: usize = 512;
/// For a handshake, a request's head, and the pause between two requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_HEAD_BYTES: usize = 64 << 10;
/// How long the rest of a request that has been refused is read, so that its sender gets to see the answer.
const LINGER: Duration = Duration::from_secs(2);

static SERVERS: Mutex<BTreeMap<SocketAddr, Weak<HttpServer>>> = Mutex::new(BTreeMap::new());

/// It closes when its last listener lets go of it.
pub struct HttpServer {
    shared: Arc<ServerState>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct ServerState {
    /// By path.
    doors: Mutex<HashMap<String, Arc<Door>>>,
    tls: Mutex<Option<Watched<ServerConfig>>>,
    /// Since when each connection has kept us waiting; `None` while it waits for us.
    connections: Mutex<HashMap<u64, (Option<Instant>, AbortHandle)>>,
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    crate::sandbox::forbid(|| format!("listen on {address}")).map_err(std::io::Error::other)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(1024)
}

impl HttpServer {
    pub fn join(door: &Arc<Door>) -> Result<Arc<Self>> {
        let watched = door.hook.config.tls.clone().map(|own| {
            let files = [&own.cert, &own.key].into_iter().chain(&own.client_ca).cloned().collect();
            Watched::new(files, move || {
                tls::server(&own).map_err(|error| FileError::new("tls", None, format!("{error:#}")))
            })
        });
        watched.as_ref().map(Watched::get).transpose()?;
        let address = door.hook.config.listen;
        let mut servers = locked(&SERVERS);
        let running = servers.get(&address).and_then(Weak::upgrade);
        let shared = running.as_ref().map(|server| server.shared.clone()).unwrap_or_default();
        *locked(&shared.tls) = watched;
        locked(&shared.doors).insert(door.hook.config.path.clone(), door.clone());
        if let Some(server) = running {
            return Ok(server);
        }
        let listener = bind(address).with_context(|| format!("cannot listen on {address}"))?;
        let server =
            Arc::new(Self { _task: AbortOnDropHandle::new(tokio::spawn(shared.clone().accept(listener))), shared });
        servers.insert(address, Arc::downgrade(&server));
        Ok(server)
    }

    /// A new certificate that is refused.
    pub fn fault(&self) -> Option<String> {
        locked(&self.shared.tls).as_ref()?.problem().map(|problem| problem.to_string())
    }
}

impl ServerState {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut tasks = JoinSet::new();
        for number in 0.. {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            while tasks.try_join_next().is_some() {}
            let mut connections = locked(&self.connections);
            if connections.len() >= MAX_CONNECTIONS {
                let idlest = connections.iter().filter_map(|(number, (since, _))| Some(((*since)?, *number))).min();
                let Some((_, task)) = idlest.and_then(|(_, number)| connections.remove(&number)) else { continue };
                task.abort();
            }
            let shared = self.clone();
            let task = tasks.spawn(async move {
                shared.serve(stream, number).await.ok();
                locked(&shared.connections).remove(&number);
            });
            connections.insert(number, (Some(Instant::now()), task));
        }
    }

    fn note(&self, number: u64, since: Option<Instant>) {
        locked(&self.connections).entry(number).and_modify(|connection| connection.0 = since);
    }

    async fn serve(&self, stream: TcpStream, number: u64) -> Result<()> {
        stream.set_nodelay(true)?;
        let config = locked(&self.tls).as_ref().map(Watched::get).transpose()?;
        let stream: Box<dyn Stream> = match config {
            Some(config) => Box::new(timeout(HEAD_TIMEOUT, TlsAcceptor::from(config).accept(stream)).await??),
            None => Box::new(stream),
        };
        let service = service_fn(|request| Box::pin(self.respond(request, number)));
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .half_close(true);
        let mut stream =
            builder.serve_connection(TokioIo::new(stream), service).without_shutdown().await?.io.into_inner();
        let linger = async {
            stream.shutdown().await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
        };
        Ok(timeout(LINGER, linger).await?.map(drop)?)
    }

    async fn respond(&self, request: Request<Incoming>, number: u64) -> Result<Response<Full<Bytes>>, Infallible> {
        let door = locked(&self.doors).get(request.uri().path()).filter(|door| door.is_open()).cloned();
        let (status, body) = match door {
            Some(door) => door.answer(request, || self.note(number, None)).await,
            None => refusal(StatusCode::NOT_FOUND, "no listener has this path"),
        };
        self.note(number, Some(Instant::now()));
        let mut response = Response::new(Full::from(format!("{body}\n")));
        let own = match status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, "POST")),
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "5")),
            _ => None,
        };
        // The body of a refused request may not have been read, and the connection then ends.
        let last = (status != StatusCode::ACCEPTED).then_some((CONNECTION, "close"));
        let headers = own.into_iter().chain(last).chain([(CONTENT_TYPE, "application/json")]);
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        *response.status_mut() = status;
        Ok(response)
    }
}
