//! What every HTTP client of ours has in common.

use std::time::Duration;

use anyhow::Result;
use chrono::DateTime;
use reqwest::{
    Client, ClientBuilder, Response,
    header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER},
    redirect,
};

use super::tls;
use crate::{
    config::{Certificates, WebAddress},
    files::certificates::provider,
    model::{DAY, Time, charset_of},
    sandbox,
};

/// A redirect is never followed: it could lead the body and the credentials anywhere.
/// It asks for gzip, and unpacks an answer only as far as that is read.
pub fn client_builder(address: &WebAddress, certificates: &Certificates) -> Result<ClientBuilder> {
    sandbox::forbid(|| format!("call {address}"))?;
    // It fails only where one is installed already.
    provider().install_default().ok();
    let builder = Client::builder()
        .http1_only()
        .redirect(redirect::Policy::none())
        .user_agent(concat!("batchq/", env!("CARGO_PKG_VERSION")));
    tls::configure(if address.is_loopback() { builder.no_proxy() } else { builder }, certificates, address)
}

pub fn charset(headers: &HeaderMap) -> Option<String> {
    charset_of(headers.get(CONTENT_TYPE)?.to_str().ok()?).map(Into::into)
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
