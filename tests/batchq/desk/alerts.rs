//! The life of an attention item.

use serde_json::{Value, json};

use super::*;
use crate::support::{Site, Visa, assert_has, wait_until};

fn a_standing_item_is_sent_again_when_it_is_worse_and_when_it_clears(site: Site) {
    site.configure(&format!("environment = 'PROD'\n{BROKEN}{PAGER}events = ['raised', 'worse', 'cleared']"));
    site.database.sql(PAGES);
    fail(&site, 1);
    let raised = alert(&site, "failed-records");
    let id = text(&raised["id"]);
    site.ok(["alert", "ack", &id, "--note", "looking into it"]);
    site.drain();
    let taken = alert(&site, "failed-records");
    assert_eq!(
        [&taken["owner"], &taken["note"], &taken["since"]],
        [&json!(me()), &json!("looking into it"), &raised["since"]]
    );
    let status = site.run("status");
    assert!(status.code == Some(2) && status.stdout.contains("acknowledged by"), "{status:?}");

    site.ok("queue stop work");
    add(&site, 899);
    site.ok("queue reactivate work");
    site.drain();
    let worse = alert(&site, "failed-records");
    assert_eq!([&worse["id"], &worse["owner"], &worse["since"]], [&raised["id"], &Value::Null, &raised["since"]]);
    site.ok("record dismiss --failed --yes --reason test");
    site.drain();
    let sent = notices(&site, "failed-records");
    let mut events = lines(&sent, "event");
    assert!(events.len() <= 6 && sent.iter().all(|notice| notice["id"] == id), "{sent:?}");
    events.dedup();
    assert_eq!(events, ["raised", "worse", "cleared"]);
    assert_eq!(sent[0]["title"], "[batchq PROD] CRITICAL: 1 failed record with cause sql-error");
    assert_has(site.fails(1, format!("alert ack {id}")), &["has cleared"]);
}

fn a_snooze_ends_and_reminders_come_until_somebody_takes_the_item_on(site: Site) {
    site.configure(&format!("{BROKEN}{PAGER}remind_every = '1s'"));
    site.database.sql(PAGES);
    site.ok("queue stop work");
    let count =
        |event: &str| lines(&notices(&site, "queue-stopped"), "event").iter().filter(|sent| *sent == event).count();
    let node = site.serve();
    wait_until("a reminder", || count("reminder") > 0);
    node.stop();
    let id = text(&alert(&site, "queue-stopped")["id"]);
    assert_has(site.fails(1, format!("alert snooze {id} --for 40d")), &["31 days"]);
    site.ok(format!("alert snooze {id} --for 4h"));
    site.drain();
    let before = count("reminder");
    site.drain();
    assert!(alert(&site, "queue-stopped")["snoozed_until"].is_string());
    assert_eq!((count("raised"), count("reminder")), (1, before));
    site.ok(format!("alert snooze {id} --for 3s"));
    let _node = site.serve();
    wait_until("it to come back", || count("raised") == 2);
    assert_eq!(lines(&[alert(&site, "queue-stopped")], "owner snoozed_until"), ["null null"]);
}

fn each_dispute_that_comes_within_a_day_is_news_and_every_deadline_can_be_cleared(site: Site) {
    site.configure(&format!("{PAGER}[service_levels.AwaitRuling]\ndeadline = '1s'"));
    site.database.sql(PAGES);
    let ours = |number| format!("{number},ReviewDisputeResponse,{},1,840,A", in_days(0));
    import(&site, &[ours(11), ours(12), ours(13), format!("20,AwaitDisputeResponse,{},1,840,A", in_days(-5))]);
    site.drain();
    import(&site, &[ours(14)]);
    site.drain();
    assert_eq!(lines(&notices(&site, "dispute-deadline"), "event subject"), ["raised 13,12,11", "worse 14,13,12,11"]);

    site.ok("work act FilePreArb 11 12 13 14");
    assert_has(alert(&site, "dispute-deadline"), &["warning", "is the other side's"]);
    import(&site, &["21,AwaitRuling,,1,840,A".into()]);
    site.needs_attention(&["service-level"]);
    for number in [20, 21] {
        site.ok(format!("dispute act {number} RecordLapse"));
    }
    assert_eq!(site.attention(), [""; 0]);
    site.ok("dispute undo 21");
    site.needs_attention(&["service-level"]);
    site.ok("verify");
}

