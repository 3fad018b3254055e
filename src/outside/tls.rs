//! Client certificates and private authorities.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Certificate, ClientBuilder, Identity};

use crate::{
    config::{Certificates, Config, WebAddress},
    model::{DAY, Time, Zone, counted},
};

pub const CERTIFICATE_NOTICE: Duration = DAY.saturating_mul(30);

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub(super) fn configure(
    mut builder: ClientBuilder,
    settings: &Certificates,
    address: &WebAddress,
) -> Result<ClientBuilder> {
    if let Some(path) = &settings.ca_cert {
        let authorities = Certificate::from_pem_bundle(&read(path)?).unwrap_or_default();
        ensure!(!authorities.is_empty(), "{} holds no PEM certificate", path.display());
        builder = builder.tls_certs_only(authorities);
    } else if address.0.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    if let Some(certificate) = &settings.client_cert {
        let mut pem = read(certificate)?;
        if let Some(key) = &settings.client_key {
            pem.push(b'\n');
            pem.extend(read(key)?);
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

/// Each section that has a client certificate, with its file.
pub fn client_certificates(config: &Config) -> impl Iterator<Item = (String, PathBuf)> {
    let visa = config.visa.iter().map(|(name, visa)| (format!("visa.{name}"), &visa.client_cert));
    let groups = config.access_groups.iter().map(|(name, group)| (format!("access_groups.{name}"), &group.client_cert));
    visa.chain(groups).filter_map(|(section, file)| Some((section, config.path(file.as_ref()?))))
}

pub fn check(path: &Path, now: Time, zone: Zone) -> Result<String> {
    Ok(match expiry(path)? {
        expiry if expiry <= now => bail!("the client certificate {}; replace it", expires(expiry, now)),
        expiry if expiry < now + CERTIFICATE_NOTICE => {
            format!("warning: the client certificate {}; replace it", expires(expiry, now))
        }
        expiry => format!("valid until {}", expiry.local(zone).date_naive()),
    })
}

pub fn expiry(path: &Path) -> Result<Time> {
    let pem = read(path)?;
    let first = x509_parser::pem::Pem::iter_from_buffer(&pem).flatten().find(|block| block.label == "CERTIFICATE");
    let expiry = first.and_then(|block| Some(block.parse_x509().ok()?.validity().not_after.timestamp()));
    expiry.map(|seconds| Time(seconds * 1000)).with_context(|| format!("{} holds no PEM certificate", path.display()))
}

pub fn expires(expiry: Time, now: Time) -> String {
    let date = expiry.utc().format("%Y-%m-%d");
    if expiry <= now {
        format!("expired on {date}")
    } else {
        format!("expires in {}, on {date}", counted(expiry.since(now).as_secs() as i64 / 86_400, "day"))
    }
}
