//! The `email` listener, against Dovecot.

use std::fs;

use serde_json::{Value, json};

use super::QUEUE;
use crate::{
    handlers::service::Service,
    support::{Dovecot, Site, assert_has, wait_until},
};

on_both_databases!(mail_that_would_feed_a_loop_is_kept_as_failed);

pub fn with_mailbox(keys: &str) -> (Site, Dovecot) {
    mailbox_at(Site::sqlite(), keys)
}

fn mailbox_at(site: Site, keys: &str) -> (Site, Dovecot) {
    let server = Dovecot::start();
    site.write("password", Dovecot::PASSWORD);
    let auth = if keys.contains("auth =") { "" } else { "auth = { user = 'disputes', password_file = 'password' }" };
    site.configure(&format!("{QUEUE}[listeners.mail]\nkind = 'email'\nurl = 'imap://127.0.0.1:{}'\nqueue = 'in'\npoll = '50ms'\n{auth}\n{keys}", server.port));
    (site, server)
}

const WITH_FILES: &str = "From: =?ISO-8859-1?Q?Andr=E9?= <sender@example.com>
To: disputes@bank.example, Other <other@bank.example>
Subject: =?UTF-8?B?R2Vidw==?= =?ISO-8859-1?Q?=FChr?=
Date: Tue, 24 Mar 2026 09:00:00 +0100
Message-ID: <one@example.com>
Content-Type: multipart/mixed; boundary=b

--b
Content-Type: text/html; charset=windows-1252
Content-Transfer-Encoding: quoted-printable

<style>p {}</style><p>Please refund =8010 &amp; more</p>
--b
Content-Type: text/csv
Content-Disposition: attachment; filename=\"../../claims 2026.csv\"
Content-Transfer-Encoding: base64

aWQKNwo=
--b
Content-Type: application/pdf
Content-Disposition: attachment; filename*=UTF-8''.%C3%BC%1B.pdf

%PDF
--b--
";

#[test]
fn a_message_is_decoded_and_a_file_listener_takes_its_attachment_once() {
    let files = "attachments = 'files'\n[listeners.files]\nkind = 'file'\nfolder = 'files'\npattern = 'claims*.csv'\nqueue = 'rows'\nsettle = '1ms'\npoll = '50ms'
                 [queues.rows]\nhandler = { sql = 'SELECT 1' }";
    let (site, server) = with_mailbox(files);
    fs::create_dir(site.path("files")).unwrap();
    server.deliver(WITH_FILES);
    assert_has(site.ok("check"), &["listener mail: 1 message waiting"]);
    // The commit fails until the file listener has taken the attachment, so the message is read again and again.
    site.database.sql("CREATE TRIGGER refuse BEFORE INSERT ON bq_deliveries BEGIN SELECT RAISE(ABORT, 'refused'); END");
    let _node = site.serve();
    wait_until("the file to be archived", || site.list("case list --status Resolved-Completed").len() == 1);
    assert_eq!(server.flags(""), [""]);
    site.database.sql("DROP TRIGGER refuse");
    let mut mail = site.taken(1).remove(0)["payload"].take();
    assert_eq!(site.json("find <one@example.com>")["id"], site.json("record list --queue in")["id"]);
    site.fails(1, "find ne@example.com");
    let attachments = mail["attachments"].take();
    let wanted = json!({
        "from": "sender@example.com", "from_name": "André", "to": ["disputes@bank.example", "other@bank.example"], "cc": [],
        "subject": "Gebwühr", "date": "2026-03-24T09:00:00+01:00", "message_id": "one@example.com", "in_reply_to": null,
        "auto_reply": false, "bounce": false, "text": "Please refund €10 & more\n", "text_is_cut": false, "attachments": null,
    });
    assert_eq!(mail, wanted);
    assert_eq!(
        [&attachments[0]["name"], &attachments[0]["size"], &attachments[0]["type"]],
        [&json!("../../claims 2026.csv"), &json!(5), &json!("text/csv")]
    );
    let saved = std::path::Path::new(attachments[1]["path"].as_str().unwrap());
    assert_eq!((fs::read_to_string(saved).unwrap().as_str(), saved.parent()), ("%PDF", Some(&*site.path("files"))));
    assert!(saved.file_name().unwrap().to_str().unwrap().starts_with("ü_-"), "{saved:?}");
    wait_until("the flag", || server.flags("") == ["a"]);
    site.drain();
    assert_eq!(
        (site.list("record list --queue rows").len(), fs::read_dir(site.path("files")).unwrap().count()),
        (1, 2)
    );
}

