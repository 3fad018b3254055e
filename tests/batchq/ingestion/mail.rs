//! E-mail, against aiosmtpd on loopback.

use std::net::TcpStream;

use super::*;
use crate::support::postgres::free_port;
use crate::support::{Process, find_program, wait_until};

on_both_databases!(a_failure_is_mailed_over_starttls_once_the_server_is_up);

#[test]
fn an_alert_and_its_all_clear_are_mailed() {
    let (site, port) = (Site::sqlite(), free_port());
    let server = server(&site, port, "");
    site.configure(&format!(
        "[smtp]\nhost = 'localhost'\nport = {port}\nfrom = 'batchq@example.com'\ntls = 'none'
         [attention]\nclear_after = '0s'\nemail = ['ops@example.com']\nevents = ['raised', 'cleared']\n[queues.work]\nhandler = {{ sql = 'SELECT 1' }}"
    ));
    for command in ["queue stop work", "queue reactivate work"] {
        site.ok(command);
        site.drain();
    }
    let wanted = [
        "To: ops@example.com",
        "Subject: [batchq] WARNING: queue work has",
        "batchq alert ack",
        "Subject: [batchq] Cleared: queue work",
    ];
    crate::support::assert_has(server.stdout(), &wanted);
}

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
pub fn server(site: &Site, port: u16, options: &str) -> Process {
    let mut command = site.program(find_program("aiosmtpd").to_str().unwrap());
    command
        .env("PYTHONUNBUFFERED", "1")
        .args(["-n", "-l", &format!("127.0.0.1:{port}")])
        .args(options.split_whitespace());
    let server = Process::spawn(&mut command);
    wait_until("the mail server", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    server
}

fn a_failure_is_mailed_over_starttls_once_the_server_is_up(site: Site) {
    let port = free_port();
    let retries = "[queues.ingestion-mail]\nretry_delay = '500ms'\nretry_factor = 1\nmax_attempts = 1000";
    let bank = failing_bank(site, port, &format!("ca_cert = 'cert.pem'\n{retries}"));
    bank.site.drain();
    let case = failed(&bank.site, "a.xml", "count mismatch");
    let mail = bank.site.json("record list --queue ingestion-mail");
    assert_eq!((&mail["status"], &mail["cause"]), (&"Error".into(), &"mail-not-sent".into()));

    let server = server(&bank.site, port, "--tlscert cert.pem --tlskey key.pem");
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
        let server = server(&bank.site, port, options);
        bank.site.drain();
        assert_eq!(server.stdout().contains("count mismatch"), sent, "{smtp}: {:?}", bank.site.list("record list"));
    }
}

#[test]
fn the_mail_queue_is_listed_and_keeps_to_its_node_types() {
    let bank = failing_bank(Site::sqlite(), free_port(), "[queues.ingestion-mail]\nnode_types = ['mailer']");
    assert!(bank.site.list("queue list").iter().any(|queue| queue["name"] == "ingestion-mail"));
    let attempts = || bank.site.json("record list --queue ingestion-mail")["attempts"].clone();
    bank.site.drain();
    assert_eq!(attempts(), 0);
    bank.site.ok("serve --until-idle --node-type mailer");
    assert_eq!(attempts(), 1);
}

/// Takes one password, and prints each greeting and message.
const GUARDED_SERVER: &str = r#"
import ssl, sys, threading
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
class Printer:
    async def handle_DATA(self, server, session, envelope):
        print("EHLO", session.host_name, envelope.content.decode(), flush=True)
        return "250 OK"
tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
tls.load_cert_chain("cert.pem", "key.pem")
def check(server, session, envelope, mechanism, given):
    print("LOGIN", flush=True)
    return AuthResult(success=given.password == b"s3cret", handled=False)
Controller(Printer(), hostname="127.0.0.1", port=int(sys.argv[1]), tls_context=tls, require_starttls=True,
           auth_required=True, authenticator=check).start()
print("ready", flush=True)
threading.Event().wait()
"#;

#[test]
fn mail_is_sent_with_a_password_and_whole_headers_and_a_refused_login_is_retried() {
    let aiosmtpd = find_program("aiosmtpd");
    let script = std::fs::read_to_string(aiosmtpd).unwrap();
    let python = script.lines().next().unwrap().trim_start_matches("#!").trim();
    let port = free_port();
    let site =
        failing_bank(Site::sqlite(), port, "ca_cert = 'cert.pem'\nuser = 'batchq'\npassword_file = 'password'").site;
    site.write("server.py", GUARDED_SERVER);
    let server = Process::spawn(site.program("sh").args(["-c", &format!("exec {python} server.py {port}")]));
    wait_until("the mail server", || server.stdout().contains("ready"));

    site.write("password", "wrong");
    site.drain();
    assert_eq!(site.outcomes(), ["Error mail-not-sent 1"]);
    site.write("password", "s3cret\n");
    site.ok(["record", "run-now", site.json("record list")["id"].as_str().unwrap()]);
    site.drain();
    let greeting = format!("EHLO {}", nix::unistd::gethostname().unwrap().display());
    let headers = [&greeting, "Message-ID: <", "@example.com>", "MIME-Version: 1.0", "charset=utf-8", "Date: "];
    crate::support::assert_has(server.stdout(), &headers);

    site.write("password", "wrong");
    let letters = "[queues.letters]\nthreads = 4\nretry_delay = '1ms'\nhandler = { mail = { to = 'a@example.com', subject = 's', text = 't' } }";
    site.write("batchq.toml", format!("{}\n{letters}", site.read("batchq.toml")));
    site.add_lines("letters", "{}\n".repeat(8)).wait();
    let before = server.stdout().matches("LOGIN").count();
    let _node = site.serve();
    site.needs_attention(&["queue letters", "the password is refused"]);
    assert_eq!(server.stdout().matches("LOGIN").count(), before + 1, "more would lock the account");
    site.write("password", "s3cret");
    site.wait_for_records(9, "Completed");
}
