//! The `http` listener.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use hmac::{Hmac, KeyInit, Mac};
use reqwest::blocking::Client;
use serde_json::{Value, json};

use super::QUEUE;
use crate::support::{
    Authority, Process, Site, assert_has, example, http_client, postgres::free_port, wait_for, wait_until,
};

on_both_databases!(
    a_signed_request_cannot_be_replayed,
    an_id_knows_each_item_again,
    a_delivery_is_remembered_while_it_is_needed,
    one_key_gives_one_id_also_at_once,
    an_array_is_all_or_nothing_and_each_refusal_says_why
);

pub struct Hook {
    pub node: Process,
    pub site: Site,
    pub address: String,
    pub client: Client,
}

impl Hook {
    /// The manual's listener, with `change` made to its section.
    pub fn start(mut site: Site, change: impl Fn(String) -> String) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let section = example("listeners.md", r#"kind = "http""#)
            .replace("127.0.0.1:8080", &address)
            .replace("queue = \"claims\"", "queue = 'in'");
        site.environment.push(("HOOK_TOKEN".into(), "open-sesame".into()));
        site.configure(&format!("{QUEUE}{}", change(section)));
        let node = site.serve();
        wait_until("the listener", || TcpStream::connect(&address).is_ok());
        Self { node, site, address, client: http_client() }
    }

    pub fn post_to(&self, path: &str, headers: &[(&str, &str)], body: impl ToString) -> (u16, Value) {
        let request = self.client.post(format!("http://{}{path}", self.address)).body(body.to_string());
        let response =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).send().unwrap();
        (response.status().as_u16(), serde_json::from_str(&response.text().unwrap()).unwrap())
    }

    pub fn post(&self, key: &str, body: impl ToString) -> (u16, Value) {
        self.post_to("/claims", &[("Authorization", "Bearer open-sesame"), ("Idempotency-Key", key)], body)
    }
}

#[track_caller]
pub fn refused((status, answer): (u16, Value), wanted: u16, why: &str) {
    assert_eq!(status, wanted, "{answer}");
    assert_has(answer["error"].as_str().unwrap(), &[why]);
}

fn one_key_gives_one_id_also_at_once(site: Site) {
    let hook = Hook::start(site, |section| section);
    let claim = json!({ "claim_id": 7, "amount": 10 });
    let answers: Vec<_> = std::thread::scope(|scope| {
        Vec::from_iter((0..24).map(|_| scope.spawn(|| hook.post("a", &claim))))
            .into_iter()
            .map(|post| post.join().unwrap())
            .collect()
    });
    let record = hook.site.taken(1).remove(0);
    assert_eq!(
        (answers, &record["key"], &record["payload"]),
        (vec![(202, json!({ "id": record["id"] })); 24], &json!("7"), &claim)
    );
    assert_eq!(hook.post("a", format!("{claim:#}")).1["id"], record["id"], "its layout does not count");
    let differs = hook.post("a", json!({ "claim_id": 8 }));
    assert_eq!(differs.1["id"], record["id"]);
    refused(differs, 409, "another body");
    assert_ne!(hook.post("", &claim).1, hook.post("", &claim).1, "without a key each is new");

    hook.site.ok("verify");
    hook.site.database.sql(&format!("DELETE FROM bq_records WHERE id = {}", record["id"].as_str().unwrap()));
    assert_has(hook.site.run("verify").stdout, &["listener claims took a delivery as record", "which is gone"]);
}

fn signed(section: String) -> String {
    section.replace("token_env = \"HOOK_TOKEN\"", "hmac = { header = 'X-Signature', secret_env = 'HOOK_TOKEN' }")
}

