//! `erase`, and finding a case by its search fields.

use serde_json::{Value, json};

use super::*;
use crate::{
    console::pty::Console,
    support::{Visa, assert_has, http_client, postgres::free_port, wait_until},
};

on_both_databases!(
    a_customer_goes_from_finished_work_and_history_and_open_work_stays,
    the_books_balance_without_a_delivery_or_a_dispute,
    a_card_number_is_erased_however_it_is_typed,
    a_second_person_approves_what_had_finished_by_the_proposal,
);

const ANN: &str = "Ann.Lee@example.com";
const WORK: &str = "cases.claim = { prefix = 'CL', key = 'claim', search = ['customer.email'], steps = [
        { open = 'part' }, { assign = 'clerks', actions = { accept = 'pay' } }, { name = 'pay', run = 'work' },
    ] }
    cases.part = { prefix = 'PT', steps = [{ run = 'work' }] }
    [queues]
    work.handler = { sql = 'SELECT 1' }
    first = { handler = { sql = 'SELECT 1' }, on_completed = 'work' }
    broken = { handler = { sql = 'SELECT * FROM missing' }, max_attempts = 1 }
    claims.handler = { case = 'claim' }
    accepts.handler = { case = 'claim', act = 'accept' }\n";

fn counts(erasure: &Value) -> [&Value; 3] {
    ["records", "cases", "disputes"].map(|kind| &erasure[kind])
}

fn names(list: &Value) -> Vec<String> {
    let name = |it: &Value| format!("{} {}", it["kind"].as_str().unwrap(), it["id"].as_str().unwrap());
    list.as_array().unwrap().iter().map(name).collect()
}

