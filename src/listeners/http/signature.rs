//! Whether a request is signed with its listener's secret, in the way that its scheme has it.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use hmac::{KeyInit, Mac};
use hyper::HeaderMap;
use sha2::Sha256;

use crate::{
    config::{Hmac, Scheme},
    listeners::source::from_hex,
    model::{Time, span},
    outside::filled,
};

pub const WEBHOOK_ID: &str = "webhook-id";
const WEBHOOK_TIMESTAMP: &str = "webhook-timestamp";

/// What a request's headers claim. Nothing of it is known to be true yet.
pub struct SignatureHeaders {
    /// What is signed before the body.
    prefix: String,
    /// While a sender changes its secret, it signs with both.
    signatures: Vec<Vec<u8>>,
    /// In seconds.
    signed_at: Option<i64>,
}

pub fn key(hmac: &Hmac, folder: &Path) -> Result<Vec<u8>> {
    let secret = filled(&hmac.secret, folder)?;
    if hmac.scheme != Scheme::StandardWebhooks {
        return Ok(secret.into());
    }
    let secret = secret.trim();
    ensure!(!secret.starts_with("whpk_"), "the secret is a public key; ask the sender for a whsec_ secret");
    let key = BASE64_STANDARD_NO_PAD.decode(secret.trim_start_matches("whsec_").trim_end_matches('=')).ok();
    key.filter(|key| !key.is_empty()).context("a Standard Webhooks secret is whsec_ and then base64")
}

impl SignatureHeaders {
    /// The error is for the sender.
    pub fn read(hmac: &Hmac, headers: &HeaderMap) -> Result<Self, String> {
        let header = |name: &str| {
            let value = headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
            value.filter(|value| !value.is_empty()).ok_or_else(|| format!("the header {name} is missing"))
        };
        let timed = |prefix, signatures, timestamp: &str| match timestamp.parse() {
            Ok(seconds) => Ok(Self { prefix, signatures, signed_at: Some(seconds) }),
            Err(_) => Err("its timestamp is not a number of seconds"),
        };
        let given = header(hmac.header.as_str());
        Ok(match hmac.scheme {
            Scheme::Body => {
                let given = given.unwrap_or_default().trim_start_matches("sha256=");
                let signature = if given.len() == 64 { from_hex(given) } else { BASE64_STANDARD.decode(given).ok() };
                Self { prefix: String::new(), signatures: Vec::from_iter(signature), signed_at: None }
            }
            Scheme::StandardWebhooks => {
                let id = header(WEBHOOK_ID)?;
                let timestamp = header(WEBHOOK_TIMESTAMP)?;
                let signatures =
                    given?.split(' ').filter_map(|one| BASE64_STANDARD.decode(one.strip_prefix("v1,")?).ok());
                timed(format!("{id}.{timestamp}."), signatures.collect(), timestamp)?
            }
            Scheme::Stripe => {
                let fields = given?.split(',').map(str::trim);
                let timestamp = fields.clone().find_map(|field| field.strip_prefix("t=")).unwrap_or_default();
                let signatures = fields.filter_map(|field| from_hex(field.strip_prefix("v1=")?));
                timed(format!("{timestamp}."), signatures.collect(), timestamp)?
            }
        })
    }

    /// `now` is when the request began to arrive.
    pub fn verify(&self, hmac: &Hmac, key: &[u8], body: &[u8], now: Time) -> Result<(), String> {
        let wanted = hmac::Hmac::<Sha256>::new_from_slice(key).map_err(|error| error.to_string())?;
        let wanted = wanted.chain_update(&self.prefix).chain_update(body);
        if !self.signatures.iter().any(|given| wanted.clone().verify_slice(given).is_ok()) {
            return Err(format!("the header {} lacks the body's HMAC-SHA256", hmac.header));
        }
        match self.signed_at.map(|seconds| Duration::from_secs(seconds.abs_diff(now.0 / 1000))) {
            Some(apart) if apart > hmac.tolerance => Err(format!(
                "its timestamp is {} from this node's time, and the tolerance is {}",
                span(apart),
                span(hmac.tolerance)
            )),
            _ => Ok(()),
        }
    }
}
