//! Sending e-mail.

use anyhow::Result;
use lettre::transport::smtp::client::{Certificate, CertificateStore, Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::{AsyncSmtpTransport, Tokio1Executor};

use crate::config::{Config, SmtpConfig, SmtpTls};
use crate::engine::nodes;

/// Built for each use, so that a changed password or certificate needs no restart.
pub fn transport(config: &Config, smtp: &SmtpConfig) -> Result<AsyncSmtpTransport<Tokio1Executor>> {
    let parameters = || {
        let mut tls = TlsParameters::builder(smtp.host.clone());
        if let Some(file) = &smtp.ca_cert {
            let pem = std::fs::read(config.path(file))
                .map_err(|error| anyhow::anyhow!("cannot read {}: {error}", file.display()))?;
            tls = tls.certificate_store(CertificateStore::None).add_root_certificate(Certificate::from_pem(&pem)?);
        }
        anyhow::Ok(tls.build()?)
    };
    let (tls, port) = match smtp.tls {
        SmtpTls::Starttls => (Tls::Required(parameters()?), 587),
        SmtpTls::Implicit => (Tls::Wrapper(parameters()?), 465),
        SmtpTls::None => (Tls::None, 25),
    };
    let mut builder = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&smtp.host)
        .port(smtp.port.unwrap_or(port))
        .tls(tls)
        .hello_name(ClientId::Domain(nodes::host()));
    if let Some(user) = &smtp.user {
        builder = builder
            .credentials((user, config.password(smtp.password_env.as_deref(), smtp.password_file.as_deref())?).into());
    }
    Ok(builder.build())
}