#[test]
fn automatic_replies_and_bounces_are_marked_and_the_rest_is_kept() {
    let (site, server) = with_mailbox("");
    for head in [
        "From: a@example.com\nAuto-Submitted: no",
        "From: a@example.com\nAuto-Submitted: auto-replied",
        "From: MAILER-DAEMON@example.com\nAuto-Submitted: auto-replied",
        "From: a@example.com\nContent-Type: multipart/report; report-type=delivery-status; boundary=b",
    ] {
        server.deliver(format!("{head}\n\n--b\n\nHello\n--b--\n"));
    }
    server.deliver("just words");
    server.deliver(format!("Subject: long\n\n{}", "word word word\n".repeat(100_000)));
    server.deliver(format!("Subject: huge\n\n{}", format!("{}\n", "x".repeat(999)).repeat(53_000)));
    site.drain();
    let records = site.taken(7);
    let marks = |record: &Value| ["auto_reply", "bounce"].map(|mark| record["payload"][mark] == true);
    assert_eq!(
        Vec::from_iter(records[..4].iter().map(marks)),
        [[false, false], [true, false], [false, true], [false, true]]
    );
    assert_eq!(
        (&records[4]["cause"], &records[4]["payload"]["raw"]["text"]),
        (&json!("delivery-unreadable"), &json!("just words"))
    );
    assert_eq!((&records[5]["status"], &records[5]["payload"]["text_is_cut"]), (&json!("Completed"), &json!(true)));
    assert_eq!(
        (&records[6]["cause"], &records[6]["payload"]["subject"]),
        (&json!("delivery-too-large"), &json!("huge"))
    );
}

#[test]
fn a_reader_and_a_new_uidvalidity_lose_and_repeat_nothing() {
    let (site, server) = with_mailbox("");
    let _node = site.serve();
    server.deliver("Subject: first\nMessage-ID: <1@example.com>\n\n");
    wait_until("the flag", || server.flags("") == ["a"]);
    server.stop();
    // The mailbox is restored from a copy that has no flags, and that a person has read.
    fs::rename(server.path("cur/1700000000.test:2,a"), server.path("cur/1800000000.copy:2,S")).unwrap();
    fs::write(server.path("cur/1600000000.copy:2,S"), "Subject: read\n\n").unwrap();
    let before = fs::read_to_string(server.path("dovecot-uidlist")).unwrap();
    let indexes = fs::read_dir(server.path("")).unwrap().map(|entry| entry.unwrap().path());
    indexes
        .filter(|path| ["uidlist", "index"].iter().any(|part| path.to_str().unwrap().contains(part)))
        .for_each(|path| fs::remove_file(path).unwrap());
    server.restart();
    wait_until("both flags", || server.flags("") == ["Sa", "Sa"]);
    assert_ne!(before.split(' ').nth(1), fs::read_to_string(server.path("dovecot-uidlist")).unwrap().split(' ').nth(1));
    assert_eq!(site.taken(2)[1]["payload"]["subject"], "read");
}

#[test]
fn with_oauth2_a_message_is_moved_as_microsoft_365_needs() {
    let tokens = Service::start(3600, |_| (404, String::new()));
    let auth = format!(
        "auth = {{ user = 'disputes', oauth2 = {{ token_url = '{}/token', client_id = 'c', secret_file = 'secret' }} }}",
        tokens.url
    );
    let (site, server) = with_mailbox(&format!("move_to = 'Taken in'\n{auth}"));
    site.write("secret", "client-secret");
    server.deliver("Subject: one\n\n");
    site.drain();
    site.taken(1);
    assert_eq!(
        (server.flags("").len(), server.flags(".Taken in").len(), tokens.lines()),
        (0, 1, vec!["POST /token".into()])
    );
    assert_has(site.fails(1, "check"), &["the user or the password is refused"]);
}

fn mail_that_would_feed_a_loop_is_kept_as_failed(site: Site) {
    let answering = "[smtp]\nhost = 'localhost'\nport = 1\ntls = 'none'\nfrom = 'Bank <disputes@bank.example>'
        [queues.reply]\nhandler = { mail = { to = 'a@example.com', subject = 'Thanks', text = 'Thanks' } }";
    let (site, server) = mailbox_at(site, answering);
    site.write("batchq.toml", site.read("batchq.toml").replace("[queues.in]", "[queues.in]\non_completed = 'reply'"));
    site.ok("queue stop reply");
    let deliver = |from: &str, how: &str, number: usize| {
        server.deliver(format!(
            "From: {from}\nAuto-Submitted: {how}\nMessage-ID: <{how}.{number}@example.com>\n\nHello\n"
        ));
    };
    deliver("Disputes@bank.example", "auto-generated", 0);
    deliver("disputes@bank.example", "no", 0);
    for number in 1..=6 {
        deliver("robot@example.com", "auto-replied", number);
        deliver("statements@example.com", "auto-generated", number);
    }
    site.drain();
    let mut failed = site.taken(14);
    failed.retain(|record| record["status"] != "Completed");
    assert!(failed.iter().all(|record| record["cause"] == "delivery-loop"), "{failed:?}");
    let senders = Vec::from_iter(failed.iter().map(|record| &record["payload"]["from"]));
    assert_eq!(senders, ["Disputes@bank.example", "robot@example.com"]);
    assert_eq!(site.list("record list --queue reply").len(), 12);
    site.needs_attention(&["failed-records"]);
}
