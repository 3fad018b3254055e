//! A `[repositories.NAME]` section: an SFTP server, or a bucket.

use std::{path::PathBuf, time::Duration};

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::{Config, DatabaseUrl, Secret, WebAddress, ingest::seconds, period::PeriodSetting};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "RawRepository")]
#[schemars(with = "RawRepository")]
pub struct RepositoryConfig {
    /// What its folders are relative to.
    pub root: PathBuf,
    pub timeout: Duration,
    pub kind: RepositoryKind,
}

#[derive(Clone, Debug)]
pub enum RepositoryKind {
    Sftp(SftpConfig),
    S3(S3Config),
}

#[derive(Clone, Debug)]
pub struct SftpConfig {
    pub user: String,
    pub host: String,
    pub port: u16,
    pub key_file: Option<PathBuf>,
    /// The user's, or the key's passphrase.
    pub password: Option<Secret>,
    pub known_hosts: PathBuf,
    /// Where listeners keep what they have downloaded.
    pub download_folder: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct S3Config {
    pub bucket: String,
    pub endpoint: Option<WebAddress>,
    pub region: String,
    pub key_id: Secret,
    pub secret: Secret,
    pub token: Option<Secret>,
    pub ca_cert: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Repository")]
struct RawRepository {
    url: String,
    #[serde(default = "seconds::<30>", with = "PeriodSetting")]
    timeout: Duration,
    key_file: Option<PathBuf>,
    password_env: Option<String>,
    password_file: Option<PathBuf>,
    known_hosts: Option<PathBuf>,
    download_folder: Option<PathBuf>,
    endpoint: Option<WebAddress>,
    region: Option<String>,
    key_id_env: Option<String>,
    key_id_file: Option<PathBuf>,
    secret_env: Option<String>,
    secret_file: Option<PathBuf>,
    token_env: Option<String>,
    token_file: Option<PathBuf>,
    ca_cert: Option<PathBuf>,
}

impl TryFrom<RawRepository> for RepositoryConfig {
    type Error = String;

    fn try_from(all: RawRepository) -> Result<Self, String> {
        let whole = "url needs a whole URL, such as sftp://user@host/folder or s3://bucket/prefix";
        let url = Url::parse(&all.url).map_err(|_| whole)?;
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
        let host = url.host_str().ok_or(whole)?.trim_matches(['[', ']']).to_owned();
        let path = decoded(url.path());
        let password = Secret::either("password", all.password_env, all.password_file)?;
        let key_id = Secret::either("key_id", all.key_id_env, all.key_id_file)?;
        let secret = Secret::either("secret", all.secret_env, all.secret_file)?;
        let token = Secret::either("token", all.token_env, all.token_file)?;
        let is_for_sftp =
            all.key_file.is_some() || password.is_some() || all.known_hosts.is_some() || all.download_folder.is_some();
        let is_for_s3 = all.endpoint.is_some()
            || all.region.is_some()
            || all.ca_cert.is_some()
            || [&key_id, &secret, &token] != [&None; 3];
        let (root, kind) = match url.scheme() {
            _ if url.password().is_some() || url.query().is_some() => {
                return Err("put the password in password_env, and nothing after the URL's path".into());
            }
            _ if all.timeout < Duration::from_secs(1) => return Err("timeout must be at least 1s".into()),
            "sftp" if is_for_s3 => return Err("SFTP takes key_file, password_env and known_hosts".into()),
            "sftp" if url.username().is_empty() => return Err(whole.into()),
            "sftp" if all.key_file.is_none() && password.is_none() => {
                return Err("SFTP needs key_file or password_env".into());
            }
            "sftp" => {
                let known_hosts = all.known_hosts.or(dirs::home_dir().map(|home| home.join(".ssh/known_hosts")));
                let sftp = SftpConfig {
                    user: decoded(url.username()).into(),
                    host,
                    port: url.port().unwrap_or(22),
                    key_file: all.key_file,
                    password,
                    known_hosts: known_hosts.ok_or("SFTP needs known_hosts")?,
                    download_folder: all.download_folder,
                };
                let root = path.strip_prefix("/~").map_or(&*path, |home| home.trim_start_matches('/'));
                (root, RepositoryKind::Sftp(sftp))
            }
            "s3" if is_for_sftp => {
                return Err("key_file, password_env, known_hosts and download_folder are for SFTP".into());
            }
            "s3" if all.endpoint.as_ref().is_some_and(|endpoint| !endpoint.is_private()) => {
                return Err("an endpoint without TLS is for loopback only".into());
            }
            "s3" => {
                // Without keys, the library would ask a cloud's metadata address for some.
                let (key_id, secret) = key_id.zip(secret).ok_or("S3 needs key_id_env and secret_env")?;
                let region = all.region.unwrap_or("us-east-1".into());
                let RawRepository { endpoint, ca_cert, .. } = all;
                let s3 = S3Config { bucket: host, endpoint, region, key_id, secret, token, ca_cert };
                (&*path, RepositoryKind::S3(s3))
            }
            _ => return Err(whole.into()),
        };
        Ok(Self { root: root.into(), timeout: all.timeout, kind })
    }
}

impl Config {
    /// Where files from this repository are kept on this host. `None` unless it is an SFTP server.
    pub fn download_folder(&self, repository: &str) -> Option<PathBuf> {
        let RepositoryKind::Sftp(sftp) = &self.repositories.get(repository)?.kind else { return None };
        Some(match (&sftp.download_folder, &self.database) {
            (Some(folder), _) => self.path(folder),
            (None, DatabaseUrl::Sqlite(file)) => file.with_added_extension("downloads"),
            (None, _) => super::state_folder().join("downloads"),
        })
    }
}
