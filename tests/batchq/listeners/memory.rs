//! A node's memory, with deliveries at the edge of each limit.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::{
    email::with_mailbox,
    http::{Hook, refused},
    jms::{configure, listener},
};
use crate::support::{
    Process, Site,
    amqp_peer::{AmqpPeer, Script, encode::*},
    short_or_long, wait_until,
};

on_both_databases!(requests_wait_for_room, messages_wait_at_the_broker);

const MIB: usize = 1 << 20;

#[track_caller]
fn stays_small(node: &Process) {
    let peak = node.peak_memory_mib().unwrap_or_default();
    println!("peak: {peak} MiB");
    assert!(peak < 300, "{peak} MiB");
}

/// An object of just under this size, which has `value` again and again.
fn full_of(value: &str, bytes: usize) -> String {
    format!(r#"{{"claim_id":1,"a":[{}0]}}"#, format!("{value},").repeat((bytes - 30) / (value.len() + 1)))
}

/// With nearly as many lists and values as a payload may have.
fn heaviest(bytes: usize) -> String {
    let lists = "[[[[[[[[[[0]]]]]]]]]],".repeat(9_990);
    full_of("0", bytes - lists.len()).replacen('[', &format!("[{lists}"), 1)
}

fn requests_wait_for_room(site: Site) {
    let hook = Hook::start(site, |section| section);
    hook.site.ok("queue stop in");
    let four = |item: String| format!("[{}]", [item.as_str(); 4].join(","));
    let text = four(json!({ "claim_id": 1, "a": "x".repeat(MIB - 30) }).to_string());
    let dense = [four(full_of("0", MIB)), heaviest(MIB)];
    let many = format!("[{}]", [r#"{"claim_id":1}"#; 10_000].join(","));
    let bodies = [&text; 24].into_iter().chain(dense.iter().cycle().take(short_or_long(2, 48))).chain([&many]);
    std::thread::scope(|scope| {
        for body in bodies {
            let request = || hook.client.post(format!("http://{}/claims", hook.address)).bearer_auth("open-sesame");
            let is_taken = move || request().body(body.clone()).send().is_ok_and(|answer| answer.status() == 202);
            // Under a heavy load a sender may be told to come again.
            scope.spawn(move || wait_until("a request to be taken", is_taken));
        }
    });
    refused(hook.post("", full_of("0", 4 * MIB)), 413, "600,000 names and values");
    refused(hook.post("", full_of("[[[0]]]", MIB)), 413, "100,000 lists");
    refused(hook.post("", format!("[{}0]", "0,".repeat(2 * MIB - 2))), 413, "10000 items");
    stays_small(&hook.node);
}

#[test]
fn a_large_or_chunked_request_keeps_its_values() {
    let hook = Hook::start(Site::sqlite(), |section| section);
    let values = r#""a":[10.50,-0,18446744073709551616,-7,true,null,{},[],{"b":"\"é"}]"#;
    let payload = format!(r#"{{"claim_id":1,{values},"pad":"{}"}}"#, "x".repeat(100_000));
    let post = |text: String| {
        let request = hook.client.post(format!("http://{}/claims", hook.address)).bearer_auth("open-sesame");
        request.body(reqwest::blocking::Body::new(std::io::Cursor::new(text))).send().unwrap().status().as_u16()
    };
    assert_eq!([post(payload.replace(',', " ,\n")), post(r#"{"claim_id":2}"#.into())], [202, 202]);
    assert_eq!(hook.site.taken(2)[0]["payload"], payload.parse::<serde_json::Value>().unwrap());
    assert_eq!(post(" ".repeat(4 * MIB + 1)), 413);
}

fn messages_wait_at_the_broker(site: Site) {
    let text = |text: &str| Arc::new(described(0x77, &string(text)));
    let bytes = |byte: u8, size: usize| Arc::new(described(0x75, &binary(&vec![byte; size])));
    let mut messages = vec![
        text(&heaviest(MIB - 200)),
        text(&full_of("0", 4 * MIB)),
        text(&"x\"".repeat(4 * MIB)),
        text(&"x".repeat(16 * MIB)),
        Arc::new(described(0x77, &compound(0xd0, 16 * MIB, &NULL.repeat(16 * MIB)))),
        bytes(1, 16 * MIB),
    ];
    messages.extend(vec![bytes(0xff, 16 * MIB); short_or_long(1, 30)]);
    let whole = messages.len();
    messages.extend(vec![bytes(b'x', 100 * MIB); 4]);
    let peer = AmqpPeer::start(Script { messages, ..Script::default() });
    configure(&site, peer.port, &(listener("queue = 'a'") + "key = 'type ?? 1'"));
    site.write("batchq.toml", site.read("batchq.toml").replace("timeout = '3s'", "timeout = '5m'"));
    site.ok("queue stop in");
    let node = site.serve();
    wait_until("all to be settled", || (peer.heard().accepted, peer.heard().rejected) == (whole, 4));
    assert_eq!(site.database.number("SELECT count(*) FROM bq_records") as usize, whole + 4);
    stays_small(&node);
}

#[test]
fn a_broker_that_must_wait_keeps_its_connection() {
    let site = Site::sqlite();
    let message = Arc::new(described(0x77, &string(&"x".repeat(MIB / 2))));
    let messages = vec![message; 60];
    let peer = AmqpPeer::start(Script { messages, ..Script::default() });
    configure(&site, peer.port, &listener("queue = 'a'"));
    site.ok("queue stop in");
    site.database.sql("CREATE TRIGGER refuse BEFORE INSERT ON bq_deliveries BEGIN SELECT RAISE(ABORT, 'refused'); END");
    let _node = site.serve();
    site.needs_attention(&["cannot be stored"]);
    // This is longer than the broker may be silent.
    std::thread::sleep(std::time::Duration::from_secs(4));
    site.database.sql("DROP TRIGGER refuse");
    wait_until("the acknowledgements", || peer.heard().accepted >= 60);
    assert_eq!((site.database.number("SELECT count(*) FROM bq_records"), peer.heard().logins), (60, 1));
}

#[test]
fn mail_of_any_shape_is_read_or_set_aside() {
    let (site, server) = with_mailbox("attachments = 'files'");
    let size = 50 * MIB - 1000;
    let lines = |line: &[u8], size: usize| [line, b"\r\n"].concat().repeat(size / (line.len() + 2));
    let send = |head: &str, body: Vec<u8>| server.deliver([format!("Subject: s\r\n{head}").as_bytes(), &body].concat());
    let file = Vec::from_iter((0..57).map(|_| fastrand::u8(..)));
    let attached = "Content-Type: application/pdf\r\nContent-Transfer-Encoding: base64\r\n\r\n";
    send(attached, lines(BASE64_STANDARD.encode(&file).as_bytes(), size));
    let html = "Content-Type: text/html; charset=windows-1252\r\n\r\n";
    send(html, [lines(&[b'x'; 998], size - 16 * MIB), lines(&[0x80; 998], 16 * MIB)].concat());
    send(html, lines(&[0x80; 998], 17 * MIB));
    send("Content-Type: multipart/mixed; boundary=b\r\n\r\n", lines(b"--b\r\n", 10 * MIB));
    send("", lines(b"a:b", 10 * MIB));
    send("Content-Type: message/rfc822\r\n\r\nTo: ", lines(b" a,a,a,a,a,a,a,a", 10 * MIB));
    send("", "Content-Type: message/rfc822\r\n\r\n".repeat(100_000).into());
    let node = site.serve();
    let records = site.taken(7);
    let saved = std::fs::read(records[0]["payload"]["attachments"][0]["path"].as_str().unwrap()).unwrap();
    assert!(saved == file.repeat(size / 78));
    assert_eq!((&records[1]["cause"], &records[1]["payload"]["text_is_cut"]), (&json!(null), &json!(true)));
    for record in &records[2..] {
        assert_eq!([&record["cause"], &record["payload"]["subject"]], ["delivery-too-large", "s"]);
    }
    stays_small(&node);
}
