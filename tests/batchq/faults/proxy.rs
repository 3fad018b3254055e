//! A TCP proxy on loopback whose connections can be cut, or left open and silent.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::broadcast;

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Cut,
    Hang,
}

/// How it treats connections from now on.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mood {
    #[default]
    Helpful,
    Closed,
    Silent,
    /// Once a client has sent these bytes, the server hears no more of it.
    DeafAfter(&'static [u8]),
    /// Each connection ends once the server has sent this many bytes.
    CutsAfter(u64),
}

pub struct Proxy {
    pub port: u16,
    mishaps: broadcast::Sender<Mishap>,
    mood: Arc<Mutex<Mood>>,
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
        let (sender, mood) = (mishaps.clone(), Arc::new(Mutex::default()));
        let its_mood = mood.clone();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server.clone(), sender.subscribe(), *its_mood.lock().unwrap()));
            }
        });
        Self { port, mishaps, mood, _runtime: runtime }
    }

    /// The connections that are open are cut, or if it is to be silent, left hanging.
    pub fn be(&self, mood: Mood) {
        *self.mood.lock().unwrap() = mood;
        self.mishaps.send(if mood == Mood::Silent { Mishap::Hang } else { Mishap::Cut }).ok();
    }

    /// It befalls the connections that are open now. New ones work.
    pub fn cause(&self, mishap: Mishap) {
        self.mishaps.send(mishap).expect("an open connection");
    }
}

async fn relay(
    mut client: TcpStream,
    server: String,
    mut mishaps: broadcast::Receiver<Mishap>,
    mood: Mood,
) -> std::io::Result<()> {
    match mood {
        Mood::Closed => return Ok(()),
        Mood::Silent => return tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop),
        _ => {}
    }
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::select! {
        ended = copy(&mut client, &mut server, mood) => ended,
        mishap = mishaps.recv() => match mishap {
            Ok(Mishap::Hang) => {
                while let Ok(Mishap::Hang) = mishaps.recv().await {}
                Ok(())
            }
            _ => Ok(()),
        },
    }
}

async fn copy(client: &mut TcpStream, server: &mut TcpStream, mood: Mood) -> std::io::Result<()> {
    if let Mood::CutsAfter(bytes) = mood {
        let ((mut asks, mut told), (answers, mut asked)) = (client.split(), server.split());
        let mut answers = answers.take(bytes);
        return tokio::select! {
            ended = tokio::io::copy(&mut asks, &mut asked) => ended.map(drop),
            ended = tokio::io::copy(&mut answers, &mut told) => ended.map(drop),
        };
    }
    let Mood::DeafAfter(last) = mood else { return tokio::io::copy_bidirectional(client, server).await.map(drop) };
    let ((mut asks, mut told), (mut answers, mut asked)) = (client.split(), server.split());
    let ask = async {
        let mut bytes = vec![0; 1 << 16];
        loop {
            let count = asks.read(&mut bytes).await?;
            if count == 0 || bytes[..count].windows(last.len()).any(|part| part == last) {
                return tokio::io::copy(&mut asks, &mut tokio::io::sink()).await;
            }
            asked.write_all(&bytes[..count]).await?;
        }
    };
    tokio::select! {
        ended = ask => ended.map(drop),
        ended = tokio::io::copy(&mut answers, &mut told) => ended.map(drop),
    }
}
