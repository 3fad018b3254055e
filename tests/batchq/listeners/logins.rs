//! A refused login is not tried again and again.

use std::fs;

use super::{
    email::with_mailbox,
    jms::{configure, listener},
};
use crate::support::{
    Site,
    amqp_peer::{AmqpPeer, Script},
    wait_until,
};

#[test]
fn a_mailbox_is_tried_again_only_when_an_operator_asks() {
    let (site, server) = with_mailbox("");
    let log = || fs::read_to_string(server.path("../log")).unwrap_or_default();
    let tried = |times: usize, wait: &str| {
        wait_until("the login", || log().matches("auth failed").count() >= times);
        site.needs_attention(&["listener-failing", "the password is refused", wait, "batchq reload"]);
        // A turn that meets a refusal gives up its seat, so these show that it has had several more.
        site.database.sql("DELETE FROM turns");
        wait_until("another turn", || site.database.number("SELECT count(*) FROM turns") > 0);
        assert_eq!(log().matches("auth failed").count(), times);
    };
    site.write("password", "wrong-horse");
    site.ok("queue list");
    site.database.sql("CREATE TABLE turns (seat TEXT)");
    site.database.sql("CREATE TRIGGER turn AFTER DELETE ON bq_listener_leases BEGIN INSERT INTO turns VALUES (1); END");
    let _node = site.serve();
    tried(1, "after 5m");
    site.ok("reload");
    tried(2, "after 5m");

    fs::write(server.path("../users"), "disputes:{PLAIN}wrong-horse\n").unwrap();
    server.restart();
    server.deliver("Subject: one\n\n");
    site.ok("listener stop mail");
    site.ok("listener reactivate mail");
    site.taken(1);
    site.comes_right();
}

#[test]
fn a_listener_and_many_threads_try_a_brokers_account_once() {
    let site = Site::postgres();
    let peer = AmqpPeer::start(Script { refuses_logins: true, ..Script::default() });
    let queue = |name| {
        format!(
            "[queues.{name}]\nthreads = 4\nretry_delay = '1ms'\nhandler = {{ jms = {{ broker = 'esb', queue = 'b' }} }}\n"
        )
    };
    configure(&site, peer.port, &(queue("one") + &queue("two") + &listener("queue = 'a'")));
    for name in ["one", "two"] {
        site.add_lines(name, "{}\n".repeat(20)).wait();
    }
    let _node = site.serve();
    site.needs_attention(&["listener-failing", "the password is refused"]);
    site.needs_attention(&["node-trouble", "queue", "the password is refused"]);
    assert_eq!(peer.heard().logins, 1);
    let attempts = site.list("record list").into_iter().map(|record| record["attempts"].as_i64().unwrap());
    assert!(attempts.sum::<i64>() <= 1, "only a record for which the broker was asked is charged");
    site.write("password", "another");
    wait_until("the new password to be tried", || peer.heard().logins == 2);
}
