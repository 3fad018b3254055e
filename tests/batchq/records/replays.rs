//! Sending completed records again.

use std::sync::{Arc, Mutex};

use axum::{Router, http::HeaderMap, routing::post};

use crate::support::{Site, Web, assert_has};

on_both_databases!(
    a_replay_has_new_keys_or_the_same_and_nothing_follows_from_it,
    a_replay_keeps_to_its_period_its_keys_order_and_its_pace,
);

fn a_replay_has_new_keys_or_the_same_and_nothing_follows_from_it(site: Site) {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = requests.clone();
    let receive = async move |headers: HeaderMap, body: String| {
        seen.lock().unwrap().push((headers["idempotency-key"].to_str().unwrap().to_owned(), body));
    };
    let web = Web::serve(Router::new().route("/", post(receive)));
    site.configure(&format!(
        "[queues.post]\nhandler = {{ http = '{}/' }}\non_completed = 'tell'\n[queues.tell]\nhandler = {{ sql = 'SELECT 1' }}
         [cases.c]\nprefix = 'C'\nsteps = [{{ run = 'post' }}, {{ resolve = 'done' }}]",
        web.url
    ));
    site.ok(r#"queue add post --key a {"n":1}"#);
    site.ok(r#"case open c {"n":2}"#);
    let sent = |command: &str| {
        site.ok(command);
        site.drain();
        let mut sent = std::mem::take(&mut *requests.lock().unwrap());
        sent.sort();
        sent
    };
    let first = sent("nodes");
    assert_has(site.fails(1, "record replay --queue post --yes"), &["--since"]);
    assert_eq!(site.json("record replay --queue post --since 1h --dry-run")["count"], 2);
    assert_eq!(sent("record replay --queue post --since 1h --same-key --yes"), first);

    let anew = [
        sent("record replay --queue post --since 1h --limit 1 --yes"),
        sent("record replay --queue post --since 1h --yes"),
    ];
    assert!(anew.iter().all(|sent| sent.len() == 1 && first.iter().all(|(key, _)| *key != sent[0].0)), "{anew:?}");
    assert_has(site.fails(1, "record replay 1"), &["replayed before"]);
    assert_eq!(sent("record replay 1 --anyway").len(), 1);
    assert_eq!(site.list("record list --queue tell").len(), 2);
    assert_has(&site.shown("C-1")["history"], &["record 2 was replayed as record"]);
    assert!(
        site.list("requeues").iter().all(|receipt| receipt["pending"] == 0 && receipt["completed"] == receipt["total"])
    );
    site.ok("verify");
}

fn a_replay_keeps_to_its_period_its_keys_order_and_its_pace(site: Site) {
    site.database.sql("CREATE TABLE done (name TEXT)");
    site.configure(
        "[queues.post]\nhandler = { sql = 'INSERT INTO done VALUES ($1)', params = ['name'] }\n[access]\napprove = { over = 1 }",
    );
    let add = |records: &[(&str, &str)]| {
        records
            .iter()
            .for_each(|(key, name)| drop(site.ok(format!(r#"queue add post --key {key} {{"name":"{name}"}}"#))));
        site.drain();
        (chrono::Utc::now() + chrono::TimeDelta::milliseconds(1)).to_rfc3339()
    };
    let since = add(&[("a", "before")]);
    let until = add(&[("a", "a1"), ("a", "a2"), ("b", "b1")]);
    add(&[("b", "after")]);
    site.database.sql("DELETE FROM done");
    let replay = format!("record replay --queue post --since {since} --until {until}");
    assert_has(site.ok(format!("{replay} --dry-run")), &["Replay 2 records", "1 whose key has had a later record"]);

    let approve = |id: &str| {
        site.database.sql("UPDATE bq_approvals SET proposed_by = 'nobody'");
        site.json(["approval", "approve", id])
    };
    for options in ["--rate 5 --at 1h", "--out-of-order --rate 50", ""] {
        assert_has(site.ok(format!("{replay} --yes {options}").trim()), &["Nothing has changed yet"]);
    }
    assert_eq!(approve("1")["changed"], 2);
    site.drain();
    assert_has(site.ok("requeue cancel 1"), &["2 records"]);
    assert_eq!(site.list("record list --status cancelled").len(), 2);
    assert_eq!([&approve("2")["changed"], &approve("3")["changed"]], [3, 0]);
    site.drain();
    assert_eq!(site.database.column("SELECT name FROM done WHERE name LIKE 'a%'"), ["a1", "a2"]);
    assert_eq!(site.database.number("SELECT count(*) FROM done"), 3);
    site.ok("verify");
}
