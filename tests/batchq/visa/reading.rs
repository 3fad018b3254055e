//! Reads that fail, are stopped, or meet a queue that changes under them.

use serde_json::json;

use super::*;
use crate::support::{Process, postgres::free_port};

on_both_databases!(
    a_page_that_cannot_be_read_fails_the_case_and_a_retry_finishes_it,
    items_hidden_by_shifting_pages_are_found_by_the_next_run,
    a_cancelled_case_still_delivers_what_it_saved,
    a_recall_whose_response_could_not_be_read_fails_and_a_retry_cures_it,
);

/// The case fails with `words`, nothing unsaved is marked, and the next run finishes the job.
fn survives(bank: &Bank, words: &[&str]) {
    bank.drain();
    let case = bank.case("BQ-1");
    assert_eq!(case["status"], "Resolved-Failed");
    assert_says(text(&case["error"]), words);
    let saved: u64 = per_page(&case, "saved").iter().sum();
    assert!(saved < 30 && 30 - bank.visa.count("unread") <= saved, "{case}");

    bank.visa.heal();
    bank.settings("");
    bank.read_again();
    bank.assert_books_balance();
}

macro_rules! the_second_page_meets {
    ($($name:ident: $kind:literal => $words:expr,)+) => {$(
        #[test]
        fn $name() {
            let bank = Bank::with_three_pages(Site::sqlite());
            bank.settings("timeout = \"1s\"\n");
            bank.visa.arm(json!({"kind": $kind, "page": 2}));
            survives(&bank, &$words);
        }
    )+};
}

the_second_page_meets! {
    throttling: "throttle" => ["429"],
    a_server_error: "unavailable" => ["503"],
    a_web_page: "html" => ["HTML"],
    an_error_inside_http_200: "error" => ["E-900000003", "could not be completed"],
    a_redirect: "redirect" => ["redirect"],
    a_truncated_body: "truncate" => ["cut short"],
    a_reset: "reset" => ["connection"],
    a_stall: "stall" => ["did not answer"],
}

#[test]
fn visa_is_down() {
    let bank = Bank::with_three_pages(Site::sqlite());
    bank.configure(&bank.connection().replace(&bank.visa.url, &format!("http://127.0.0.1:{}/api", free_port())));
    survives(&bank, &["cannot", "refused"]);
}

#[test]
fn the_password_is_wrong() {
    let bank = Bank::with_three_pages(Site::sqlite());
    bank.write("password", "mistyped\n");
    bank.configure(&bank.connection().replace("password_env = \"VISA_PASSWORD\"", "password_file = \"password\""));
    let check = bank.run("check");
    assert_eq!(check.code, Some(1));
    assert_says(&(check.stdout + &check.stderr), &["password"]);
    survives(&bank, &["password"]);
}

#[test]
fn a_reply_that_is_too_large_is_refused() {
    let bank = Bank::with_three_pages(Site::sqlite());
    bank.visa.offer("issuer", &[DISPUTES], json!({"BatchQueueItemSID": 1, "Note": "x".repeat(33 << 20)}));
    bank.drain();
    assert_says(text(&bank.case("BQ-1")["error"]), &["MiB"]);
    assert_eq!(bank.visa.ledger()[30]["marks"], 0);
}

#[test]
fn a_passing_fault_is_retried_within_the_run() {
    let bank = Bank::with_three_pages(Site::sqlite());
    bank.visa.arm(json!({"kind": "unavailable", "page": 2, "times": 1}));
    bank.visa.arm(json!({"kind": "reset", "operation": "mark", "times": 1}));
    bank.drain();
    assert_eq!((bank.visa.count("faults"), &bank.case("BQ-1")["status"]), (2, &json!("Resolved-Completed")));
    bank.assert_books_balance();
}

#[test]
fn check_reaches_visa_and_marks_nothing() {
    let bank = Bank::with_three_pages(Site::sqlite());
    bank.ok("check");
    assert!(bank.visa.count("reads") > 0);
    assert_eq!((bank.visa.count("marks"), bank.list("case list").len()), (0, 0));
}

fn a_page_that_cannot_be_read_fails_the_case_and_a_retry_finishes_it(site: Site) {
    let bank = Bank::with_three_pages(site);
    bank.visa.arm(json!({"kind": "error", "page": 3}));
    bank.drain();
    assert_eq!(per_page(&bank.case("BQ-1"), "saved"), [10, 10]);
    assert_eq!(bank.standing(), ["20 New/No"]);
    assert_eq!(bank.visa.count("marks"), 0, "marking waits until every page is saved");

    bank.visa.heal();
    bank.ok("case retry BQ-1");
    bank.drain();
    assert_eq!(bank.json("case list")["status"], "Resolved-Completed");
    bank.assert_books_balance();
}

/// A node that has saved the first page, and waits for the second.
fn between_pages(bank: &Bank) -> Process {
    bank.visa.arm(json!({"kind": "stall", "page": 2}));
    let node = bank.spawn("serve --until-idle");
    bank.visa.wait_for_a_stalled_call();
    node
}

