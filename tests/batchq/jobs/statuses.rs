//! Creating a case, and what each of its statuses allows.

use super::*;

const STATUSES: [(&str, &str, Option<&str>); 7] = [
    ("Open-Initialise", "--draft", None),
    ("Pending-Activation", "", None),
    ("Open-Active", "--activate", None),
    ("Open-Stopped", "--activate", Some("stop")),
    ("Pending-Completion", "--activate --auto-complete when-done", None),
    ("Resolved-Completed", "--activate --auto-complete when-done --keep-days 0", None),
    ("Resolved-Cancelled", "", Some("cancel")),
];

/// The action, the statuses that allow it, and the status that it leads to if that is another.
const ACTIONS: [(&str, &[&str], Option<&str>); 6] = [
    ("activate", &["Open-Initialise", "Pending-Activation"], Some("Open-Active")),
    ("stop", &["Open-Active"], Some("Open-Stopped")),
    ("change --records 7", &["Open-Initialise", "Open-Stopped"], None),
    ("reactivate", &["Open-Stopped"], Some("Open-Active")),
    (
        "cancel",
        &["Open-Initialise", "Pending-Activation", "Open-Active", "Open-Stopped", "Pending-Completion"],
        Some("Resolved-Cancelled"),
    ),
    ("finalise --delete completed", &["Open-Stopped", "Pending-Completion"], Some("Resolved-Completed")),
];

fn every_action_from_every_status(site: Site) {
    accounts(&site.database, 2);
    site.configure(&fix());
    let mut trials = Vec::new();
    for (status, options, then) in STATUSES {
        let create = || {
            let case = site.create_job(&format!("fix {options}"));
            then.map(|action| site.ok(format!("--yes case {action} {case}")));
            case
        };
        let untouched = create();
        for action in ACTIONS {
            trials.push((status, action, if action.1.contains(&status) { create() } else { untouched.clone() }));
        }
    }
    site.drain();
    let mut expected = std::collections::BTreeMap::new();
    for (status, (action, needs, next), case) in trials {
        let command = format!("--yes case {action} {case}");
        if needs.contains(&status) {
            site.ok(command);
            expected.insert(case, next.unwrap_or(status));
        } else {
            assert_says(&site.fails(1, command), &format!("needs {}", needs.join(" or ")));
            expected.insert(case, status);
        }
    }
    for case in site.list("case list --kind job") {
        assert_eq!(case["status"], expected.remove(&text(&case["id"])).unwrap(), "{case}");
    }
    assert!(expected.is_empty());
}

fn a_case_that_could_not_run_is_refused(site: Site) {
    accounts(&site.database, 2);
    let sql = format!("handler = {{ sql = '{TOUCH}' }}");
    site.configure(&format!(
        "{}
        [jobs.no-table]\nselect = 'SELECT id AS key FROM acounts'\n{sql}
        [jobs.no-key]\nselect = 'SELECT id, touches FROM accounts'\n{sql}
        [jobs.writes]\nselect = 'DELETE FROM accounts RETURNING id AS key'\n{sql}
        [jobs.no-select]\n{sql}
        [jobs.no-column]\nselect = 'SELECT 1'\nhandler = {{ sql = 'UPDATE accounts SET colour = $1' }}
        [jobs.no-program]\nselect = 'SELECT 1'\nhandler = {{ command = ['./absent.sh'] }}
        [access_groups.gone]\ndatabase = 'sqlite://absent.db'",
        fix()
    ));
    site.write("empty.csv", "key\n");
    site.write("long.csv", format!("key\n{}\n", "7".repeat(1001)));
    for (options, expected) in [
        ("nothing", "there is no job 'nothing'"),
        ("no-table", "acounts"),
        ("no-key", "a column named key"),
        ("writes", "the select is refused"),
        ("no-select", "--source"),
        ("no-column", "colour"),
        ("no-program", "./absent.sh is not found"),
        ("fix --access-group nobody", "unknown access group 'nobody'"),
        ("fix --access-group gone", "absent.db"),
        ("fix --source absent.csv", "absent.csv"),
        ("fix --source empty.csv", "empty.csv"),
        ("fix --source long.csv", "1000 bytes"),
        ("fix --records 0", "from 1 to"),
        ("fix --off-hours 25:00-03:00", "06:00-22:00"),
        ("fix --auto-complete soon", "when-done"),
        ("fix --rate NaN", "records a second"),
    ] {
        assert_says(&site.fails(1, format!("job create {options}")), expected);
    }
    assert!(site.list("case list").is_empty());
    assert_eq!(site.database.number("SELECT count(*) FROM accounts"), 2);
    assert!(!site.path("absent.db").exists());
}