fn signature(body: &str) -> Vec<u8> {
    Hmac::<sha2::Sha256>::new_from_slice(b"open-sesame").unwrap().chain_update(body).finalize().into_bytes().to_vec()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn a_signed_request_cannot_be_replayed(site: Site) {
    let hook = Hook::start(site, signed);
    let body = r#"{"claim_id":1}"#;
    let signature = hex(&signature(body));
    let first = hook.post_to("/claims", &[("X-Signature", &signature)], body);
    assert_eq!(first.0, 202);
    assert_eq!(hook.post_to("/claims", &[("X-Signature", &signature.to_uppercase())], body), first);
    hook.site.taken(1);
    assert_eq!(hook.site.database.column("SELECT needed_at FROM bq_deliveries"), ["NULL"], "it is never forgotten");
}

fn an_id_knows_each_item_again(site: Site) {
    let hook = Hook::start(site, |section| section.replace("path =", "id = 'event'\npath ="));
    let events = |ids: &[i64]| Value::from_iter(ids.iter().map(|id| json!({ "event": id, "claim_id": 1 })));
    let first = hook.post("a", events(&[1, 2])).1;
    let second = hook.post("b", events(&[2, 3])).1;
    assert_eq!(first["ids"][1], second["ids"][0]);
    assert_eq!(hook.post("c", &events(&[3])[0]).1["id"], second["ids"][1]);
    refused(hook.post("", json!([{ "event": 4, "claim_id": 1 }, { "event": 1, "claim_id": 2 }])), 409, "this id");
    refused(hook.post("", events(&[5, 5])), 400, "item 2 has the id of item 1");
    refused(hook.post("", json!({ "claim_id": 1 })), 400, "which is its id");
    hook.site.taken(3);

    let by_header = hook.site.read("batchq.toml").replace("id = 'event'", "id = \"headers['x-delivery']\"");
    hook.site.write("batchq.toml", by_header);
    hook.site.ok("reload");
    wait_until("the new id", || hook.post("", events(&[1])).0 == 400);
    let post =
        || hook.post_to("/claims", &[("Authorization", "Bearer open-sesame"), ("X-Delivery", "d")], events(&[6, 7]));
    assert_eq!(post(), post());
    hook.site.taken(5);
}

fn a_delivery_is_remembered_while_it_is_needed(site: Site) {
    let hook = Hook::start(site, |section| section);
    let site = &hook.site;
    site.write("batchq.toml", format!("retention = '1s'\n{}", site.read("batchq.toml")));
    site.ok("reload");
    let post = |key: &str| hook.post(key, json!({ "claim_id": key })).1["id"].as_str().unwrap().to_owned();
    let [old, recent] = ["old", "recent"].map(post);
    wait_until("the pruning", || site.list("record list").is_empty());
    site.ok("queue stop in");
    let waiting = post("waiting");
    site.database
        .sql(&format!("UPDATE bq_deliveries SET at = 0, needed_at = 0 WHERE first_record IN ({old}, {waiting})"));
    wait_until("one to be forgotten", || site.database.number("SELECT count(*) FROM bq_deliveries") < 3);
    assert_eq!(["recent", "waiting"].map(post), [recent, waiting]);
    assert_ne!(post("old"), old);
}

fn an_array_is_all_or_nothing_and_each_refusal_says_why(site: Site) {
    let hook = Hook::start(site, |section| section);
    let large = |bytes: usize| json!({ "claim_id": 1, "note": "x".repeat(bytes) });
    refused(
        hook.post("", json!([{ "claim_id": 1 }, { "other": 2 }])),
        400,
        "item 2: it has no text or number in `claim_id`",
    );
    refused(hook.post("", json!([{ "claim_id": 1 }, 5])), 400, "item 2 is not an object");
    refused(hook.post("", json!([{ "claim_id": 1 }, large(1 << 20)])), 413, "item 2: it is over a record's limit");
    refused(hook.post("", large(5 << 20)), 413, "4 MiB");
    refused(hook.post("", "{\"claim_id\": "), 400, "not JSON");
    refused(
        hook.post("", format!("{{\"claim_id\":1,\"a\":{}{}}}", "[".repeat(110), "]".repeat(110))),
        400,
        "nested over 100 deep",
    );
    let unread = hook.client.post(format!("http://{}/claims", hook.address)).body("{}").send().unwrap();
    assert_eq!(unread.headers()["connection"], "close", "or its client would send the next request into a closing one");
    refused(hook.post("", "[]"), 400, "at least one");
    refused(hook.post_to("/other", &[], "{}"), 404, "path");
    refused(hook.post_to("/claims", &[], "{}"), 401, "bearer token");
    refused(hook.post_to("/claims", &[("Authorization", "Bearer open-sesamE")], "{}"), 401, "bearer token");
    hook.site.ok("listener stop claims");
    refused(hook.post("", json!({ "claim_id": 1 })), 503, "stopped");
    hook.site.ok("listener reactivate claims");
    let both = json!([{ "claim_id": 1 }, { "claim_id": 2 }]);
    let answer = hook.post("k", &both);
    let ids: Vec<_> = hook.site.taken(2).iter().map(|record| record["id"].clone()).collect();
    assert_eq!((&answer, &answer), (&(202, json!({ "ids": ids })), &hook.post("k", &both)));
    let listener = hook.site.json("listener list");
    assert_eq!((&listener["received"], &listener["refused"]), (&json!(2), &json!(10)), "{listener}");
    assert!(!(hook.node.stderr() + &listener.to_string()).contains("open-sesam"));
}

#[test]
fn an_hmac_is_over_the_raw_body() {
    let hook = Hook::start(Site::sqlite(), signed);
    let body = "{ \"claim_id\" : 1 }";
    let signature = signature(body);
    let hex = hex(&signature);
    for given in [
        format!("sha256={hex}"),
        hex.to_uppercase(),
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, signature),
    ] {
        assert_eq!(hook.post_to("/claims", &[("X-Signature", &given)], body).0, 202);
    }
    for (given, body) in [(hex.as_str(), "{\"claim_id\":1}"), (&hex[..32], body), ("", body)] {
        refused(hook.post_to("/claims", &[("X-Signature", given)], body), 401, "HMAC-SHA256");
    }
}

