//! The key file, working without it, and rotating it.

use std::{collections::BTreeMap, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use super::*;
use crate::{
    console::pty::Console,
    support::{assert_has, wait_until},
};

on_both_databases!(
    a_node_needs_the_databases_own_key_and_a_watcher_needs_none,
    a_rotation_keeps_each_keys_order_while_work_goes_on,
    a_node_finishes_a_rotation_that_was_cut,
    verify_finds_a_number_that_is_plain_or_altered,
);

const OTHER_KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=\n";

fn key_lines(site: &Site) -> Vec<String> {
    site.read("batchq.key").lines().filter(|line| !line.starts_with('#')).map(Into::into).collect()
}

fn a_node_needs_the_databases_own_key_and_a_watcher_needs_none(site: Site) {
    let (sink, number) = (Sink::start(Router::new()), card(1));
    site.configure(&sink.queue("sink"));
    assert_has(site.ok("check"), &["batchq.key", "safe, and apart"]);
    assert!(!site.path("batchq.key").exists());
    site.ok(["queue", "add", "sink", "--key", &number, &format!(r#"{{"card": {number}, "text": "<sealed >"}}"#)]);
    site.ok(["queue", "add", "sink", &number]);
    site.ok("queue add sink {}");
    site.ok("record hold 1 --reason x");
    let (key, shown) = (site.read("batchq.key"), [site.json("record show 1"), site.json("record show 2")]);
    assert_eq!(site.path("batchq.key").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_absent("the database", &stored(&site), &[number.clone(), key_lines(&site)[0][..40].into()]);

    for other in [None, Some(OTHER_KEY), Some("not a key")] {
        fs::remove_file(site.path("batchq.key")).ok();
        other.map(|text| site.write("batchq.key", text));
        for command in ["serve --until-idle", "check", "key rotate", "record retry 1", "record edit 1 {}"] {
            assert_has(site.fails(1, command), &["batchq.key"]);
        }
        assert_has(site.fails(1, ["queue", "add", "sink", &number]), &["a card number needs the key", "batchq.key"]);
        assert_has(site.fails(1, ["find", &number]), &["batchq.key"]);
        assert_eq!([site.json("record show 1"), site.json("record show 2")], shown);
        assert_eq!(site.path("batchq.key").exists(), other.is_some());
        assert!(site.list("requeues").is_empty(), "what was refused has been stored");
    }
    site.ok("verify");
    site.ok("queue stop sink");
    site.ok("record hold 3 --reason x");
    site.ok("queue reactivate sink");
    Console::open(&site, "--attach", 120, 40)
        .press(":1\r")
        .shows("The story of 1")
        .shows(&format!("****{}", &number[12..]));

    site.write("safe/key", key);
    site.configure(&format!("key_file = 'safe/key'\n{}", sink.queue("sink")));
    site.ok("record retry 1");
    site.drain();
    assert!(
        sink.bodies().concat().contains(&format!(r#"{{"card":{number},"text":"<sealed >"}}"#)),
        "{:?}",
        sink.bodies()
    );
}

fn add(site: &Site, numbers: std::ops::Range<usize>) {
    let line = |number| format!("{}\n", json!({ "card": card(number % 200), "number": number }));
    assert_eq!(site.add_lines("sink --key-field card", String::from_iter(numbers.map(line))).wait().code, Some(0));
}

#[track_caller]
fn assert_once_and_in_order(sink: &Sink, count: usize) {
    let mut by_card = BTreeMap::<String, Vec<usize>>::new();
    for body in sink.bodies() {
        let body: Value = serde_json::from_str(&body).unwrap();
        let payload = body.get("payload").unwrap_or(&body);
        by_card
            .entry(payload["card"].as_str().unwrap().into())
            .or_default()
            .push(payload["number"].as_u64().unwrap() as usize);
    }
    assert_eq!(by_card, (0..200).map(|first| (card(first), (first..count).step_by(200).collect())).collect());
}

fn a_rotation_keeps_each_keys_order_while_work_goes_on(site: Site) {
    let sink = Sink::start(Router::new());
    site.configure(&format!("{}threads = 4\nrate = 150", sink.queue("sink")));
    add(&site, 0..300);
    let old = key_lines(&site);
    assert_has(site.ok("key rotate --dry-run"), &["Nothing was changed"]);
    assert_eq!(key_lines(&site), old);

    let node = site.serve();
    let rotation = site.spawn("key rotate --reason CHG-1");
    add(&site, 300..500);
    let rotated = rotation.wait();
    assert_has(rotated.stdout + &rotated.stderr, &["now sealed with the key", "apart"]);
    add(&site, 500..600);
    site.wait_for_records(600, "completed");
    node.stop();
    assert_once_and_in_order(&sink, 600);
    assert_eq!(site.json("audit --search rotate")["reason"], "CHG-1");

    let (old_id, keys) = (old[0].rsplit(' ').next().unwrap(), key_lines(&site));
    assert!(keys.len() == 2 && !rows(&site).contains(&format!("<sealed {old_id}")));
    site.write("batchq.key", &keys[0]);
    assert_has(site.fails(1, "serve --until-idle"), &["batchq.key"]);
    site.write("batchq.key", &keys[1]);
    assert_eq!(site.list(["record", "list", "--key", &card(7)]).len(), 3);
    site.ok("verify");

    // A key that the database has left is never taken again.
    site.write("batchq.key", format!("{}\n{}", keys[1], keys[0]));
    Console::open(&site, "--attach", 120, 40).confirm("O", "Rotate the key").shows("now sealed");
    assert_eq!(key_lines(&site).len(), 3);
}

/// There are enough keys for several pauses, and the second one fails.
fn a_node_finishes_a_rotation_that_was_cut(site: Site) {
    let sink = Sink::start(Router::new());
    site.configure(&sink.queue("sink"));
    site.ok("queue stop sink");
    add(&site, 0..6000);
    let (refuse, allow) = match site.database.backend {
        Backend::Sqlite => (
            "CREATE TRIGGER cut BEFORE UPDATE ON bq_keys WHEN NEW.boundary = 100 BEGIN SELECT RAISE(ABORT, 'cut'); END",
            "DROP TRIGGER cut",
        ),
        Backend::Postgres => (
            "ALTER TABLE bq_keys ADD CONSTRAINT cut CHECK (number = 1 OR boundary < 100)",
            "ALTER TABLE bq_keys DROP CONSTRAINT cut",
        ),
    };
    site.database.sql(refuse);
    assert_has(site.fails(1, "key rotate"), &["a node will finish it"]);
    assert_eq!(site.database.number("SELECT boundary FROM bq_keys WHERE number = 2"), 50);
    assert_has(site.ok("check"), &["is being resealed"]);

    // Half of the keys have gone over. Each new record must still find its own line.
    add(&site, 6000..6200);
    assert_eq!(site.database.number("SELECT count(DISTINCT key) FROM bq_tickets"), 200);
    site.database.sql(allow);
    site.drain();
    assert_eq!(site.database.number("SELECT count(*) FROM bq_resealing"), 0);
    assert_eq!(site.database.number("SELECT count(*) FROM bq_tickets WHERE state = 'ready'"), 200);
    site.write("batchq.key", &key_lines(&site)[1]);
    site.ok("verify");
}

#[test]
fn a_rotation_waits_until_every_node_has_the_new_key() {
    let site = Site::postgres();
    site.configure("node_timeout = '6s'");
    site.drain();
    let other = Site::on(site.database.clone());
    assert_has(other.fails(1, "serve --until-idle"), &["batchq.key", "copy this database's key file"]);
    other.write("batchq.key", site.read("batchq.key"));
    let _node = other.serve();
    assert_has(site.fails(1, "key rotate"), &["nothing was resealed", "Copy the file there"]);
    other.write("batchq.key", site.read("batchq.key"));
    site.ok("key rotate");
    assert_eq!(key_lines(&site).len(), 2);
}

#[test]
fn a_node_whose_key_file_goes_missing_works_on_and_says_so() {
    let (site, sink) = (Site::sqlite(), Sink::start(Router::new()));
    site.configure(&format!("node_timeout = '2s'\n{}", sink.queue("sink")));
    site.ok("queue stop sink");
    site.ok(["queue", "add", "sink", &card(1)]);
    let _node = site.serve();
    fs::rename(site.path("batchq.key"), site.path("elsewhere")).unwrap();
    site.ok("queue reactivate sink");
    wait_until("the record", || sink.bodies().concat().contains(&card(1)));
    site.needs_attention(&["the key file", "batchq.key"]);
}

#[test]
fn a_backup_and_a_move_to_postgres_need_the_same_key_and_say_so() {
    let (site, sink, target) = (Site::sqlite(), Sink::start(Router::new()), Site::postgres());
    site.configure(&sink.queue("sink"));
    site.ok(["queue", "add", "sink", "--key", &card(1), &card(2)]);
    assert_has(site.ok("backup copy.db"), &["batchq.key", "safe, and apart"]);
    assert_has(site.ok(["migrate", "--to", &target.database.url]), &["batchq.key", "safe, and apart"]);
    assert_absent("the copy", &stored(&target), &[card(1), card(2)]);
    site.ok(["serve", "--until-idle", "--database", &target.database.url]);
    assert!(sink.bodies().concat().contains(&card(2)));
}

fn verify_finds_a_number_that_is_plain_or_altered(site: Site) {
    site.configure("[queues.work]\nhandler = { sql = 'SELECT 1' }");
    site.ok(["queue", "add", "work", &card(1)]);
    site.ok("queue add work {}");
    site.database.sql(&format!("UPDATE bq_records SET payload = '{}' WHERE id = 2", card(2)));
    assert_has(site.run("verify").stdout, &["in 1 row, bq_records.payload has a card number that is not sealed"]);
    site.ok("key rotate");
    site.ok("verify");
    site.database.sql("UPDATE bq_records SET payload = replace(payload, '>', 'A>') WHERE id = 1");
    assert_has(site.run("verify").stdout, &["has been altered"]);
}
