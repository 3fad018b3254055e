//! A connection to a broker or a mailbox, with TLS where its address asks for that.

use std::{fmt::Debug, net::Shutdown, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

use super::tls;
use crate::{
    config::{Certificates, ServerAddress},
    model::span,
    sandbox,
};

pub trait Stream: AsyncRead + AsyncWrite + Debug + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Debug + Send + Unpin> Stream for T {}

/// Dropping it cuts the connection at once, before a library that holds the stream can say anything more.
pub struct Cord(std::net::TcpStream);

impl Drop for Cord {
    fn drop(&mut self) {
        self.0.shutdown(Shutdown::Both).ok();
    }
}

pub async fn connect(address: &ServerAddress, certificates: &Certificates) -> Result<(Box<dyn Stream>, Cord)> {
    sandbox::forbid(|| format!("connect to {}", address.host))?;
    let config = address.has_tls.then(|| tls::client(certificates)).transpose()?;
    let plain = TcpStream::connect((address.host.as_str(), address.port)).await.context("cannot connect")?;
    plain.set_nodelay(true)?;
    let plain = plain.into_std()?;
    let cord = Cord(plain.try_clone()?);
    let plain = TcpStream::from_std(plain)?;
    let Some(config) = config else { return Ok((Box::new(plain), cord)) };
    let secured = TlsConnector::from(Arc::new(config)).connect(address.host.clone().try_into()?, plain).await;
    Ok((Box::new(secured.context("TLS failed")?), cord))
}

/// A dead connection says nothing, so nothing is waited for without a limit.
pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(anyhow!("it did not answer in {}", span(limit))))
}
