//! A private authority, and a front that demands one of its client certificates and passes the bytes on.

use std::sync::Arc;

use chrono::{Datelike, Duration, Utc};
use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{RootCertStore, ServerConfig, pki_types::PrivateKeyDer, server::WebPkiClientVerifier};
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::Runtime,
};
use tokio_rustls::TlsAcceptor;

pub struct Authority(pub CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn issue(&self, days_left: i64) -> (Certificate, KeyPair) {
        let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let end = Utc::now() + Duration::days(days_left);
        params.not_after = rcgen::date_time_ymd(end.year(), end.month() as u8, end.day() as u8);
        let key = KeyPair::generate().unwrap();
        (params.signed_by(&key, &self.0).unwrap(), key)
    }

    /// The https URL that leads to `behind`, for as long as the runtime lasts.
    pub fn front(&self, behind: &str) -> (String, Runtime) {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let (certificate, key) = self.issue(365);
        let provider = Arc::new(super::tls_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build().unwrap();
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::try_from(key.serialize_der()).unwrap());
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));

        let front = Runtime::new().unwrap();
        let listener = front.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let behind = url::Url::parse(behind).unwrap();
        let url = format!("https://{}{}", listener.local_addr().unwrap(), behind.path());
        front.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(acceptor.clone(), client, behind.authority().to_owned()));
            }
        });

        (url, front)
    }
}

async fn relay(acceptor: TlsAcceptor, client: TcpStream, simulator: String) -> std::io::Result<()> {
    match acceptor.accept(client).into_fallible().await {
        Ok(mut client) => {
            tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(simulator).await?).await.map(drop)
        }
        // Closing with the request unread would reset the connection, and the client might never see the alert.
        Err((_, mut client)) => tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop),
    }
}
