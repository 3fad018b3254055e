//! A connection's certificates.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use reqwest::{Certificate, ClientBuilder, Identity};

use super::Connection;
use crate::model::{DAY, Time, counted};

pub const CERTIFICATE_NOTICE: Duration = DAY.saturating_mul(30);

fn read(connection: &Connection, path: &Path) -> Result<Vec<u8>> {
    let path = connection.config.path(path);
    std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
}

pub(super) fn configure(mut builder: ClientBuilder, connection: &Connection) -> Result<ClientBuilder> {
    let settings = &connection.settings;
    if let Some(path) = &settings.ca_cert {
        let authorities = Certificate::from_pem_bundle(&read(connection, path)?).unwrap_or_default();
        ensure!(!authorities.is_empty(), "{} holds no PEM certificate", path.display());
        builder = builder.tls_certs_only(authorities);
    } else if settings.url.0.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    if let Some(certificate) = &settings.client_cert {
        let mut pem = read(connection, certificate)?;
        if let Some(key) = &settings.client_key {
            pem.push(b'\n');
            pem.extend(read(connection, key)?);
        }
        builder = builder.identity(Identity::from_pem(&pem).ok().with_context(|| {
            format!(
                "no client certificate with a usable private key was found in {}; client_cert and client_key must be PEM, \
                 and the key unencrypted (convert with `openssl pkcs12 -in FILE -nodes` or `openssl pkey -in FILE`)",
                certificate.display()
            )
        })?);
    }
    Ok(builder)
}

/// When the client certificate expires, if there is one.
pub fn certificate_expiry(connection: &Connection) -> Result<Option<Time>> {
    let Some(path) = &connection.settings.client_cert else { return Ok(None) };
    let pem = read(connection, path)?;
    let first = x509_parser::pem::Pem::iter_from_buffer(&pem).flatten().find(|block| block.label == "CERTIFICATE");
    let expiry = first.and_then(|block| Some(block.parse_x509().ok()?.validity().not_after.timestamp()));
    expiry
        .map(|seconds| Some(Time(seconds * 1000)))
        .with_context(|| format!("{} holds no PEM certificate", path.display()))
}

pub fn expires(expiry: Time, now: Time) -> String {
    let date = expiry.utc().format("%Y-%m-%d");
    if expiry <= now {
        format!("expired on {date}")
    } else {
        format!("expires in {}, on {date}", counted(expiry.since(now).as_secs() as i64 / 86_400, "day"))
    }
}
