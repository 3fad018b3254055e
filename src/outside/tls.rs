//! Certificates, ours and others', and private authorities.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use reqwest::{Certificate, ClientBuilder, Identity};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    pki_types::{PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};

use crate::{
    config::{Certificates, Config, ServerTls, SourceConfig, WebAddress},
    files::certificates::{chain, named_authorities, provider, read},
    model::{DAY, Time, Zone, counted},
};

pub const CERTIFICATE_NOTICE: Duration = DAY.saturating_mul(30);

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    let advice =
        "holds no unencrypted PEM key (convert with `openssl pkcs12 -in FILE -nodes` or `openssl pkey -in FILE`)";
    PrivateKeyDer::from_pem_slice(&read(path)?).ok().with_context(|| format!("{} {advice}", path.display()))
}

/// A file takes the place of the system's.
fn authorities(path: Option<&Path>) -> Result<RootCertStore> {
    let mut store = RootCertStore::empty();
    let system = || Ok(rustls_native_certs::load_native_certs().certs);
    store.add_parsable_certificates(path.map_or_else(system, named_authorities)?);
    Ok(store)
}

pub(super) fn client(Certificates { client_cert, client_key, ca_cert }: &Certificates) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
    let builder = builder.with_root_certificates(authorities(ca_cert.as_deref())?);
    let Some(own) = client_cert else { return Ok(builder.with_no_client_auth()) };
    let key = private_key(client_key.as_ref().unwrap_or(own))?;
    builder.with_client_auth_cert(chain(own)?, key).with_context(|| format!("cannot use {}", own.display()))
}

pub fn server(ServerTls { cert, key, client_ca }: &ServerTls) -> Result<ServerConfig> {
    let provider = Arc::new(provider());
    let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let verifier = match client_ca {
        Some(path) => WebPkiClientVerifier::builder_with_provider(authorities(Some(path))?.into(), provider).build()?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let config = builder.with_client_cert_verifier(verifier).with_single_cert(chain(cert)?, private_key(key)?);
    config.with_context(|| format!("cannot use {}", cert.display()))
}

pub(super) fn configure(
    mut builder: ClientBuilder,
    settings: &Certificates,
    address: &WebAddress,
) -> Result<ClientBuilder> {
    if let Some(path) = &settings.ca_cert {
        let authorities = named_authorities(path)?.into_iter().map(|own| Certificate::from_der(&own));
        builder = builder.tls_certs_only(authorities.collect::<Result<Vec<_>, _>>()?);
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

/// Each section that has a certificate of its own, with its file.
pub fn client_certificates(config: &Config) -> impl Iterator<Item = (String, PathBuf)> {
    let visa = config.visa.iter().map(|(name, visa)| (format!("visa.{name}"), &visa.client_cert));
    let groups = config.access_groups.iter().map(|(name, group)| (format!("access_groups.{name}"), &group.client_cert));
    let brokers = config.brokers.iter().map(|(name, broker)| (format!("brokers.{name}"), &broker.client_cert));
    let listeners = config.listeners.iter().map(|(name, listener)| {
        let file = match &listener.own {
            SourceConfig::Email(mail) => mail.client_cert.as_ref(),
            SourceConfig::Http(hook) => hook.tls.as_ref().map(|tls| &tls.cert),
            _ => None,
        };
        (format!("listeners.{name}"), file)
    });
    let all = visa.chain(groups).chain(brokers).map(|(section, file)| (section, file.as_ref())).chain(listeners);
    all.filter_map(|(section, file)| Some((section, config.path(file?))))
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
