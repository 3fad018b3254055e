//! Connections to brokers and mailboxes: silent ones, refused passwords, and TLS.

use crate::{
    contracts::{
        listener_kinds::Kind,
        listeners::Door,
        record_kinds::{Email, Jms},
    },
    faults::proxy::{Mood, Proxy},
    support::{Authority, Site, assert_has},
};

fn troubles_mend_by_themselves<K: Kind>(proxy: fn(&K) -> &Proxy) {
    let door = Door::<K>::new(Site::sqlite());
    let (site, password) = (&door.site, door.site.read("password"));
    let node = site.serve();
    door.send([1]);
    door.takes_each_once(1);
    proxy(&door.kind).be(Mood::Silent);
    site.needs_attention(&["listener-failing", "door", "did not answer"]);
    site.write("password", "wrong-horse");
    proxy(&door.kind).be(Mood::Helpful);
    site.needs_attention(&["listener-failing", "door", "the user or the password is refused"]);
    let said = site.fails(1, "check") + &node.stderr() + &site.ok("listener list");
    assert!(!said.contains("wrong-horse") && !said.contains(&password), "{said}");
    site.write("password", password);
    door.send([2]);
    door.takes_each_once(2);
    site.comes_right();
}

#[test]
fn a_silent_broker_and_a_refused_password_need_attention_until_they_mend() {
    troubles_mend_by_themselves::<Jms<false>>(|jms| &jms.proxy);
}

#[test]
fn a_silent_mailbox_and_a_refused_password_need_attention_until_they_mend() {
    troubles_mend_by_themselves::<Email>(|email| &email.proxy);
}

fn tls_needs_both_certificates<K: Kind>(scheme: &str, proxy: fn(&K) -> &Proxy) {
    let door = Door::<K>::new(Site::sqlite());
    let (site, authority, plain) =
        (&door.site, Authority::new("Bank"), format!("127.0.0.1:{}", proxy(&door.kind).port));
    let ((url, _front), (certificate, key)) = (authority.front(&format!("http://{plain}")), authority.issue(365));
    site.write("ca.pem", authority.0.pem());
    site.write("client.pem", certificate.pem() + &key.serialize_pem());
    let secure = site
        .read("batchq.toml")
        .replace(&format!("://{plain}"), &format!("s{}", url.trim_start_matches("https").trim_end_matches('/')));
    assert_has(&secure, &[scheme]);
    let configure = |keys: &str| site.write("batchq.toml", format!("{secure}\n{keys}"));
    configure("client_cert = 'client.pem'");
    assert_has(site.fails(1, "check"), &["TLS failed", "UnknownIssuer"]);
    configure("ca_cert = 'ca.pem'");
    assert_has(site.fails(1, "check"), &["CertificateRequired"]);
    configure("ca_cert = 'ca.pem'\nclient_cert = 'client.pem'");
    let _node = site.serve();
    door.send([1]);
    door.takes_each_once(1);
}

#[test]
fn a_broker_is_reached_through_a_private_authority() {
    tls_needs_both_certificates::<Jms<false>>("amqps://", |jms| &jms.proxy);
}

#[test]
fn a_mailbox_is_reached_through_a_private_authority() {
    tls_needs_both_certificates::<Email>("imaps://", |email| &email.proxy);
}
