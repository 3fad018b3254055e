//! Mutual TLS, through a front that demands a client certificate and passes the bytes on to the simulator.

use std::sync::Arc;

use chrono::{Datelike, Duration, Utc};
use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use super::*;

const KEYS: &str = "client_cert = \"client.pem\"\nclient_key = \"client.key\"\nca_cert = \"ca.pem\"\n";

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, days_left: i64) -> (Certificate, KeyPair) {
        let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let end = Utc::now() + Duration::days(days_left);
        params.not_after = rcgen::date_time_ymd(end.year(), end.month() as u8, end.day() as u8);
        let key = KeyPair::generate().unwrap();
        (params.signed_by(&key, &self.0).unwrap(), key)
    }
}

struct SecureBank {
    bank: Bank,
    authority: Authority,
    url: String,
    _front: Runtime,
}

impl SecureBank {
    fn new() -> Self {
        let (bank, authority) = (Bank::with_three_pages(Site::sqlite()), Authority::new("Test authority"));
        let mut roots = RootCertStore::empty();
        roots.add(authority.0.der().clone()).unwrap();
        let (certificate, key) = authority.issue(365);
        let provider = Arc::new(crate::support::tls_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build().unwrap();
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::try_from(key.serialize_der()).unwrap());
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));

        let front = Runtime::new().unwrap();
        let listener = front.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let simulator = url::Url::parse(&bank.visa.url).unwrap();
        let url = format!("https://{}{}", listener.local_addr().unwrap(), simulator.path());
        front.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(acceptor.clone(), client, simulator.authority().to_owned()));
            }
        });

        bank.write("ca.pem", authority.0.pem());
        let secure = Self { bank, authority, url, _front: front };
        secure.present(&secure.authority, 365);
        secure.settings(KEYS);
        secure
    }

    fn present(&self, authority: &Authority, days_left: i64) {
        let (certificate, key) = authority.issue(days_left);
        self.bank.write("client.pem", certificate.pem());
        self.bank.write("client.key", key.serialize_pem());
    }

    fn settings(&self, keys: &str) {
        self.bank.configure(&(self.bank.connection().replace(&self.bank.visa.url, &self.url) + keys));
    }

    #[track_caller]
    fn check(&self, code: i32) -> String {
        let check = self.bank.run("check");
        assert_eq!(check.code, Some(code), "{check:?}");
        check.stdout + &check.stderr
    }

    /// No call gets through, the case says why, and a good certificate then finishes the job.
    #[track_caller]
    fn assert_turned_away(&self, words: &[&str]) {
        assert_says(&self.check(1), words);
        self.bank.drain();
        assert_says(text(&self.bank.case("BQ-1")["error"]), words);
        assert_eq!(self.bank.visa.count("reads"), 0);

        self.bank.write("ca.pem", self.authority.0.pem());
        self.present(&self.authority, 365);
        self.settings(KEYS);
        self.bank.read_again();
        self.bank.assert_books_balance();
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

#[test]
fn a_certificate_from_the_right_authority_is_accepted() {
    let secure = SecureBank::new();
    secure.check(0);
    secure.bank.drain();
    secure.bank.assert_books_balance();
}

#[test]
fn the_key_may_be_in_the_certificate_file() {
    let secure = SecureBank::new();
    secure.bank.write("both.pem", secure.bank.read("client.key") + &secure.bank.read("client.pem"));
    secure.settings("client_cert = \"both.pem\"\nca_cert = \"ca.pem\"\n");
    secure.check(0);
    assert!(secure.bank.visa.count("reads") > 0);
}

#[test]
fn a_certificate_from_another_authority_is_refused() {
    let secure = SecureBank::new();
    secure.present(&Authority::new("Another authority"), 365);
    secure.assert_turned_away(&["client certificate"]);
}

#[test]
fn an_expired_certificate_is_refused() {
    let secure = SecureBank::new();
    secure.present(&secure.authority, -2);
    secure.assert_turned_away(&["certificate", "expired"]);
}

#[test]
fn no_certificate_is_refused() {
    let secure = SecureBank::new();
    secure.settings("ca_cert = \"ca.pem\"\n");
    secure.assert_turned_away(&["client_cert"]);
}

#[test]
fn a_server_that_our_authority_did_not_sign_is_not_trusted() {
    let secure = SecureBank::new();
    secure.bank.write("ca.pem", Authority::new("Another authority").0.pem());
    secure.assert_turned_away(&["ca_cert"]);
}

#[test]
fn a_missing_or_mismatched_key_is_a_bad_configuration() {
    let secure = SecureBank::new();
    secure.settings("client_cert = \"client.pem\"\nca_cert = \"ca.pem\"\n");
    assert_says(&secure.bank.fails(2, "serve --until-idle"), &["client.pem", "client_key"]);

    secure.settings(KEYS);
    secure.bank.write("client.key", KeyPair::generate().unwrap().serialize_pem());
    assert_says(&secure.bank.fails(2, "serve --until-idle"), &["key"]);

    std::fs::remove_file(secure.bank.path("client.key")).unwrap();
    assert_says(&secure.bank.fails(2, "serve --until-idle"), &["client.key"]);
}

#[test]
fn expiry_is_announced_thirty_days_ahead() {
    let secure = SecureBank::new();
    for (days_left, announced) in [(32, false), (29, true)] {
        secure.present(&secure.authority, days_left);
        assert_eq!(secure.check(0).contains("expires"), announced, "{days_left}");
        assert_eq!(secure.bank.run("status --json").stdout.contains("certificate-expiry"), announced, "{days_left}");
    }
}
