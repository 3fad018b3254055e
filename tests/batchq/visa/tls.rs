//! Mutual TLS, through a front that demands a client certificate and passes the bytes on to the simulator.

use rcgen::KeyPair;
use tokio::runtime::Runtime;

use super::*;
use crate::support::Authority;

const KEYS: &str = "client_cert = \"client.pem\"\nclient_key = \"client.key\"\nca_cert = \"ca.pem\"\n";

struct SecureBank {
    bank: Bank,
    authority: Authority,
    url: String,
    _front: Runtime,
}

impl SecureBank {
    fn new() -> Self {
        let (bank, authority) = (Bank::with_three_pages(Site::sqlite()), Authority::new("Test authority"));
        let (url, front) = authority.front(&bank.visa.url);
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
