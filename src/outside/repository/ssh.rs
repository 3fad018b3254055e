//! Logging in to an SFTP server, once its key is known for the right one.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use russh::{
    MethodSet,
    client::{self, AuthResult, Handle, KeyboardInteractiveAuthResponse as Asked},
    kex,
    keys::{self, PrivateKeyWithHashAlg, PublicKeyOrCertificate},
};
use russh_sftp::client::SftpSession;

use super::known_hosts::HostKeys;
use crate::{
    config::SftpConfig,
    outside::{filled, logins::Denied},
};

/// A connection that no listener uses any more ends by itself.
const IDLE: Duration = Duration::from_secs(300);
/// The library leaves them out, and a server in FIPS mode may have no others.
const NIST_EXCHANGES: [kex::Name; 3] = [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521];

pub(super) struct SshConnection {
    pub sftp: SftpSession,
    _ssh: Handle<HostKeys>,
}

#[derive(Hash)]
pub(super) struct Credentials {
    key: Option<String>,
    password: Option<String>,
}

impl Credentials {
    pub fn read(config: &SftpConfig, folder: &Path) -> Result<Self> {
        let key = |file: PathBuf| {
            std::fs::read_to_string(&file).with_context(|| format!("cannot read the key {}", file.display()))
        };
        Ok(Self {
            key: config.key_file.as_ref().map(|file| key(folder.join(file))).transpose()?,
            password: config.password.as_ref().map(|password| filled(password, folder)).transpose()?,
        })
    }
}

impl client::Handler for HostKeys {
    type Error = anyhow::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        self.check(key).map(|()| true)
    }
}

pub(super) async fn connect(
    config: &SftpConfig,
    folder: &Path,
    credentials: &Credentials,
    timeout: Duration,
) -> Result<SshConnection> {
    let SftpConfig { host, port, user, .. } = config;
    crate::sandbox::forbid(|| format!("connect to {host}"))?;
    let known = HostKeys::read(&folder.join(&config.known_hosts), host, *port)?;
    let mut settings = client::Config::default();
    settings.inactivity_timeout = Some(IDLE);
    settings.nodelay = true;
    // A server has keys of several kinds, and must show the one that is known.
    settings.preferred.key.to_mut().sort_by_key(|kind| !known.has(kind));
    let exchanges = settings.preferred.kex.to_mut();
    let slower = exchanges.iter().position(|name| *name == kex::DH_GEX_SHA256).unwrap_or_default();
    exchanges.splice(slower..slower, NIST_EXCHANGES);
    let mut ssh = client::connect(Arc::new(settings), (host.as_str(), *port), known).await?;
    ensure!(log_in(&mut ssh, user, credentials).await?, Denied("the user, the key or the password is refused".into()));
    let channel = ssh.channel_open_session().await?;
    channel.request_subsystem(true, "sftp").await?;
    let limits = russh_sftp::client::Config { request_timeout_secs: timeout.as_secs(), ..Default::default() };
    Ok(SshConnection { sftp: SftpSession::new_with_config(channel.into_stream(), limits).await?, _ssh: ssh })
}

async fn log_in(ssh: &mut Handle<HostKeys>, user: &str, Credentials { key, password }: &Credentials) -> Result<bool> {
    let mut password = password.clone();
    if let Some(text) = key {
        // A key's passphrase is never sent to the server.
        let key =
            keys::decode_secret_key(text, None).or_else(|_| keys::decode_secret_key(text, password.take().as_deref()));
        let key =
            key.map_err(|error| anyhow!("key_file cannot be opened ({error}); a passphrase goes in password_env"))?;
        let hash = if key.algorithm().is_rsa() { ssh.best_supported_rsa_hash().await?.flatten() } else { None };
        if ways_left(ssh.authenticate_publickey(user, PrivateKeyWithHashAlg::new(key.into(), hash)).await?)?.is_none() {
            return Ok(true);
        }
    }
    let Some(password) = password else { return Ok(false) };
    let Some(ways) = ways_left(ssh.authenticate_none(user).await?)? else { return Ok(true) };
    if ways.contains(&russh::MethodKind::Password) {
        return Ok(ways_left(ssh.authenticate_password(user, password).await?)?.is_none());
    }
    let mut asked = ssh.authenticate_keyboard_interactive_start(user, None).await?;
    let mut password = Some(password);
    while let Asked::InfoRequest { prompts, .. } = asked {
        let Some(answers) = prompts.iter().map(|_| password.take()).collect() else { return Ok(false) };
        asked = ssh.authenticate_keyboard_interactive_respond(answers).await?;
    }
    Ok(matches!(asked, Asked::Success))
}

/// `None` once we are in. The library reports a lost connection as a refusal that leaves no way, and a refusal is not tried again.
fn ways_left(answer: AuthResult) -> Result<Option<MethodSet>> {
    match answer {
        AuthResult::Success => Ok(None),
        AuthResult::Failure { remaining_methods, .. } if remaining_methods.is_empty() => {
            bail!("the connection was lost while logging in")
        }
        AuthResult::Failure { remaining_methods, .. } => Ok(Some(remaining_methods)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_connection_is_no_refusal() {
        let failure = |remaining_methods| ways_left(AuthResult::Failure { remaining_methods, partial_success: false });
        assert!(failure(MethodSet::client_supported()).unwrap().is_some());
        assert_eq!(failure(MethodSet::empty()).unwrap_err().to_string(), "the connection was lost while logging in");
    }
}
