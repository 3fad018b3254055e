//! The `http` handler: one POST for each attempt.

use anyhow::{Context, Result};
use async_trait::async_trait;
use humantime::format_duration;
use reqwest::{
    Client, Response, StatusCode,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
};
use tokio::sync::OnceCell;

use super::{
    kind::{Group, Kind},
    protocol::{MOST_ANSWER_BYTES, envelope, is_plain, too_long, unreadable, verdict},
};
use crate::{
    config::WebAddress,
    engine::{Claimed, Failure, Outcome, Work},
    model::Time,
    outside::http::{client_builder, retry_after},
};

/// How much is read of a body that cannot hold a verdict.
const EXCERPT_BYTES: usize = 64 * 1024;

pub struct Endpoint {
    client: OnceCell<Client>,
    address: WebAddress,
}

#[async_trait]
impl Kind for Endpoint {
    async fn check(&self, _: Group<'_>) -> Result<String> {
        self.client().await.map(|_| format!("posts to {}, at least once for each record", self.address))
    }

    async fn run(&self, _: Group<'_>, work: &mut Work, first: &Claimed, _: &[Claimed]) -> Result<Vec<Outcome>> {
        Ok(vec![self.post(first, work).await?])
    }
}

impl Endpoint {
    pub fn new(address: &WebAddress) -> Self {
        Self { client: OnceCell::new(), address: address.clone() }
    }

    async fn client(&self) -> Result<&Client> {
        let address = &self.address;
        let build = async || {
            let builder = if address.is_loopback() { client_builder().no_proxy() } else { client_builder() };
            let builder = if address.0.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
            builder.build().with_context(|| format!("cannot set up a client for {address}"))
        };
        self.client.get_or_try_init(build).await
    }

    async fn post(&self, record: &Claimed, work: &Work) -> Result<Outcome> {
        let request = self.client().await?.post(self.address.0.clone()).timeout(work.timeout()).body(envelope(record)?);
        let request = request.header(CONTENT_TYPE, "application/json").header("Idempotency-Key", record.ticket.id.0);
        let answer = async { self.judge(request.send().await?, work.db().now()).await };
        Ok(answer.await.unwrap_or_else(|error| {
            Outcome::Failed(if error.is_timeout() {
                let limit = format_duration(work.timeout());
                Failure::new("http-timeout", format!("{} did not answer in {limit}", self.address))
            } else {
                let error = anyhow::Error::from(error.without_url());
                Failure::on_the_way("http-unreachable", format!("{}: {error:#}", self.address))
            })
        }))
    }

    async fn judge(&self, response: Response, now: Time) -> reqwest::Result<Outcome> {
        let status = response.status();
        let retry_after = retry_after(&response, now);
        let is_packed = response.headers().get(CONTENT_ENCODING).is_some_and(|packing| packing != "identity");
        let body = start_of_body(response).await;
        if status.is_success() {
            return Ok(match body? {
                body if is_packed && !body.is_empty() => unreadable("is compressed, which was not asked for"),
                body if body.len() > MOST_ANSWER_BYTES => too_long(),
                body => verdict(&body),
            });
        }
        let body = body.unwrap_or_default();
        let error = format!("{} answered {status} {}", self.address, String::from_utf8_lossy(&body));
        let passing =
            status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        let failure = Failure::new(&format!("http-{}", status.as_u16()), error);
        Ok(Outcome::Failed(Failure { is_final: !passing, retry_after, ..failure }))
    }
}

async fn start_of_body(mut response: Response) -> reqwest::Result<Vec<u8>> {
    let (mut body, mut most) = (Vec::new(), EXCERPT_BYTES);
    while body.len() <= most
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
        if body.len() > most && most == EXCERPT_BYTES && response.status().is_success() && !is_plain(&body) {
            most = MOST_ANSWER_BYTES;
        }
    }
    Ok(body)
}