fn a_customer_goes_from_finished_work_and_history_and_open_work_stays(site: Site) {
    site.configure(WORK);
    site.ok(["queue", "add", "broken", "--key", ANN, "{}"]);
    site.ok(["queue", "add", "first", "--key", ANN, r#"{"street": "Elm Row"}"#]);
    site.ok(["queue", "add", "work", &json!({ "text": format!("from {ANN}") }).to_string()]);
    for (claim, email) in [(1, ANN.to_lowercase()), (2, format!("jo.{ANN}")), (3, ANN.into())] {
        let street = if claim == 1 { "Elm Row" } else { "Oak Lane" };
        site.ok([
            "queue",
            "add",
            "claims",
            &json!({"claim": claim, "customer": {"email": email, "street": street}}).to_string(),
        ]);
        site.drain();
    }
    site.ok("queue add accepts --key 1 {\"said\":\"Elm\\u0020Row\"}");
    site.ok("case act CL-2 accept");
    site.ok(["note", "CL-1", "She lives in Elm Row"]);
    site.ok(["queue", "stop", "broken", "--reason", &format!("{ANN} has complained")]);
    site.ok("queue reactivate broken");
    site.drain();
    let found = Vec::from_iter(site.list(["find", ANN]).into_iter().filter(|hit| hit["matched"] == "search field"));
    assert_eq!(names(&found.into()), ["case CL-3", "case CL-1"]);

    let before = site.list("record list");
    let trial = site.json(["erase", ANN, "--dry-run"]);
    // The two of `first`; CL-1's opening, action and step, and its part's; CL-3's opening.
    assert_eq!((counts(&trial), &trial["history"]), ([&json!(7), &json!(2), &json!(0)], &json!(2)), "{trial}");
    assert_eq!(names(&trial["left"])[..3], ["case CL-3", "case PT-3", "record 1"]);
    assert_eq!(names(&trial["mentions"]), ["record 3"]);
    assert_has(site.fails(1, ["erase", ANN]), &["--yes", "case CL-3 (Pending-Assignment)"]);
    assert_eq!(site.list("record list"), before);

    let done = site.json(["erase", ANN, "--yes", "--reason", &format!("DSR-7 from {ANN}")]);
    assert_eq!((counts(&done), &done["left"]), (counts(&trial), &trial["left"]));
    assert_eq!(done["history"], trial["history"], "its own reason is not counted");
    assert_eq!(site.list("record list").len(), before.len() - 7);
    let line = site.json("audit --limit 1");
    assert_eq!([&line["action"], &line["reason"]], ["erase", "DSR-7 from [erased]"]);
    assert!(!site.ok("audit --json").contains(ANN));
    let kept = if site.database.backend == Backend::Sqlite { stored(&site) } else { rows(&site) };
    assert!(!kept.contains("Elm Row") && kept.contains("Oak Lane"));
    site.ok("verify");

    // What was left goes on, and can be erased in its turn.
    site.ok("case act CL-3 accept");
    site.ok("record dismiss 1 --reason gone");
    site.drain();
    let mut console = Console::open(&site, "--attach", 120, 40);
    console.press(&format!(":{ANN}\r")).shows("CL-3").press("P").shows("Erase 3 records, 2 cases").press("DSR-7\r");
    console.shows("y confirm").press("y\r").shows("Erased 3 records");
    assert_eq!(names(&site.list("case list").into()).len(), 2);
    site.ok("verify");
}

#[test]
fn the_console_erases_a_customer_who_has_one_match() {
    let site = Site::sqlite();
    site.configure("[queues.q]\nhandler = { sql = 'SELECT 1' }");
    site.ok("queue add q --key C-9999 {}");
    site.drain();
    Console::open(&site, "--attach", 120, 40).press(":C-9999\r").shows("Payload").press("P").shows("Erase 1 record");
}

fn the_books_balance_without_a_delivery_or_a_dispute(site: Site) {
    let (port, visa) =
        (free_port(), Visa::start(&site, "--items 4 --roles issuer --queues AWAITING_ACTION_BQ_DISPUTE"));
    site.configure(&format!(
        "queues.work.handler = {{ sql = 'SELECT 1' }}
        listeners.hook = {{ kind = 'http', listen = '127.0.0.1:{port}', queue = 'work', key = 'customer', open = true }}
        {}queues = ['AWAITING_ACTION_BQ_DISPUTE']",
        visa.connection("issuer")
    ));
    site.ok("dispute import disputes.csv");
    let node = site.serve();
    let hook = || http_client().post(format!("http://127.0.0.1:{port}/")).header("Idempotency-Key", "one");
    let send = || hook().header("Content-Type", "application/json").body(r#"{"customer": "C-7"}"#).send();
    wait_until("the listener", || send().is_ok());
    site.wait_for_records(5, "completed");
    assert_eq!(site.json("erase C-7 --yes")["records"], 1);
    assert!(send().unwrap().status().is_success());
    node.stop();
    assert_eq!(site.list("record list").len(), 4, "a repeat is still known");

    let number = site.list("record list --queue visa-issuer")[0]["key"].as_str().unwrap().to_owned();
    let move_to = |assignment: &str| {
        site.database.sql(&format!(
            "UPDATE bq_disputes SET assignment = '{assignment}' WHERE visa_case_number = {number};
             UPDATE bq_history SET moved_to = '{assignment}' WHERE visa_case_number = {number}"
        ))
    };
    move_to("AwaitPreArb");
    let open = site.json(["erase", &number, "--dry-run"]);
    assert_eq!(names(&open["left"]), [format!("dispute {number}")]);
    move_to("Resolved-Won");
    assert_eq!(site.json(["erase", &number, "--yes"])["disputes"], 1);
    site.fails(1, ["find", &number]);
    site.ok("verify");
}

fn a_card_number_is_erased_however_it_is_typed(site: Site) {
    site.configure(&WORK.replace("customer.email", "cards"));
    site.ok(["queue", "add", "work", "--key", &card(1), "{}"]);
    site.ok(["queue", "add", "work", &json!({ "cards": [card(2), card(1).parse::<u64>().unwrap()] }).to_string()]);
    site.ok(["queue", "add", "work", "--key", &card(2), "{}"]);
    site.drain();
    let output = site.run(["erase", &spaced(&card(1)), "--yes"]);
    assert_has(&output.stdout, &["Erased 2 records"]);
    assert_absent("the output", &(output.stdout + &output.stderr), &[card(1), spaced(&card(1))]);
    assert_eq!(site.json("record list")["id"], "3");
    assert_has(site.fails(1, ["erase", " ", "--yes"]), &["give a key"]);
}

fn a_second_person_approves_what_had_finished_by_the_proposal(site: Site) {
    site.configure(&format!("access.approve.actions = ['erase']\n{WORK}"));
    site.ok("queue add work --key C-1042 {}");
    site.drain();
    site.ok("queue add work --key C-1042 {}");
    assert_eq!(site.json(["erase", "C-1042", "--yes", "--reason", "C-1042 has asked"])["approval"], "1");
    site.drain();
    site.database.sql("UPDATE bq_approvals SET proposed_by = 'nobody'");
    let done = site.json(["approval", "approve", "1", "--yes", "--reason", "C-1042 is known"]);
    assert_eq!(done["history"], 0, "the plan counted none");
    assert_eq!(site.json("record list")["id"], "2");
    assert!(!(site.ok("audit --json") + &site.ok("approval list --json")).contains("C-1042"));
}

#[test]
fn an_erasure_is_refused_if_more_history_has_the_value_than_its_plan_counted() {
    let site = Site::sqlite();
    site.configure(&format!("access.approve.actions = ['erase']\n{WORK}"));
    site.ok("queue add work --key C-1042 {}");
    site.drain();
    site.ok("erase C-1042 --yes");
    site.ok(["note", "1", "she has called again"]);
    site.database.sql("UPDATE bq_approvals SET proposed_by = 'nobody'");
    assert_has(site.fails(1, "approval approve 1 --yes"), &["nothing was changed", "more has been written"]);
    assert_eq!(site.json("record show 1")["notes"][0]["text"], "she has called again");
    assert_eq!(site.json("approval show 1")["status"], "pending");
}

#[test]
fn batchqs_own_words_and_ids_stay_in_the_audit_log() {
    let site = Site::sqlite();
    site.configure(WORK);
    site.ok("queue add first {}");
    site.ok("case open claim {\"claim\":1}");
    let before = site.list("audit");
    for value in ["first", "Queued", "CL-1"] {
        assert_eq!(site.json(["erase", value, "--yes"])["history"], 0);
    }
    assert_eq!(site.list("audit")[3..], before);
}

#[test]
fn an_erased_reject_is_not_exported_and_a_doubtful_one_is_named() {
    let site = Site::sqlite();
    site.configure(&format!(
        "listeners.in = {{ kind = 'file', folder = 'in', queue = 'work', required = ['amount'], settle = '1ms' }}\n{WORK}"
    ));
    site.write("in/a.csv", "customer,amount\nK-1,1\nK-9999,\nK-99990,\n");
    let node = site.serve();
    wait_until("the file", || site.list("case list --status Resolved-Completed").len() == 1);
    node.stop();
    let done = site.json("erase K-9999 --yes");
    assert_eq!((&done["history"], names(&done["mentions"])), (&json!(1), vec!["case IN-1".into()]));
    site.ok("case rejects IN-1 --to out");
    assert_eq!(site.read("out/IN-1-a.rejects.csv"), "\u{feff}customer,amount\nK-99990,\n");
}
