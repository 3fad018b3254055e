//! A TCP proxy on loopback whose connections can be cut, or left open and silent.

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::broadcast;

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Cut,
    Hang,
}

pub struct Proxy {
    pub port: u16,
    mishaps: broadcast::Sender<Mishap>,
    _runtime: Runtime,
}

impl Proxy {
    /// A proxy in front of a PostgreSQL database, and the URL that leads through it.
    pub fn before(database: &str) -> (Self, String) {
        let mut url = url::Url::parse(database).unwrap();
        let proxy = Self::to(url.host_str().unwrap(), url.port().unwrap_or(5432));
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(proxy.port)).unwrap();
        (proxy, url.into())
    }

    pub fn to(host: &str, port: u16) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (server, port) = (format!("{host}:{port}"), listener.local_addr().unwrap().port());
        let mishaps = broadcast::Sender::new(1);
        let sender = mishaps.clone();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server.clone(), sender.subscribe()));
            }
        });
        Self { port, mishaps, _runtime: runtime }
    }

    /// It befalls the connections that are open now. New ones work.
    pub fn cause(&self, mishap: Mishap) {
        self.mishaps.send(mishap).expect("an open connection");
    }
}

async fn relay(mut client: TcpStream, server: String, mut mishaps: broadcast::Receiver<Mishap>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::select! {
        ended = tokio::io::copy_bidirectional(&mut client, &mut server) => ended.map(drop),
        mishap = mishaps.recv() => match mishap {
            Ok(Mishap::Hang) => std::future::pending().await,
            _ => Ok(()),
        },
    }
}