fn only_a_draft_can_change_its_selection(site: Site) {
    accounts(&site.database, 5);
    let crm = site.second_database();
    accounts(&crm, 5);
    let listed = format!("[jobs.listed]\nhandler = {{ sql = '{TOUCH}' }}");
    site.configure(&format!("{}{listed}\n[access_groups.crm]\ndatabase = '{}'", fix(), crm.url));
    site.write("first.csv", "key\n1\n");
    site.write("second.csv", "key\n2\n3\n99\n");
    let case = site.create_job("fix --draft --source first.csv");
    site.ok(format!("case change {case} --source second.csv"));
    site.ok(format!("case change {case} --job listed"));
    site.ok(format!("case activate {case}"));
    site.drain();
    assert_eq!(site.tracker(&case), [0, 2, 1, 0, 0]);
    assert_eq!(site.database.column("SELECT id FROM accounts WHERE touches = 1 ORDER BY id"), ["2", "3"]);

    let case = site.create_job("fix --activate");
    site.ok(format!("case stop {case}"));
    for change in ["--job listed", "--source first.csv", "--access-group crm"] {
        assert_says(&site.fails(1, format!("case change {case} {change}")), "only in Open-Initialise");
    }
}

fn finalising_shows_the_counts_first_and_totals_outlive_the_rows(site: Site) {
    accounts(&site.database, 6);
    site.database.sql("UPDATE accounts SET locked = 1 WHERE id = 4");
    site.configure(&fix());
    let case = site.create_job("fix --activate --auto-complete when-done");
    site.drain();
    let question = site.fails(1, format!("case finalise {case} --delete completed,skipped"));
    for words in ["Delete: 5 Completed", "cannot be retried afterwards: 1 Failed", "--yes"] {
        assert_says(&question, words);
    }
    assert_says(&site.fails(1, format!("--yes case finalise {case} --delete new")), "not a tracker status");
    assert_eq!(site.list(format!("record list --case {case}")).len(), 6);

    site.ok(format!("--yes case finalize {case} --delete completed,skipped"));
    assert_eq!(fields(&site.list(format!("record list --case {case}")), "key"), ["4"]);
    assert_eq!(site.tracker(&case), [0, 5, 0, 1, 0]);
}

fn cancelling_says_what_was_already_changed(site: Site) {
    accounts(&site.database, 6);
    site.configure(&fix());
    let case = site.create_job("fix --activate --records 2 --rate 0.001");
    let node = site.spawn("serve");
    crate::support::wait_until("the first record", || site.tracker(&case) == [2, 1, 0, 0, 0]);
    assert_says(&site.ok(format!("--yes case cancel {case}")), "1 record already Completed");
    node.stop();
    site.drain();
    assert_eq!(fields(&site.list(format!("record list --case {case} --status cancelled")), "key").len(), 2);
    assert_eq!(site.job(&case)["note"], "left undone: 5 not processed");
    assert_eq!(touched_once(&site.database), 1);
}

fn a_held_row_outlasts_auto_complete_and_can_be_released(site: Site) {
    accounts(&site.database, 3);
    site.configure(&fix());
    site.ok("queue stop jobs");
    let case = site.create_job("fix --activate --auto-complete when-done --keep-days 0");
    site.drain();
    site.ok("record hold --key 2 --yes");
    site.ok("queue reactivate jobs");
    site.drain();
    let job = site.job(&case);
    assert_eq!([&job["status"], &job["note"]], ["Pending-Completion", "left undone: 1 Held"]);
    site.ok("record retry --status held --yes");
    site.drain();
    assert_eq!((touched_once(&site.database), text(&site.job(&case)["status"])), (3, "Resolved-Completed".into()));
}

on_both_databases!(
    a_held_row_outlasts_auto_complete_and_can_be_released,
    every_action_from_every_status,
    a_case_that_could_not_run_is_refused,
    only_a_draft_can_change_its_selection,
    finalising_shows_the_counts_first_and_totals_outlive_the_rows,
    cancelling_says_what_was_already_changed,
);
