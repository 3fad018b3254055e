//! TLS that trusts the authorities of one file, and no others.
//!
//! The driver adds the system's authorities to any file that it is given, and takes neither a verifier nor a stream.
//! So the handshake is made here, and the driver speaks through a private socket that lasts for one connection.

use std::{
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, ensure};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UnixListener, UnixStream},
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::files::certificates::{chain, named_authorities, provider};

/// The message's length, and the code that asks for TLS.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

#[derive(Clone)]
pub struct Tunnel {
    config: Arc<ClientConfig>,
    /// `hostaddr`: where to connect, in place of the host's own address.
    address: Option<String>,
}

impl Tunnel {
    /// `setting` gives one of the URL's options, or else libpq's variable.
    pub fn new(
        root_cert: &Path,
        checks_name: bool,
        setting: impl Fn(&[&str], &str) -> Option<String>,
    ) -> anyhow::Result<Self> {
        let provider = Arc::new(provider());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(named_authorities(root_cert)?);
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(Verifier { usual, checks_name }));
        let cert = setting(&["sslcert", "ssl-cert"], "PGSSLCERT").map(PathBuf::from);
        let key = setting(&["sslkey", "ssl-key"], "PGSSLKEY");
        ensure!(cert.is_some() == key.is_some(), "sslcert and sslkey must be given together");
        let config = match cert.zip(key) {
            Some((cert, key)) => {
                let key = PrivateKeyDer::from_pem_file(key).context("cannot read sslkey as an unencrypted PEM key")?;
                builder.with_client_auth_cert(chain(&cert)?, key)?
            }
            None => builder.with_no_client_auth(),
        };
        Ok(Self { config: config.into(), address: setting(&["hostaddr"], "PGHOSTADDR") })
    }

    /// `connect` gets options that lead through the tunnel, once.
    pub async fn open<T, F: Future<Output = sqlx::Result<T>>>(
        &self,
        options: &PgConnectOptions,
        connect: impl FnOnce(PgConnectOptions) -> F,
    ) -> sqlx::Result<T> {
        let server = self.handshake(options.get_host().trim_matches(['[', ']']), options.get_port()).await?;
        let listen = || {
            let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
            let listener = UnixListener::bind(folder.path().join(format!(".s.PGSQL.{}", options.get_port())))?;
            io::Result::Ok((folder, listener))
        };
        let (folder, listener) =
            listen().map_err(|error| io::Error::other(format!("cannot make a socket in TMPDIR: {error}")))?;
        let connected = connect(options.clone().socket(folder.path()).ssl_mode(PgSslMode::Disable));
        let accepted = async move {
            tokio::spawn(relay(listener.accept().await?.0, server));
            Ok(())
        };
        Ok(tokio::try_join!(connected, accepted)?.0)
    }

    async fn handshake(&self, host: &str, port: u16) -> sqlx::Result<TlsStream<TcpStream>> {
        let mut stream = TcpStream::connect((self.address.as_deref().unwrap_or(host), port)).await?;
        stream.set_nodelay(true)?;
        stream.write_all(&SSL_REQUEST).await?;
        if stream.read_u8().await? != b'S' {
            return Err(sqlx::Error::Tls("server does not support TLS".into()));
        }
        let name = ServerName::try_from(host.to_owned()).map_err(|error| sqlx::Error::Tls(error.into()))?;
        Ok(TlsConnector::from(self.config.clone()).connect(name, stream).await?)
    }
}

/// It ends with either side, so a server that hangs keeps nothing open here.
async fn relay(mut driver: UnixStream, server: TlsStream<TcpStream>) {
    let (mut from_driver, mut to_driver) = driver.split();
    let (mut from_server, mut to_server) = tokio::io::split(server);
    tokio::select! {
        biased;
        _ = tokio::io::copy(&mut from_server, &mut to_driver) => {}
        _ = tokio::io::copy(&mut from_driver, &mut to_server) => {}
    }
}

#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    /// Only `verify-full` does.
    checks_name: bool,
}

impl ServerCertVerifier for Verifier {
    /// The name is the last thing that the usual one checks.
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.usual.verify_server_cert(own, intermediates, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if !self.checks_name => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