#[test]
fn slow_and_idle_clients_keep_nobody_out() {
    let hook = Hook::start(Site::sqlite(), |section| section);
    let starts = [
        "",
        "POST /claims HT",
        "POST /claims HTTP/1.1\r\nAuthorization: Bearer open-sesame\r\nContent-Length: 99\r\n\r\n{",
    ];
    let connect = |start: &&str| {
        let mut client = TcpStream::connect(&hook.address).unwrap();
        client.write_all(start.as_bytes()).map(|()| client).unwrap()
    };
    let mut idle: Vec<_> = starts.iter().cycle().take(600).map(connect).collect();
    assert_eq!(hook.post("", json!({ "claim_id": 1 })).0, 202);
    assert_eq!(idle[0].read(&mut [0]).unwrap_or(0), 0, "the idlest has made room");
    assert!(std::fs::read_dir(format!("/proc/{}/fd", hook.node.id())).map_or(0, Iterator::count) < 590);
}

#[test]
fn a_reload_keeps_connections_and_two_listeners_share_an_address() {
    let hook = Hook::start(Site::sqlite(), |section| section);
    let mut client = TcpStream::connect(&hook.address).unwrap();
    let first = hook.site.read("batchq.toml");
    hook.site.write(
        "batchq.toml",
        format!(
            "{first}\n[listeners.other]\nkind = 'http'\nlisten = '{}'\npath = '/other'\nopen = true\nqueue = 'in'",
            hook.address
        ),
    );
    hook.site.ok("reload");
    wait_until("the other", || hook.post_to("/other", &[], "{}").0 == 202);
    hook.site.write("batchq.toml", first);
    hook.site.ok("reload");
    refused(hook.post_to("/other", &[], "{}"), 404, "path");
    let request = "POST /claims HTTP/1.1\r\nAuthorization: Bearer open-sesame\r\nConnection: close\r\nContent-Length: 14\r\n\r\n{\"claim_id\":1}";
    client.write_all(request.as_bytes()).unwrap();
    assert_has(std::io::read_to_string(client).unwrap(), &["202 Accepted"]);
}

#[test]
fn an_address_that_is_taken_needs_attention_until_it_is_free() {
    let (site, port) = (Site::sqlite(), free_port());
    let squatter = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    site.configure(&format!(
        "{QUEUE}[listeners.l]\nkind = 'http'\nlisten = '127.0.0.1:{port}'\nopen = true\nqueue = 'in'"
    ));
    let metrics = free_port();
    let _node = site.spawn(format!("serve --listen 127.0.0.1:{metrics}"));
    let page = || {
        wait_for("the metrics", || http_client().get(format!("http://127.0.0.1:{metrics}/metrics")).send().ok())
            .text()
            .unwrap()
    };
    site.needs_attention(&["listener-failing", "cannot listen on"]);
    assert_has(page(), &[r#"batchq_listener_up{listener="l"} 0"#]);
    drop(squatter);
    site.comes_right();
    assert_eq!(http_client().post(format!("http://127.0.0.1:{port}")).body("{}").send().unwrap().status(), 202);
    assert_has(page(), &[r#"batchq_listener_up{listener="l"} 1"#, r#"batchq_listener_received_total{listener="l"} 1"#]);
}

#[test]
fn with_tls_a_client_needs_its_certificate() {
    let (site, authority) = (Site::sqlite(), Authority::new("Bank"));
    let pem = || Some(authority.issue(365)).map(|(certificate, key)| certificate.pem() + &key.serialize_pem()).unwrap();
    site.write("own.pem", pem());
    site.write("ca.pem", authority.0.pem());
    let hook = Hook::start(site, |section| {
        section.replace("path =", "tls = { cert = 'own.pem', key = 'own.pem', client_ca = 'ca.pem' }\npath =")
    });
    let post = |identity: Option<String>| {
        let builder =
            Client::builder().no_proxy().tls_certs_only([reqwest::Certificate::from_der(authority.0.der()).unwrap()]);
        let builder = identity
            .into_iter()
            .fold(builder, |builder, pem| builder.identity(reqwest::Identity::from_pem(pem.as_bytes()).unwrap()));
        builder
            .build()
            .unwrap()
            .post(format!("https://{}/claims", hook.address))
            .bearer_auth("open-sesame")
            .body(r#"{"claim_id":1}"#)
            .send()
    };
    assert!(post(None).is_err());
    assert_eq!(post(Some(pem())).unwrap().status(), 202);
    hook.site.write("own.pem", "not a certificate");
    hook.site.needs_attention(&["listener-failing", "own.pem"]);
    assert_eq!(post(Some(pem())).unwrap().status(), 202, "the last sound one serves");
}
