//! Every attempt at a request has one key and one body, and what was accepted is not sent again.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use super::{service::Service, *};
use crate::{
    operations::upgrade::{fixtures, load},
    support::wait_until,
};

fn configure(site: &Site, url: &str, handler: &str, queue: &str) {
    site.configure(&format!(
        "node_timeout = '2s'\n[queues.q]\nretry_delay = '0s'\n{queue}\n[queues.q.handler]\nhttp = '{url}'\n{handler}"
    ));
}

/// Each call's key and body.
fn sent(service: &Service) -> Vec<(String, String)> {
    service.calls().into_iter().map(|call| (call.header("idempotency-key").into(), call.body)).collect()
}

fn retry(site: &Site) {
    site.ok("record retry --failed --yes");
    site.drain();
}

/// A server that has this talk on each connection, and the number of connections so far.
fn raw_server(talk: fn(TcpStream)) -> (u16, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let count = Arc::new(AtomicUsize::new(0));
    let counted = count.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            counted.fetch_add(1, SeqCst);
            talk(stream.unwrap());
        }
    });
    (port, count)
}

fn a_retry_repeats_the_request_and_an_edit_makes_a_new_one(site: Site) {
    let service = Service::start(0, |_| (503, String::new()));
    for site in [&Site::sqlite(), &site] {
        configure(site, &service.url, "", "max_attempts = 2");
        site.handled("q", &[r#"{"amount":10}"#]);
    }
    retry(&site);
    let id = site.json("record list")["id"].clone();
    site.ok(["record", "edit", id.as_str().unwrap(), r#"{"amount":20}"#, "--yes"]);
    retry(&site);
    let mut sent = sent(&service);
    assert_eq!(sent.len(), 8);
    sent.dedup();
    let keys = BTreeSet::from_iter(sent.iter().map(|(key, _)| key));
    assert_eq!((sent.len(), keys.len()), (3, 3), "two installations, and an edit: {sent:?}");
    assert_has(&sent[2].1, &[r#""amount":20"#]);
}

fn neither_the_clock_nor_a_reload_changes_a_body_that_may_have_been_acted_on(site: Site) {
    let service = Service::start(0, |_| (503, String::new()));
    for first in ["json = '{ at: d().timestamp(), n: record.attempt }'", "json = '{ sum: amount }'", ""] {
        let before = service.calls().len();
        configure(&site, &service.url, first, "max_attempts = 1");
        let id = site.handled("q", &[r#"{"amount":10}"#])[0]["id"].clone();
        retry(&site);
        configure(&site, &format!("{}/moved", service.url), "json = '{ other: 1 }'", "max_attempts = 1");
        retry(&site);
        assert_eq!(sent(&service)[before..], vec![sent(&service)[before].clone(); 3]);
        assert_eq!(service.lines().last().unwrap(), "POST /moved");
        assert_has(&site.record(&id)["error"], &["the first body was sent again"]);
        site.ok("record dismiss --failed --yes --reason done");
    }
}

fn a_body_that_reads_the_clock_outlives_a_crash(site: Site) {
    let bodies = Arc::new(std::sync::Mutex::new(Vec::new()));
    let kept = bodies.clone();
    let web = crate::support::Web::serve(axum::Router::new().fallback(async move |body: String| {
        kept.lock().unwrap().push(body);
        if kept.lock().unwrap().len() == 1 {
            std::future::pending::<()>().await;
        }
    }));
    configure(&site, &web.url, "json = '{ at: d().timestamp() }'", "");
    site.ok("queue add q {}");
    let node = site.serve();
    wait_until("the call", || bodies.lock().unwrap().len() == 1);
    node.kill();
    let _node = site.serve();
    site.wait_for_records(1, "completed");
    let bodies = bodies.lock().unwrap();
    assert_eq!(bodies[0], bodies[1]);
}

fn a_mended_handler_makes_a_new_request_in_place_of_a_refused_one(site: Site) {
    let service = Service::start(0, |call| (if call.body.contains("amuont") { 400 } else { 200 }, String::new()));
    configure(&site, &service.url, "json = '{ amuont: amount }'", "");
    site.handled("q", &[r#"{"amount":10}"#]);
    retry(&site);
    configure(&site, &service.url, "json = '{ amount: amount }'", "");
    retry(&site);
    site.wait_for_records(1, "completed");
    let sent = sent(&service);
    assert!(sent[0] == sent[1] && sent[1].0 != sent[2].0, "{sent:?}");

    assert_eq!(site.database.number("SELECT count(*) FROM bq_requests"), 1);
    site.configure("retention = '1s'");
    let _node = site.serve();
    wait_until("the request to go with its record", || site.database.number("SELECT count(*) FROM bq_requests") == 0);
}

fn a_2xx_is_sent_once_and_conditions_alone_judge_it(site: Site) {
    let service = Service::start(0, |_| (200, r#"{"status":"failed","code":7}"#.into()));
    for (condition, end) in [("", "handler-failed"), ("fail_if = 'result.code == 8'", "Completed")] {
        configure(&site, &service.url, condition, "");
        assert_eq!(ends(&site.handled("q", &["{}"])), [end]);
    }
    assert_eq!(service.calls().len(), 2);

    let (port, calls) = raw_server(|mut stream| {
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{\"paid\":").unwrap();
    });
    configure(&site, &format!("http://127.0.0.1:{port}"), "method = 'DELETE'", "");
    assert_eq!(ends(&site.handled("q", &["{}"])), ["answer-unreadable"]);
    assert_eq!(calls.load(SeqCst), 1);
}

fn a_429_is_not_charged(site: Site) {
    let bodies = Arc::new(std::sync::Mutex::new(Vec::new()));
    let kept = bodies.clone();
    let web = crate::support::Web::serve(axum::Router::new().fallback(async move |body: String| {
        let mut bodies = kept.lock().unwrap();
        bodies.push(body);
        let status = if bodies.len() == 1 { 429 } else { 200 };
        (axum::http::StatusCode::from_u16(status).unwrap(), [("retry-after", "1")])
    }));
    configure(&site, &web.url, "retry_if = 'response.status >= 400'", "max_attempts = 1");
    site.ok("queue add q {}");
    let _node = site.serve();
    site.wait_for_records(1, "completed");
    assert_eq!(site.json("record list")["attempts"], 1);
    assert_eq!(bodies.lock().unwrap().len(), 2);
}

fn a_record_attempted_before_the_upgrade_keeps_its_key_and_body(site: Site) {
    let service = Service::start(0, |_| (200, String::new()));
    load(&site, &fixtures().join("v5"));
    let ids = site.database.column("SELECT id FROM bq_tickets WHERE queue = 'work' ORDER BY id");
    site.database.sql(&format!(
        "UPDATE bq_tickets SET attempts = 3 WHERE id = {0};
         INSERT INTO bq_attempts (record_id, attempt, at, node, cause, error) VALUES
         ({0}, 1, 0, 'n', 'http-unreachable', 'error sending request: client error (Connect): tcp connect error'),
         ({0}, 2, 0, 'n', 'http-timeout', ''), ({0}, 3, 0, 'n', 'http-422', '')",
        ids[0]
    ));
    site.configure(&format!("retention = '100y'\n[queues.work]\nhandler = {{ http = '{}' }}", service.url));
    site.drain();
    site.ok("queue reactivate work");
    site.drain();
    let sent = sent(&service);
    let body = format!("{{\"id\":\"{}\",\"key\":\"a\",\"attempt\":2,\"payload\":1}}\n", ids[0]);
    assert_eq!(sent[0], (ids[0].clone(), body));
    assert!(sent[1].0.starts_with(&format!("{}-", ids[1])) && !sent[1].1.contains("attempt"), "{sent:?}");
}

fn a_refused_login_at_the_mail_server_is_not_final(site: Site) {
    let (port, logins) = raw_server(|mut stream| {
        stream.write_all(b"220 here\r\n").unwrap();
        for line in BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok) {
            let reply = if line.starts_with("EHLO") { "250-here\r\n250 AUTH PLAIN\r\n" } else { "535 5.7.8 no\r\n" };
            stream.write_all(reply.as_bytes()).ok();
        }
    });
    site.configure(&format!(
        "[smtp]\nhost = '127.0.0.1'\nport = {port}\ntls = 'none'\nfrom = 'batchq@example.com'
         user = 'batchq'\npassword_env = 'VISA_PASSWORD'\n[queues.q]\nmax_attempts = 2\nretry_delay = '0s'
         handler = {{ mail = {{ to = 'ops@example.com', subject = 's', text = 't' }} }}"
    ));
    let record = site.handled("q", &["{}"]).remove(0);
    assert_has(&record["error"], &["535"]);
    // It keeps its last attempt for the next login, which must wait.
    assert_eq!((logins.load(SeqCst), &record["attempts"], site.list("record list --failed").len()), (1, &1.into(), 0));
}

on_both_databases!(
    a_retry_repeats_the_request_and_an_edit_makes_a_new_one,
    neither_the_clock_nor_a_reload_changes_a_body_that_may_have_been_acted_on,
    a_body_that_reads_the_clock_outlives_a_crash,
    a_mended_handler_makes_a_new_request_in_place_of_a_refused_one,
    a_2xx_is_sent_once_and_conditions_alone_judge_it,
    a_429_is_not_charged,
    a_record_attempted_before_the_upgrade_keeps_its_key_and_body,
    a_refused_login_at_the_mail_server_is_not_final,
);