fn go_on(bank: &Bank, node: Process) {
    bank.visa.heal();
    assert_eq!(node.wait().code, Some(0));
}

fn items_hidden_by_shifting_pages_are_found_by_the_next_run(site: Site) {
    let bank = Bank::with_three_pages(site);
    let node = between_pages(&bank);
    // Ten items that we have saved and two that we have not vanish, so the third page does too.
    let sids: Vec<u64> = bank.visa.ledger().iter().map(|item| text(&item["sid"]).parse().unwrap()).collect();
    bank.visa.withdraw(&sids[..12]);
    go_on(&bank, node);
    assert_eq!(bank.case("BQ-1")["status"], "Resolved-Completed");
    assert_eq!(bank.visa.count("unread"), 10);

    bank.read_again();
    assert_eq!(bank.standing(), ["28 Completed/Yes"]);
    bank.assert_books_balance();
}

#[test]
fn items_that_arrive_between_pages_are_read() {
    let options = "--items 30 --page-size 10 --per-dispute 1 --arrivals 15 --arrival-every 1d";
    let bank = Bank::new(Site::sqlite(), &[DISPUTES], options);
    let node = between_pages(&bank);
    bank.visa.arrive(15);
    go_on(&bank, node);
    bank.read_again();
    assert_eq!(bank.standing(), ["45 Completed/Yes"]);
    bank.assert_books_balance();
}

fn a_cancelled_case_still_delivers_what_it_saved(site: Site) {
    let bank = Bank::with_three_pages(site);
    let node = between_pages(&bank);
    bank.ok("case cancel BQ-1 --yes");
    go_on(&bank, node);
    let case = bank.case("BQ-1");
    assert_eq!(case["status"], "Resolved-Cancelled");
    let saved: u64 = per_page(&case, "saved").iter().sum();
    assert!((10..=20).contains(&saved), "{case}");
    assert_eq!(bank.standing(), [format!("{saved} Completed/Yes")]);

    bank.read_again();
    bank.assert_books_balance();
}

#[test]
fn a_stopped_case_saves_no_more_until_it_is_reactivated() {
    let bank = Bank::with_three_pages(Site::sqlite());
    let node = between_pages(&bank);
    bank.ok("case stop BQ-1");
    go_on(&bank, node);
    assert_eq!(bank.case("BQ-1")["status"], "Open-Stopped");
    // The last page may have been fetched ahead, but it is neither saved nor marked.
    assert!(per_page(&bank.case("BQ-1"), "saved").len() < 3);
    assert_eq!(bank.visa.ledger()[29]["state"], "unread");

    bank.ok("case reactivate BQ-1");
    bank.drain();
    assert_eq!(bank.json("case list")["status"], "Resolved-Completed");
    bank.assert_books_balance();
}

fn a_recall_whose_response_could_not_be_read_fails_and_a_retry_cures_it(site: Site) {
    let bank = Bank::with_waiting_disputes(site, "");
    bank.settings("hold = '0s'");
    bank.offer(DISPUTES, 501, 1, DECLINED);
    bank.offer(RECALLS, 502, 1, RECALLED);
    bank.visa.arm(json!({"kind": "error", "queue": DISPUTES}));
    bank.drain();
    assert_eq!(bank.json("failures")["cause"], "no-resume-rule");

    bank.visa.heal();
    bank.read_again();
    bank.ok("record retry --failed --yes");
    bank.drain();
    assert_eq!(bank.moves(1), ["501 RecordResponse", "502 UndoResponse"]);
}

#[test]
fn a_queue_that_fills_all_999_pages_is_read_again_at_once() {
    let bank = Bank::new(Site::sqlite(), &[DISPUTES], "--items 1005 --per-dispute 1 --page-size 1");
    bank.drain();
    bank.assert_books_balance();
}

#[test]
fn a_queue_type_that_goes_unread_needs_attention() {
    let bank = Bank::with_three_pages(Site::sqlite());
    bank.drain();
    assert!(!bank.run("status --json").stdout.contains("visa-unread"));
    bank.database.sql("UPDATE bq_reads SET at = at - 3 * 86400000");
    let status = bank.run("status --json");
    assert_eq!(status.code, Some(2));
    assert_says(&status.stdout, &["visa-unread", DISPUTES]);
}

#[test]
fn an_outage_is_logged_and_one_retry_mends_every_queue_type() {
    let site = Site::sqlite();
    let visa = crate::support::Visa::start(&site, "--items 60 --roles issuer");
    site.configure(&visa.connection("issuer"));
    let log = site.command("serve --until-idle").env("VISA_PASSWORD", "mistyped").output().unwrap().stderr;
    assert_eq!(String::from_utf8_lossy(&log).matches("refused the credentials").count(), 9);
    site.ok("case retry BQ-9");
    site.drain();
    assert_eq!((site.list("case list --status Resolved-Completed").len(), visa.count("unread")), (9, 0));
}

