//! Changes made through the real console, checked through the CLI.

use serde_json::json;

use super::pty::{Console, ENTER, ESC};
use crate::support::{Site, Visa, wait_until};

fn r_completes_a_record_once_its_missing_dispute_is_imported(site: Site) {
    let visa = Visa::start(&site, "--items 0");
    site.configure(&format!("{}[queues.visa-issuer]\nretry_delay = \"10ms\"\n", visa.connection("issuer")));
    let item = json!({"BatchQueueItemSID": 501, "VisaCaseNumber": 1_000_000_001, "CaseStatus": "Dispute Declined"});
    visa.offer("issuer", &["AWAITING_ACTION_BQ_DISPUTE"], item);

    let mut console = Console::open(&site, "", 100, 30);
    console.shows("dispute-not-found").open_failures();
    assert_eq!(site.json("record list --failed")["attempts"], 2);
    console.press("R").shows("y confirm").press("d").shows("would fail again").press(ESC).stops_showing("Confirm");

    site.write("late.csv", "visa_case_number,role,condition,assignment\n1000000001,issuer,13.2,AwaitDisputeResponse\n");
    site.ok("dispute import late.csv");
    console.press("R").shows("y confirm").shows("1 record").press("d").shows("would now succeed");
    console.press("\tINC-7\ry").shows("Finished").press(ENTER).shows("No failed records");

    assert_eq!(site.json("record list --key 1000000001")["status"], "Completed");
    assert_eq!(site.json("dispute show 1000000001")["assignment"], "ReviewDisputeResponse");
    assert_eq!(site.list("audit").iter().filter(|entry| entry["reason"] == "INC-7").count(), 1);
    console.press(":501\r").shows("Attempt 2").shows("RecordResponse");
}

fn site_with_a_failing_queue() -> Site {
    let site = Site::sqlite();
    site.configure("[queues.notes]\nhandler = { command = [\"test\", \"-e\", \"mended\"] }\nmax_attempts = 1\n");
    site
}

#[test]
fn a_record_that_fails_after_the_confirmation_opened_is_left_alone() {
    let site = site_with_a_failing_queue();
    site.ok("queue add notes --key early {}");
    let mut console = Console::open(&site, "", 80, 24);
    console.open_failures().press("R").shows("y confirm");
    site.ok("queue add notes --key late {}");
    wait_until("the second failure", || site.list("record list --failed").len() == 2);

    site.write("mended", "");
    console.press("\r\x1b[200~y\x1b[201~\tstill open").shows("still open").press("\ry").shows("Finished");
    assert_eq!(site.json("record list --failed")["key"], "late");
}

#[test]
fn s_and_a_stop_and_reactivate_a_queue() {
    let site = site_with_a_failing_queue();
    site.write("mended", "");
    let mut console = Console::open(&site, "", 80, 24);
    console.press("3/notes\r").shows("S stop").confirm("S", "notes").shows("■ Stopped");
    site.ok("queue add notes {}");
    console.press(ENTER).shows("Waiting: ").shows("is stopped").press("3").shows("A reactivate");
    console.confirm("A", "notes");
    wait_until("the record to complete", || site.json("record list")["status"] == "Completed");
}

#[test]
fn a_read_only_console_shows_everything_and_changes_nothing() {
    let site = site_with_a_failing_queue();
    site.ok("queue add notes {}");
    site.drain();
    let before = (site.list("record list"), site.list("audit"));
    let mut console = Console::open(&site, "--read-only", 100, 30);
    console.shows("read-only").shows("No engine is running").press("4").shows("Enter records");
    assert!(!console.text().contains("R retry"));
    console.press("R").shows("This console is read-only").press("q").ends();
    assert_eq!((site.list("record list"), site.list("audit")), before);
}

#[test]
fn a_batch_job_is_created_stopped_changed_and_finalised() {
    let site = Site::sqlite();
    let select = "SELECT 'a' AS key UNION SELECT 'b' UNION SELECT 'c'";
    site.configure(&format!("[jobs.touch]\nselect = \"{select}\"\nhandler = {{ command = [\"true\"] }}\n"));
    let mut console = Console::open(&site, "", 80, 24);
    console.press("N").shows("Off hours").press("\t\t2\t\t\tnoon\r").shows("✖ ").shows("'noon'");
    console.press("\x15").confirm(ENTER, "touch").shows("Pending-Activation").shows("A activate");
    console.confirm("A", "BJ-1").shows("Completed 3").shows("S stop").confirm("S", "BJ-1").shows("C change");
    console.press("C").shows("Off hours").press("5").confirm(ENTER, "BJ-1").shows("25 Queued at once");
    console.press("F").shows("Delete Completed").press(" ").shows("Delete: 3 Completed");
    console.confirm("", "BJ-1").shows("Resolved-Completed");
    assert_eq!(site.json("case show BJ-1")["tracker"]["Completed"], 3);
    assert_eq!(site.list("record list --case BJ-1").len(), 0);
}

#[test]
fn an_export_is_masked_and_holds_no_formula() {
    let site = site_with_a_failing_queue();
    site.ok(["queue", "add", "notes", "--key", "=1+4111111111111111", "{}"]);
    let mut console = Console::open(&site, "", 120, 30);
    console.open_failures().press(ENTER).shows("Key").shows("Record 1").press("e\r").shows("Exported 1 row");
    let mut files = std::fs::read_dir(site.path("")).unwrap().map(|entry| entry.unwrap().path());
    let csv = std::fs::read_to_string(files.find(|path| path.extension() == Some("csv".as_ref())).unwrap()).unwrap();
    assert!(csv.contains(",'=1+****1111,") && !csv.contains("41111111"), "{csv}");
}

on_both_databases!(r_completes_a_record_once_its_missing_dispute_is_imported);

#[test]
fn a_stale_mark_does_not_undo_a_colleagues_work() {
    let site = site_with_a_failing_queue();
    site.add_lines("notes", "1\n2\n3").wait();
    site.drain();
    let mut console = Console::open(&site, "--attach", 100, 30);
    console.shows("command-failed").open_failures().press(ENTER).shows("Record 1").press("   ").shows("3 marked");
    site.ok("record dismiss 1 --reason paid");
    site.ok("record hold 2");
    console.press("R").shows("y confirm").shows("Requeue 1 record").shows("changed meanwhile").press("y\r");
    site.wait_for_records(1, "New");
    assert_eq!(site.outcomes(), ["Dismissed command-failed 1", "Held command-failed 1", "New - 1"]);
}
