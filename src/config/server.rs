//! A broker's or a mailbox's address.

use std::{fmt, net::IpAddr};

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

/// Each scheme with its port, and whether it has TLS.
const SCHEMES: [(&str, u16, bool); 4] =
    [("amqp", 5672, false), ("amqps", 5671, true), ("imap", 143, false), ("imaps", 993, true)];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct ServerAddress {
    pub scheme: String,
    pub host: String,
    pub port: u16,
    pub has_tls: bool,
    /// Decoded, and without its first slash.
    pub path: String,
}

impl TryFrom<String> for ServerAddress {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let whole = "this needs a whole URL, such as amqps://esb.bank.example or imaps://mail.bank.example/INBOX";
        let url = Url::parse(&text).map_err(|_| whole)?;
        let (scheme, port, has_tls) = SCHEMES.into_iter().find(|known| known.0 == url.scheme()).ok_or(whole)?;
        let host = url.host_str().ok_or(whole)?.trim_matches(['[', ']']).to_owned();
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err("put the credentials in auth, and nothing after the URL's path");
        } else if !has_tls && !is_loopback(&host) {
            return Err("without TLS this is for loopback only; use amqps or imaps");
        }
        let path = percent_encoding::percent_decode_str(url.path().strip_prefix('/').unwrap_or_default())
            .decode_utf8_lossy()
            .into();
        Ok(Self { scheme: scheme.into(), host, port: url.port().unwrap_or(port), has_tls, path })
    }
}

impl fmt::Display for ServerAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        write!(f, "{}://{host}:{}{}{}", self.scheme, self.port, if self.path.is_empty() { "" } else { "/" }, self.path)
    }
}

pub(super) fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}