fn a_failed_read_is_tried_again_by_itself_unless_the_password_was_refused(site: Site) {
    let visa = Visa::start(&site, "--items 3 --roles issuer --queues AWAITING_ACTION_BQ_DISPUTE");
    site.configure(&format!(
        "{}queues = ['AWAITING_ACTION_BQ_DISPUTE']\nreread_after = '200ms'",
        visa.connection("issuer")
    ));
    site.ok("dispute import disputes.csv");
    visa.arm(json!({ "kind": "unavailable", "operation": "read", "times": 3 }));
    let node = site.serve();
    site.wait_for_records(3, "Completed");
    site.comes_right();
    assert_eq!(
        lines(&site.list("case list --reverse"), "created_by status"),
        ["schedule Resolved-Failed", "retry Resolved-Completed"]
    );
    node.stop();

    site.write(
        "batchq.toml",
        site.read("batchq.toml").replace("200ms", "1ms").replace("\"VISA_PASSWORD\"", "\"HOME\""),
    );
    site.ok("schedule run issuer/AWAITING_ACTION_BQ_DISPUTE");
    (0..2).for_each(|_| site.drain());
    assert_eq!(lines(&site.list("case list --limit 2"), "status"), ["Resolved-Failed", "Resolved-Completed"]);
}

fn nodes_that_are_killed_send_an_item_once(site: Site) {
    site.configure(&format!("node_timeout = '2s'\n{BROKEN}{PAGER}"));
    site.database.sql(PAGES);
    site.ok("queue stop work");
    for _ in 0..3 {
        for node in [site.serve(), site.serve()] {
            node.kill();
        }
    }
    site.drain();
    assert_eq!(notices(&site, "queue-stopped").len(), 1);
}

fn an_item_keeps_its_owner_and_its_snooze_through_a_gap(site: Site) {
    let settings = format!("{BROKEN}{PAGER}events = ['raised', 'worse', 'cleared']");
    site.configure(&settings);
    site.database.sql(PAGES);
    fail(&site, 4);
    site.ok("queue stop work");
    site.drain();
    let standing = |rule| lines(&[alert(&site, rule)], "since owner snoozed_until");
    let rules = ["failed-records", "queue-stopped"];
    for rule in rules {
        site.ok(format!("alert snooze {} --for 4h", text(&alert(&site, rule)["id"])));
    }
    let before = rules.map(standing);

    // The failed records are away for as long as their retry takes, and come back a few at a time.
    site.configure(&format!("{settings}\nclear_after = '1ms'"));
    site.ok("record retry --failed --limit 3 --yes");
    site.drain();
    site.ok("record retry --failed --yes");
    (0..2).for_each(|_| site.drain());
    site.configure(&settings);
    site.ok("queue reactivate work");
    site.drain();
    site.ok("queue stop work");
    site.drain();
    assert_eq!(rules.map(standing), before);
    assert_eq!(rules.map(|rule| lines(&notices(&site, rule), "event").contains(&"cleared".into())), [false; 2]);

    site.configure(&format!("{settings}\nclear_after = '1ms'"));
    site.ok("queue reactivate work");
    wait_until("the all-clear", || {
        site.drain();
        lines(&notices(&site, "queue-stopped"), "event") == ["raised", "cleared"]
    });
}

#[test]
fn an_outage_is_told_of_once_and_costs_no_item_its_owner() {
    let site = Site::postgres();
    site.configure(&format!("node_timeout = '2s'\n{BROKEN}{PAGER}events = ['raised', 'worse', 'cleared']"));
    site.database.sql(PAGES);
    site.ok("queue stop work");
    let nodes = [site.serve(), site.serve()];
    wait_until("the notice", || notices(&site, "queue-stopped").len() == 1);
    site.ok(format!("alert ack {}", text(&alert(&site, "queue-stopped")["id"])));

    let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    site.database.set_default("default_transaction_read_only = on");
    site.database.sql(cut);
    wait_until("the beats to fail", || {
        nodes.iter().all(|node| node.stderr().matches("a heartbeat failed").count() > 9)
    });
    site.database.set_default("default_transaction_read_only = off");
    site.database.sql(cut);

    site.needs_attention(&["database-outage", "is back"]);
    wait_until("the item to go", || site.attention().len() == 1);
    site.drain();
    assert_eq!(site.database.number("SELECT count(*) FROM pages"), 2);
    assert_eq!(lines(&notices(&site, "database-outage"), "event"), ["raised"]);
    assert_eq!(alert(&site, "queue-stopped")["owner"], me());
    assert_eq!(site.list("audit").iter().filter(|entry| entry["action"] == "database outage").count(), 1);
}

on_both_databases!(
    an_item_keeps_its_owner_and_its_snooze_through_a_gap,
    a_standing_item_is_sent_again_when_it_is_worse_and_when_it_clears,
    a_snooze_ends_and_reminders_come_until_somebody_takes_the_item_on,
    each_dispute_that_comes_within_a_day_is_news_and_every_deadline_can_be_cleared,
    a_failed_read_is_tried_again_by_itself_unless_the_password_was_refused,
    nodes_that_are_killed_send_an_item_once
);
