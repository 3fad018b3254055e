//! `ca_cert` takes the place of the system's authorities, for each kind of connection.

use super::{service::Service, *};
use crate::support::{
    Authority,
    amqp_peer::{AmqpPeer, Script},
};

#[test]
fn a_named_authority_is_the_only_one_and_may_be_one_of_a_bundle() {
    let (mut site, system, other) = (Site::sqlite(), Authority::new("System"), Authority::new("Other"));
    site.environment.push(("SSL_CERT_FILE".into(), site.write("system.pem", system.0.pem()).into()));
    let (certificate, key) = system.issue(365);
    site.write("own.pem", certificate.pem() + &key.serialize_pem());
    site.write("secret", "secret");
    let (service, peer) = (Service::start(60, |_| (200, String::new())), AmqpPeer::start(Script::default()));
    let (web, _web) = system.front(&service.url);
    let (broker, _broker) = system.front(&format!("http://127.0.0.1:{}", peer.port));
    let port = crate::support::postgres::free_port();
    let _smtp = crate::ingestion::mail::server(&site, port, "--tlscert own.pem --tlskey own.pem");
    let sections = [
        format!(
            "[queues.q]\naccess_group = 'g'\nhandler = {{ http = '{web}' }}\n[access_groups.g]\nclient_cert = 'own.pem'
             auth = {{ oauth2 = {{ token_url = '{web}token', client_id = 'c', secret_file = 'secret' }} }}"
        ),
        format!(
            "[queues.q]\nhandler = {{ jms = {{ broker = 'b', queue = 'q' }} }}\n[brokers.b]\nclient_cert = 'own.pem'
             url = '{}'\nauth = {{ user = 'u', password_file = 'secret' }}",
            broker.replace("https", "amqps")
        ),
        format!("[smtp]\nhost = '127.0.0.1'\nport = {port}\nfrom = 'a@example.com'"),
    ];
    for section in sections {
        site.configure(&section);
        site.ok("check");
        site.configure(&format!("{section}\nca_cert = 'ca.pem'"));
        site.write("ca.pem", other.0.pem() + &system.0.pem());
        site.ok("check");
        site.write("ca.pem", other.0.pem());
        assert_has(site.fails(1, "check"), &["UnknownIssuer"]);
        site.write("ca.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
        assert_has(site.fails(1, "check"), &["ca.pem holds no PEM certificate"]);
    }
}
