//! Waiting for events, clocks that count from the data, and records that are skipped.

use super::*;

on_both_databases!(
    an_await_takes_its_first_event_once_and_keeps_it_under_its_name,
    events_and_until_go_by_their_own_times,
    a_service_level_counts_from_a_time_in_the_data,
    a_skipped_record_is_a_branch_or_needs_attention,
);

fn an_await_takes_its_first_event_once_and_keeps_it_under_its_name(site: Site) {
    let steps = "{ name = 'first', await = { part = 'first', paid = 'end' } }, { name = 'end', resolve = 'paid' }";
    site.configure(&[acts("part", ""), acts("paid", ", if_ended = 'skip'"), with_steps(steps)].concat());
    site.ok(r#"queue add part --key 1 {"amount":5}"#);
    site.drain();
    let case = site.open("c", json!({"id": 1, "amount": 9}));
    for _ in 0..2 {
        site.drains_to(&case, "Pending-Wait first");
        site.ok(r#"queue add part --key 1 {"amount":5}"#);
    }
    site.drain();
    let shown = site.shown(&case);
    assert_eq!(shown["data"], json!({"id": 1, "amount": 9, "first": {"event": "part", "payload": {"amount": 5}}}));
    assert_eq!(shown["waits_for"], "paid or part");
    assert!(site.list("work list").is_empty() && site.attention().is_empty());
    assert_has(site.fails(1, "case run-now C-1"), &["not in a timed wait"]);

    site.ok("case act C-1 paid");
    site.ok("queue add paid --key 1 {}");
    site.ok("queue add part --key 1 {}");
    site.drains_to(&case, "Resolved-Completed paid");
    let skipped = "Skipped - 1";
    assert_eq!(
        site.outcomes(),
        ["Completed - 1", skipped, skipped, skipped, "Error - Retry limit exceeded case-ended 1"]
    );
    assert_eq!(site.events(&case).last().unwrap(), "end: skipped paid, which came too late");

    site.ok("record dismiss 5 --reason late");
    assert_has(site.ok("case goto C-1 first --dry-run"), &["record 1 counts again"]);
    site.ok("case goto C-1 first");
    for _ in 0..2 {
        site.ok(r#"queue add part --key 1 {"amount":5}"#);
    }
    site.drain();
    assert_eq!(site.outcomes()[5..], ["Completed - 1", skipped]);
}

fn events_and_until_go_by_their_own_times(site: Site) {
    let steps = "{ name = 'wait', await = { won = 'yes' }, until = 'by', on_timeout = 'no' },
                 { name = 'yes', resolve = 'won' }, { name = 'no', resolve = 'lapsed' }";
    site.configure(&[acts("won", ", if_ended = 'skip'"), with_steps(steps)].concat());
    site.ok("queue stop won");
    let soon = days_ago(-2);
    site.ok("queue add won --key 3 {}");
    for (id, by) in [(1, &soon), (2, &soon), (3, &days_ago(2)), (4, &soon)] {
        site.open("c", json!({"id": id, "by": by}));
    }
    // No node runs while the first comes in time, and the second late.
    site.ok("queue add won --key 1 {}");
    let later = |command: &str| {
        let output =
            crate::support::Process::spawn(&mut crate::support::with_clock("+4d", site.command(command))).wait();
        assert_eq!(output.code, Some(0), "{output:?}");
    };
    site.ok("case run-now C-4");
    if site.database.backend == crate::support::Backend::Sqlite {
        later("queue add won --key 2 {}");
        later("serve --until-idle");
        assert_eq!(site.shown("C-1")["waits_for"], "an event that was queued in time");
        later("queue reactivate won");
        later("serve --until-idle");
    } else {
        // Its clock is the server's.
        site.ok("case run-now C-2");
        site.ok("queue reactivate won");
        site.drain();
    }
    let outcomes = ["C-1", "C-2", "C-3", "C-4"].map(|case| site.shown(case)["outcome"].clone());
    assert_eq!(outcomes, ["won", "lapsed", "lapsed", "lapsed"]);
    assert_eq!(site.shown("C-2")["data"]["wait"], json!({"event": null, "payload": null}));
}

fn a_service_level_counts_from_a_time_in_the_data(site: Site) {
    let level = "{ from = 'received', deadline = '10d', calendar = 'us', on_deadline = 'late' }";
    let steps = format!(
        "{{ assign = 'x', actions = {{ go = 'end' }}, service_level = {level} }}, {{ name = 'end', resolve = 'done' }}"
    );
    site.configure(&format!(
        "[calendars.us]\nhours = '09:00-17:00'\nholidays = ['2020-12-25', '2099-12-25']\n{}{}",
        effect("late"),
        with_steps(&steps)
    ));
    let case = site.open("c", json!({"id": 1, "received": "2020-12-14"}));
    site.drains_to(&case, "Pending-Assignment step-1");
    assert_eq!(site.shown(&case)["deadline"], "2020-12-28T17:00:00.000Z");
    site.needs_attention(&["past the service level's deadline"]);

    site.ok(r#"case edit C-1 {"received":"2099-12-14"}"#);
    site.drains_to(&case, "Pending-Assignment step-1");
    assert_eq!(site.shown(&case)["deadline"], "2099-12-28T17:00:00.000Z");
    assert!(site.attention().iter().all(|item| item.starts_with("no-node")));
    site.ok(r#"case edit C-1 {"received":"2020-12-15"}"#);
    site.drain();
    site.needs_attention(&["past the service level's deadline"]);
    assert_eq!(site.effects(), ["late"]);
    assert_has(site.fails(1, r#"case edit C-1 {"received":"soon"}"#), &["not a time"]);
}

fn a_skipped_record_is_a_branch_or_needs_attention(site: Site) {
    site.database.sql("CREATE TABLE accounts (id BIGINT, hits BIGINT)");
    let configure = |more: &str| {
        let steps = format!(
            "{{ run = 'post', on_failed = 'none'{more} }}, {{ resolve = 'posted' }}, {{ name = 'none', resolve = 'none' }}"
        );
        let post =
            "[queues.post]\nhandler = { sql = 'UPDATE accounts SET hits = hits + 1 WHERE id = $1', params = ['id'] }\n";
        site.configure(&format!("{post}{}", with_steps(&steps)));
    };
    configure("");
    for id in 1..=3 {
        site.drains_to(&site.open("c", json!({ "id": id })), "Open-Active post");
    }
    site.needs_attention(&["was skipped", "like 2 others"]);
    site.database.sql("INSERT INTO accounts VALUES (1, 0)");
    site.ok("case retry C-1");
    site.ok("case retry C-2 --anyway");
    configure(", on_skipped = 'none'");
    site.ok("case migrate C-3");
    site.open("c", json!({"id": 4}));
    site.drain();
    assert_eq!(
        site.database.column("SELECT outcome FROM batchq_cases ORDER BY id"),
        ["posted", "posted", "none", "none"]
    );
    assert_eq!(site.database.number("SELECT hits FROM accounts"), 1);
}

#[test]
fn a_key_on_the_wrong_kind_of_step_is_refused() {
    let site = Site::sqlite();
    for (step, words) in [
        ("await = {}", "at least one event"),
        ("await = { a = 'end' }, on_timeout = 'end'", "on_timeout needs until"),
        ("await = { a = 'gone' }", "there is no step gone"),
        ("await = { a = 'end' }, until = '1 +'", "1 +"),
        ("wait = '1d', until = 'x'", "are for await"),
        ("wait = '1d', on_skipped = 'end'", "is for run"),
        ("assign = 'x', actions = { a = 'end' }, approve = ['b']", "none of its actions"),
        ("assign = 'x', actions = { a = 'end' }, approve = ['a']", "no record can take it"),
    ] {
        site.configure(
            &[acts("a", ""), with_steps(&format!("{{ {step} }}, {{ name = 'end', resolve = 'x' }}"))].concat(),
        );
        let output = site.run("check");
        assert_ne!(output.code, Some(0), "{step}");
        assert_has(output.stdout + &output.stderr, &[words]);
    }
}
