//! The `http` handler: one POST for each attempt.

use std::time::Duration;

use anyhow::{Context, Result};
use chrono::DateTime;
use humantime::format_duration;
use reqwest::{
    Client, ClientBuilder, Response, StatusCode,
    header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER},
    redirect,
};

use super::protocol::{MOST_ANSWER_BYTES, envelope, is_plain, too_long, unreadable, verdict};
use crate::{
    config::WebAddress,
    engine::{Claimed, Failure, Outcome, Work},
    model::{DAY, Time},
};

/// How much is read of a body that cannot hold a verdict.
const EXCERPT_BYTES: usize = 64 * 1024;

/// A redirect is never followed: it could lead the body and the credentials anywhere.
pub fn http_client_builder() -> ClientBuilder {
    #[expect(deprecated, reason = "ring is the provider that builds without cmake")]
    let provider = rustls::crypto::ring::default_provider();
    // It fails only where one is installed already.
    provider.install_default().ok();
    Client::builder().redirect(redirect::Policy::none()).user_agent(concat!("batchq/", env!("CARGO_PKG_VERSION")))
}

pub struct Endpoint {
    client: Client,
    address: WebAddress,
}

impl Endpoint {
    pub fn new(address: &WebAddress) -> Result<Self> {
        let mut builder = http_client_builder();
        if address.is_loopback() {
            builder = builder.no_proxy();
        }
        if address.0.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build().with_context(|| format!("cannot set up a client for {address}"))?;
        Ok(Self { client, address: address.clone() })
    }

    pub async fn post(&self, record: &Claimed, work: &Work) -> Result<Outcome> {
        let request = self.client.post(self.address.0.clone()).timeout(work.timeout()).body(envelope(record)?);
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

pub fn retry_after(response: &Response, now: Time) -> Option<Duration> {
    wait(response.headers().get(RETRY_AFTER)?.to_str().ok()?, now)
}

/// `Retry-After` is seconds or a date. A day is the most that is granted.
fn wait(retry_after: &str, now: Time) -> Option<Duration> {
    let until = || Some(Time::from(DateTime::parse_from_rfc2822(retry_after).ok()?).since(now));
    retry_after.parse().ok().map(Duration::from_secs).or_else(until).map(|wait| wait.min(DAY))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_a_day() {
        let now = "2026-10-21T07:27:00Z".parse().unwrap();
        let seconds = |text| wait(text, now).map(|wait| wait.as_secs());
        assert_eq!(seconds("120"), Some(120));
        assert_eq!(seconds("Wed, 21 Oct 2026 07:28:00 GMT"), Some(60));
        assert_eq!(seconds("Tue, 20 Oct 2026 07:28:00 GMT"), Some(0));
        assert_eq!(seconds("99999999999"), Some(86_400));
        assert_eq!(seconds("soon"), None);
    }
}
