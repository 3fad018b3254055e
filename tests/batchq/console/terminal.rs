//! What the console does to a terminal, and what it survives.

use nix::sys::signal::Signal;
use serde_json::json;

use super::pty::{Console, ENTER};
use crate::support::{Backend, Site, Visa, wait_until};

const QUEUE: &str = "[queues.notes]\nhandler = { command = [\"true\"] }\n";
/// Its first attempt runs until it is ended; any later one succeeds.
const STUCK_QUEUE: &str = r#"
node_timeout = "1h"
[queues.notes]
handler = { command = ["sh", "-c", "test -e started || { echo yes > started; sleep 600; }"] }
timeout = "1h"
"#;

fn status_of_the_record(site: &Site) -> String {
    site.json("record list --queue notes")["status"].as_str().unwrap().to_owned()
}

#[test]
fn every_way_of_ending_leaves_the_terminal_as_it_was_found() {
    let site = Site::sqlite();
    for key in ["qy", "?\x03"] {
        Console::open(&site, "", 80, 24).press(key).ends().assert_restored();
    }
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP] {
        Console::open(&site, "", 80, 24).signal(signal).ends().assert_restored();
    }
}

fn console_with_a_record_in_flight(site: &Site) -> Console {
    site.configure(STUCK_QUEUE);
    site.ok("queue add notes {}");
    let mut console = Console::open(site, "", 100, 30);
    console.shows("1 in flight");
    wait_until("the handler to start", || site.read("started") == "yes\n");
    console
}

/// With an hour's `node_timeout`, only a record that was handed back can run again.
fn assert_handed_back(site: &Site) {
    assert_eq!(status_of_the_record(site), "New");
    site.drain();
    assert_eq!(status_of_the_record(site), "Completed");
}

fn a_hang_up_ends_the_console_and_hands_its_work_back(site: Site) {
    let mut console = console_with_a_record_in_flight(&site);
    console.hang_up();
    console.ends();
    assert_handed_back(&site);
}

#[test]
fn quitting_with_work_in_flight_says_so() {
    let site = Site::sqlite();
    console_with_a_record_in_flight(&site)
        .press("qy")
        .ends()
        .shows("Handing back 1 record in flight")
        .assert_restored();
    assert_handed_back(&site);
}

#[test]
fn a_terminal_that_stops_reading_stalls_neither_the_engine_nor_the_exit() {
    let site = Site::sqlite();
    site.configure(QUEUE);
    let mut console = Console::open(&site, "", 120, 36);
    console.clog();
    console.press("3\x0c");
    site.ok("queue add notes {}");
    wait_until("the record to complete", || status_of_the_record(&site) == "Completed");
    console.shows("Nodes").shows("Completed     1");

    console.clog();
    console.press("\x0c").signal(Signal::SIGTERM).ends();
}

fn keys_are_answered_while_the_database_is_stalled(site: Site) {
    site.configure(QUEUE);
    site.drain();
    let mut console = Console::open(&site, "--attach", 100, 30);
    console.press("3").shows("S stop").press("S").shows("y confirm");

    let mut lock = site.database.connect();
    if site.database.backend == Backend::Postgres {
        lock.sql("BEGIN; LOCK TABLE bq_nodes, bq_stops, bq_audit IN ACCESS EXCLUSIVE MODE");
        console.shows("STALE: data is");
    } else {
        // SQLite's readers never wait, so there only a change can stall.
        lock.sql("BEGIN IMMEDIATE");
    }
    console.press("y\r").shows("Working").press("\x1b").stops_showing("Working");
    console.press("?").shows("Find anything").press(ENTER).press("9").shows("Audit log");

    drop(lock);
    console.stops_showing("STALE").shows("Audit entry");
    assert_eq!(site.list("queue list").iter().find(|queue| queue["name"] == "notes").unwrap()["status"], "Stopped");
}

#[test]
fn the_screen_follows_the_size_of_the_terminal() {
    let site = Site::sqlite();
    let mut console = Console::open(&site, "--attach", 80, 24);
    console.shows("No engine is running").shows("6 Sched 7");
    console.resize(30, 5).shows("needs 40x12").resize(140, 40).shows("6 Schedules");
}

#[test]
fn without_colour_or_unicode_it_writes_plain_ascii() {
    let mut site = Site::sqlite();
    site.configure(QUEUE);
    site.environment.push(("NO_COLOR".into(), "1".into()));
    let mut console = Console::open(&site, "--ascii", 80, 24);
    console.press("3").shows("|> ");
    let written = String::from_utf8(console.written.clone()).unwrap();
    let mut styles = written.split("\x1b[0;").skip(1).map(|rest| rest.split('m').next().unwrap());
    assert!(written.is_ascii() && styles.all(|codes| codes.split(';').all(|code| code.len() == 1)));
}

#[test]
fn without_a_terminal_it_says_what_to_run() {
    assert!(Site::sqlite().fails(2, "").contains("batchq serve"));
}

#[test]
fn no_card_number_or_escape_sequence_from_visa_reaches_the_terminal() {
    const CARD: &str = "4111111111111111";
    let site = Site::sqlite();
    let visa = Visa::start(&site, "--items 0");
    site.configure(&format!("{}[queues.visa-issuer]\nmax_attempts = 1\n", visa.connection("issuer")));
    site.write(
        "known.csv",
        "visa_case_number,role,condition,assignment\n1000000001,issuer,13.2,AwaitDisputeResponse\n",
    );
    site.ok("dispute import known.csv");
    let hostile = format!("Shop {CARD} \x1b]0;owned\x07\u{202e}");
    for (sid, status) in [(1, "Dispute Declined"), (2, hostile.as_str())] {
        let item = json!({"BatchQueueItemSID": sid, "VisaCaseNumber": 1_000_000_001, "CaseStatus": status,
            "AccountNumber": CARD, "MerchantName": hostile, "Unknown": {"pan": CARD}});
        visa.offer("issuer", &["AWAITING_ACTION_BQ_DISPUTE"], item);
    }
    site.drain();

    let mut console = Console::open(&site, "", 200, 60);
    console
        .press("4")
        .shows("no-resume-rule")
        .shows("Enter records")
        .press(ENTER)
        .shows(r#""AccountNumber": "****1111""#);
    console.press("8").shows("Shop ****1111 \\u{1b}]0;owned").press(":1000000001\r").shows("Attempt 1");
    for (view, title) in [("2", "Items"), ("3", "Nodes"), ("6", "Timing"), ("9", "Audit entry"), ("1", "Trackers")] {
        console.press(view).shows(title);
    }
    let written = String::from_utf8(console.written.clone()).unwrap();
    for secret in [&CARD[..8], "\x1b]0", "\u{202e}", Visa::PASSWORD] {
        assert!(!written.contains(secret), "{secret:?} reached the terminal");
    }
}

on_both_databases!(a_hang_up_ends_the_console_and_hands_its_work_back, keys_are_answered_while_the_database_is_stalled);
