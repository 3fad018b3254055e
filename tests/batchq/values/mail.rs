//! Mail keeps all its text and all its files.

use std::fs;

use serde_json::Value;

use crate::support::{Dovecot, Site, assert_has, wait_until};

/// The record of each message, of which these are all but the first headers.
fn received(messages: &[&[u8]]) -> (Site, Vec<Value>) {
    let site = Site::sqlite();
    let server = Dovecot::start();
    site.write("password", Dovecot::PASSWORD);
    site.configure(&format!(
        "[queues.in]\nhandler = {{ sql = 'SELECT 1' }}\n[listeners.mail]\nkind = 'email'\nurl = 'imap://127.0.0.1:{}'\n\
         queue = 'in'\nkey = 'message_id'\nattachments = 'files'\nauth = {{ user = 'disputes', password_file = 'password' }}",
        server.port
    ));
    for (number, rest) in messages.iter().enumerate() {
        server.deliver(
            [format!("From: a@example.com\nMessage-ID: <{number:02}@example.com>\n").as_bytes(), rest].concat(),
        );
    }
    let _node = site.serve();
    wait_until("the records", || site.list("record list").len() == messages.len());
    let mut records = site.list("record list");
    records.sort_by_key(|record| record["key"].to_string());
    let records = records.iter().map(|record| site.json(["record", "show", record["id"].as_str().unwrap()])).collect();
    (site, records)
}

fn multipart(kind: &str, parts: &[&str]) -> String {
    let parts: String = parts.iter().map(|part| format!("--{kind}\n{part}\n")).collect();
    format!("Content-Type: multipart/{kind}; boundary={kind}\n\n{parts}--{kind}--\n")
}

fn html(body: &str) -> String {
    format!("Content-Type: text/html\n\n{body}")
}

#[test]
fn all_the_text_is_kept() {
    let page = html("<p>Rich</p>");
    let picture = "Content-Type: image/png\n\nPNG";
    let cases = [
        (html("<p>It was < 50 pounds, case 1000000001</p>"), "It was < 50 pounds, case 1000000001"),
        (html("a <5 and b > 6 &pound7 <a title='x>y'>link</a><!-- <b> -->"), "a <5 and b > 6 £7 link"),
        (html("<head><title>T</title><style>a<b{}</style><body>one<br/>two<script>1<2</script>"), "one\ntwo"),
        (html("<pre>a  b\nc</pre>"), "a  b\nc"),
        (html(&format!("{}deep", "<div>\n".repeat(20_000))), "deep"),
        (multipart("alternative", &["Content-Type: text/plain\n\n \n", &page]), "Rich"),
        (multipart("alternative", &["\nPlain", &page]), "Plain"),
        (multipart("alternative", &[&page, "\nPlain"]), "Plain"),
        (multipart("alternative", &["\n", &multipart("related", &[&page, picture])]), "Rich"),
        (multipart("mixed", &["\nBefore", picture, "\nAfter"]), "Before\nAfter"),
        (multipart("related", &[picture, &page]), "Rich"),
        (multipart("mixed", &["\nNo last boundary"]).replace("--mixed--\n", ""), "No last boundary"),
        ("Content-Type: multipart/mixed; boundary=b\n\nNo parts".into(), "No parts"),
        ("Content-Type: text/plain; charset=us-ascii\n\nMüller".into(), "Müller"),
        ("Content-Type: text/plain; charset=utf-7\n\nM+APw-ller".into(), "Müller"),
        ("Content-Type: text/plain; charset=koi8-r\nContent-Transfer-Encoding: base64\n\n79TexdQ=".into(), "Отчет"),
    ];
    let (_, records) = received(&Vec::from_iter(cases.iter().map(|(message, _)| message.as_bytes())));
    for (record, (_, text)) in records.iter().zip(&cases) {
        assert_eq!((record["payload"]["text"].as_str().unwrap().trim(), &record["error"]), (*text, &Value::Null));
    }
}

#[test]
fn each_part_with_a_file_name_is_saved_under_its_letters() {
    let long = "報".repeat(100);
    let cases = [
        ("Content-Disposition: inline; filename=\"claims.csv\"".to_owned(), "claims-"),
        ("Content-Type: text/html; name=\"page.csv\"".into(), "page-"),
        ("Content-Disposition: attachment; filename*=UTF-8''%D0%9E%D1%82%D1%87%D0%B5%D1%82.csv".into(), "Отчет-"),
        ("Content-Disposition: attachment; filename=\"Cafe\u{301}\u{202e}.csv\"".into(), "Cafe\u{301}_-"),
        (format!("Content-Disposition: attachment; filename=\"{long}.csv\""), "報報報"),
    ];
    let messages = cases.each_ref().map(|(header, _)| multipart("mixed", &["\nHello", &format!("{header}\n\nid,7")]));
    let (site, records) = received(&messages.each_ref().map(String::as_bytes));
    for (record, (_, start)) in records.iter().zip(cases) {
        let path = record["payload"]["attachments"][0]["path"].as_str().unwrap();
        assert!(path.contains(&format!("files/{start}")) && path.ends_with(".csv"), "{path}");
        assert_eq!((site.read(path).as_str(), &record["payload"]["text"]), ("id,7", &"Hello".into()));
    }
}

#[test]
fn what_does_not_decode_is_a_failed_record_that_names_it() {
    let file = "Content-Disposition: attachment; filename=claims.csv\nContent-Transfer-Encoding: base64\n\naWQKNwo=";
    let cut = multipart("mixed", &["\nHello", file]).replace("--mixed--\n", "");
    let cases: [(&[u8], _, _); 4] = [
        (cut.as_bytes(), "attachment claims.csv is cut off", "Hello"),
        (b"\nM\xfcller", "text is not valid UTF-8", "M<0xFC>ller"),
        (b"Content-Type: text/plain; charset=klingon\n\nM\xfcller", "unknown charset `klingon`", "M<0xFC>ller"),
        (b"Subject: M\xfcller\n\nHello", "its subject", "Hello"),
    ];
    let (site, records) = received(&cases.map(|(message, ..)| message));
    for (record, (_, why, text)) in records.iter().zip(cases) {
        assert_has(record, &["delivery-unreadable", why]);
        assert_eq!(record["payload"]["text"].as_str().unwrap().trim(), text);
    }
    assert_eq!(fs::read_dir(site.path("files")).into_iter().flatten().count(), 0);
}
