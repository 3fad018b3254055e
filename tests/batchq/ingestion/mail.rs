//! E-mail, against aiosmtpd on loopback.

use std::net::TcpStream;

use super::*;
use crate::support::postgres::free_port;
use crate::support::{Process, optional_program, wait_until};

on_both_databases!(a_failure_is_mailed_over_starttls_once_the_server_is_up);

/// A bank whose next case fails, and whose mail goes to `port`.
fn failing_bank(site: Site, port: u16, smtp: &str) -> Bank {
    let smtp = format!("[smtp]\nhost = 'localhost'\nport = {port}\nfrom = 'batchq <batchq@example.com>'\n{smtp}");
    let bank = Bank::new(site, "notify = { email = ['ops@example.com'] }", &smtp);
    let issued = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    bank.site.write("cert.pem", issued.cert.pem());
    bank.site.write("key.pem", issued.signing_key.serialize_pem());
    bank.drop("a", TWO, 3);
    bank
}

/// The server prints each message. With `--tlscert` it takes none before STARTTLS.
fn server(site: &Site, port: u16, options: &str) -> Option<Process> {
    let mut command = site.program(optional_program("aiosmtpd")?.to_str().unwrap());
    command
        .env("PYTHONUNBUFFERED", "1")
        .args(["-n", "-l", &format!("127.0.0.1:{port}")])
        .args(options.split_whitespace());
    let server = Process::spawn(&mut command);
    wait_until("the mail server", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    Some(server)
}

fn a_failure_is_mailed_over_starttls_once_the_server_is_up(site: Site) {
    let port = free_port();
    let retries = "[queues.ingestion-mail]\nretry_delay = '500ms'\nretry_factor = 1\nmax_attempts = 1000";
    let bank = failing_bank(site, port, &format!("ca_cert = 'cert.pem'\n{retries}"));
    bank.site.drain();
    let case = failed(&bank.site, "a.xml", "count mismatch");
    let mail = bank.site.json("record list --queue ingestion-mail");
    assert_eq!((&mail["status"], &mail["cause"]), (&"Error".into(), &"mail-not-sent".into()));

    let Some(server) = server(&bank.site, port, "--tlscert cert.pem --tlskey key.pem") else { return };
    let _node = bank.site.spawn("serve");
    wait_until("the mail to go", || bank.site.json("record list --queue ingestion-mail")["status"] == "Completed");
    let received = server.stdout();
    assert!(received.contains("To: ops@example.com") && received.contains(id(&case)), "{received}");
    assert!(received.contains("count mismatch"), "{received}");
}

#[test]
fn mail_goes_only_to_a_server_that_is_trusted() {
    for (smtp, options, sent) in [
        ("tls = 'implicit'\nca_cert = 'cert.pem'", "--smtpscert cert.pem --smtpskey key.pem", true),
        ("tls = 'none'", "", true),
        ("", "--tlscert cert.pem --tlskey key.pem", false),
        ("ca_cert = 'cert.pem'", "", false),
    ] {
        let port = free_port();
        let bank = failing_bank(Site::sqlite(), port, smtp);
        let Some(server) = server(&bank.site, port, options) else { return };
        bank.site.drain();
        assert_eq!(server.stdout().contains("count mismatch"), sent, "{smtp}: {:?}", bank.site.list("record list"));
    }
}
