//! Sending e-mail.

use anyhow::Result;
use lettre::transport::smtp::client::{Certificate, CertificateStore, Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};

use super::logins::{self, Denied};
use crate::{
    config::{Config, SmtpConfig, SmtpTls},
    engine::cluster::nodes,
    files::certificates::named_authorities,
    sandbox,
};

/// The server's refusals of a user and a password (RFC 4954).
const DENIED: [u16; 2] = [534, 535];

pub async fn send(config: &Config, smtp: &SmtpConfig, message: Message) -> Result<()> {
    let transport = transport(config, smtp)?;
    let send = async {
        transport.send(message).await.map(drop).map_err(|error| match error.status() {
            Some(code) if DENIED.contains(&code.into()) => {
                Denied(format!("the user or the password is refused ({error})")).into()
            }
            _ => error.into(),
        })
    };
    let Some(user) = &smtp.user else { return send.await };
    let account = format!("smtp://{user}@{}:{}", smtp.host, smtp.port.unwrap_or_default());
    logins::attempt(account, password(config, smtp)?, send).await
}

fn password(config: &Config, smtp: &SmtpConfig) -> Result<String> {
    config.password(smtp.password_env.as_deref(), smtp.password_file.as_deref())
}

/// Built for each use, so that a changed password or certificate needs no restart.
pub fn transport(config: &Config, smtp: &SmtpConfig) -> Result<AsyncSmtpTransport<Tokio1Executor>> {
    sandbox::forbid(|| format!("connect to {}", smtp.host))?;
    let parameters = || {
        let mut tls = TlsParameters::builder(smtp.host.clone());
        if let Some(file) = &smtp.ca_cert {
            tls = tls.certificate_store(CertificateStore::None);
            for authority in named_authorities(&config.path(file))? {
                tls = tls.add_root_certificate(Certificate::from_der(authority.to_vec())?);
            }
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
        builder = builder.credentials((user, password(config, smtp)?).into());
    }
    Ok(builder.build())
}