fn failed_cases(site: &Site) -> Vec<String> {
    site.list("case list --status Resolved-Failed").iter().map(|case| text(&case["id"]).to_owned()).collect()
}

#[test]
fn a_retry_names_the_reads_that_it_takes_along_and_leaves_other_connections_alone() {
    let site = Site::sqlite();
    let visa = Visa::start(&site, "--items 0");
    let connection = |role| format!("{}queues = {:?}\n", visa.connection(role), [DISPUTES, RECALLS]);
    site.configure(&(connection("issuer") + &connection("acquirer")));
    visa.arm(json!({"kind": "error"}));
    site.drain();
    let cases = site.list("case list --status Resolved-Failed");
    let of = |role: &str| {
        Vec::from_iter(cases.iter().filter(|case| case["connection"] == role).map(|case| text(&case["id"])))
    };
    let [named, other] = of("issuer")[..] else { panic!("{cases:?}") };

    let items = site.attention();
    assert_eq!(items.iter().filter(|item| item.contains("failed, like 1 other")).count(), 2, "{items:?}");

    let retry = site.run(["case", "retry", named]);
    assert_says(&retry.stderr, &[&format!("also retries the connection's reads that failed with it: {other}.")]);
    assert_says(&retry.stdout, &[&format!("{named}, {other} are now Open-Active")]);
    assert_eq!(failed_cases(&site), of("acquirer"));
}

#[test]
fn a_retry_takes_along_no_read_that_began_after_its_case_had_failed() {
    let bank = Bank::with_waiting_disputes(Site::sqlite(), "");
    bank.visa.arm(json!({"kind": "error"}));
    bank.drain();
    bank.read_again();

    let retry = bank.run("case retry BQ-1");
    assert_eq!(retry.stdout.trim(), "BQ-1 is now Open-Active");
    assert!(!retry.stderr.contains("also retries"), "{}", retry.stderr);
    assert_eq!(failed_cases(&bank), ["BQ-4", "BQ-3", "BQ-2"]);
}

/// BQ-1 and BQ-2, of one connection. On PostgreSQL a test can hold a retry up between its plan and its action.
fn two_failed_reads() -> Site {
    let site = Site::postgres();
    let visa = Visa::start(&site, "--items 0");
    site.configure(&format!("{}queues = {:?}\n", visa.connection("issuer"), [DISPUTES, RECALLS]));
    visa.arm(json!({"kind": "error"}));
    site.drain();
    assert_eq!(failed_cases(&site), ["BQ-2", "BQ-1"]);
    site
}

fn wait_for_blocked_retries(site: &Site, count: i64) {
    let waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()";
    crate::support::wait_until("the retries to wait", || site.database.number(waiting) >= count);
}

#[test]
fn a_retry_takes_along_no_read_that_its_plan_did_not_name() {
    let site = two_failed_reads();
    site.database.sql("UPDATE bq_cases SET error = 'another cause' WHERE id = 'BQ-1'");
    let mut holder = site.database.connect();
    holder.sql("BEGIN; UPDATE bq_cases SET error = 'another cause' WHERE id = 'BQ-2'");
    let retry = site.spawn("case retry BQ-2");
    wait_for_blocked_retries(&site, 1);
    holder.sql("COMMIT");

    assert_eq!(retry.wait().stdout.trim(), "BQ-2 is now Open-Active");
    assert_eq!(failed_cases(&site), ["BQ-1"]);
}

#[test]
fn a_retry_does_nothing_if_a_read_that_it_takes_along_has_moved_on() {
    let site = two_failed_reads();
    let mut holder = site.database.connect();
    holder.sql("BEGIN; UPDATE bq_cases SET status = 'Resolved-Completed' WHERE id = 'BQ-1'");
    let retry = site.spawn("case retry BQ-2");
    wait_for_blocked_retries(&site, 1);
    holder.sql("COMMIT");

    assert_says(&retry.wait().stderr, &["BQ-1 is Resolved-Completed; retry needs Resolved-Failed"]);
    assert_eq!(failed_cases(&site), ["BQ-2"]);
}

#[test]
fn operators_who_retry_different_reads_of_one_outage_do_not_deadlock() {
    let site = two_failed_reads();
    let mut holder = site.database.connect();
    holder.sql("BEGIN; SELECT id FROM bq_cases WHERE id = 'BQ-1' FOR UPDATE");
    let retries = ["case retry BQ-1", "case retry BQ-2"].map(|command| site.spawn(command));
    wait_for_blocked_retries(&site, 2);
    // Neither holds BQ-2 while it waits for BQ-1.
    holder.sql("SELECT id FROM bq_cases WHERE id = 'BQ-2' FOR UPDATE NOWAIT; COMMIT");

    let mut outputs = retries.map(Process::wait);
    outputs.sort_by_key(|output| output.code);
    assert_says(&outputs[0].stdout, &["are now Open-Active"]);
    assert_says(&outputs[1].stderr, &["BQ-1 is Open-Active; retry needs Resolved-Failed"]);
    assert!(failed_cases(&site).is_empty());
}
