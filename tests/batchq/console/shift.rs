//! A night shift that never leaves the console. The engine is another process, so all of it comes through the database.

use super::pty::{Console, ENTER, ESC};
use crate::{
    present::{HANGS, REFUND_FILE, REFUNDS},
    support::{Site, assert_has, files_under},
};

const CTRL_S: &str = "\x13";
const DOWN: &str = "\x1b[B";
const END: &str = "\x1b[F";
const LEFT: &str = "\x1b[D";

on_both_databases!(a_shift_is_worked_without_leaving_the_console);

fn a_shift_is_worked_without_leaving_the_console(site: Site) {
    let limit = (chrono::Utc::now() + chrono::TimeDelta::minutes(60)).format("%H:%M");
    let letters = format!("[queues.letters]\nhandler = {{ sql = 'SELECT 1' }}\nrate = 0.001\nfinish_by = '{limit}'\n");
    site.configure(&[REFUNDS, HANGS, &letters].concat());
    site.write("inbox/day.csv", REFUND_FILE);
    site.write("late.csv", "visa_case_number,role,condition,assignment\n1000000001,issuer,13.2,AwaitDisputeResponse\n");
    site.ok("queue add print --key ST-1 {}");
    site.add_lines("letters", "{}\n".repeat(30)).wait();
    let _node = site.serve();
    let mut console = Console::open(&site, "--attach", 120, 36);
    console.shows("queue letters will end about").shows("1 rejected row");

    // What hangs, and why?
    console.press("r").shows("ST-1").shows("process ").press("l").shows("card ****1111 is waiting");
    console
        .shows("Running › Output of record 1")
        .shows("X cancel")
        .shows("Attempt 1, ")
        .confirm("X", "key ST-1")
        .shows("Cancelled")
        .shows("is waiting");
    console.press(":nodes\r").shows("l log").press("l").shows("has started");

    // What will be late is given a higher rate.
    console.press(":tonight\r").shows("late").shows("C tune").press("C").shows("Tune queue letters");
    console.press("\t100\r").shows("would be done about").confirm("", "100 a second").shows("Nothing is going");

    // The rejected row is mended, and followed to its receipt.
    console.press("7").shows("3 read: 2 taken, 1 rejected").press("E").shows("E mend").press("E").shows("It is JSON");
    console
        .press(&[DOWN, DOWN, END, LEFT, LEFT, "7.00\""].concat())
        .shows("Not JSON")
        .press("\x7f")
        .shows("It is JSON");
    console.confirm(CTRL_S, r#"amount: "" -> "7.00""#).shows("Mended, and queued").shows("t trace").press("t");
    console.shows("file day.csv").shows("day.csv line 3").shows("case RF-3").shows("receipts");
    console.press("G").shows("Came from").press(ENTER).shows("› Record");

    // The large refund is approved with its amount in sight.
    console
        .press("w")
        .shows("amount 640.00")
        .press("A")
        .shows("approve")
        .press("j")
        .confirm(ENTER, "key C, amount 640.00");
    console
        .press(":map\r")
        .shows("listener refunds")
        .shows("└─▶ queue pay")
        .press("v")
        .shows("Definition of listeners.refunds");
    console.press("I").shows("Import disputes").press("late.csv\r").confirm("", "It adds 1 dispute");
    console
        .press("?/sid")
        .shows("Visa's id for one item")
        .press(ESC)
        .shows("Here: ")
        .press(ESC)
        .stops_showing("Here: ");

    console.press(":handover\r").shows("queue letters: Tuned to 100 a second").press("M").shows("next shift");
    console.press("ST-1 needs a printer\ry").shows("Shift notes").press("e").shows("Exported").press("q").ends();

    let handover = files_under(&site.path("")).into_iter().find(|file| file.extension() == Some("txt".as_ref()));
    assert_has(std::fs::read_to_string(handover.unwrap()).unwrap(), &["ST-1 needs a printer", "Tuned to 100 a second"]);
    site.wait_for_records(39, "Completed");
    assert_eq!(site.list("record list --queue receipts").len(), 3);
    assert_eq!(site.list("dispute list").len(), 1);
    site.ok("verify");
}

#[test]
fn a_payload_is_edited_in_the_editor_and_a_job_is_counted_before_it_begins() {
    let site = Site::sqlite();
    site.configure(
        "[queues.pay]\nhandler = { command = ['grep', '-q', '4111111111111111.*50'] }\nmax_attempts = 1\n\
         [jobs.fix]\nselect = \"SELECT 'a' AS key UNION SELECT 'b'\"\nhandler = { sql = 'SELECT 1' }",
    );
    site.ok(r#"queue add pay {"card":"4111111111111111","amount":5}"#);
    let mut console = Console::open(&site, "", 80, 24);
    console
        .shows("command-failed")
        .open_failures()
        .press(ENTER)
        .shows("E edit")
        .press("E")
        .shows(r#""card": "****1111""#);
    console.press(&[DOWN, DOWN, END, "0"].concat()).press(ESC).shows("Esc again drops your changes");
    console.confirm(CTRL_S, "amount: 5 -> 50").shows("R retry").press("R").shows("y confirm").press("y\r");
    site.wait_for_records(1, "Completed");
    console
        .shows("Finished")
        .press(ENTER)
        .press("N")
        .shows("Off hours")
        .press(ENTER)
        .shows("It has 2 records to do now");
}

#[test]
fn an_idle_console_writes_under_200_bytes_for_each_second_on_its_clock() {
    let site = Site::sqlite();
    site.configure(&[REFUNDS, HANGS].concat());
    site.write("inbox/.keep", "");
    let mut console = Console::open(&site, "", 200, 50);
    console.shows("Nothing needs attention");
    let (before, mut clocks) = (console.written.len(), std::collections::BTreeSet::new());
    crate::support::wait_until("ten ticks of its clock", || {
        clocks.insert(console.text().lines().next().unwrap().to_owned());
        clocks.len() > 10
    });
    assert!(console.written.len() - before < 2000, "{} bytes", console.written.len() - before);
}

#[test]
fn an_editor_does_not_undo_an_edit_that_was_made_while_it_was_open() {
    let site = Site::sqlite();
    site.configure("[queues.pay]\nhandler = { command = ['false'] }\nmax_attempts = 1");
    site.ok(r#"queue add pay --key 1 {"to":"A","amount":5}"#);
    site.drain();
    let mut console = Console::open(&site, "--attach", 120, 36);
    console.shows("command-failed").press(":1\r").shows("E edit").press("E").shows("It is JSON");
    site.ok(r#"record edit 1 {"to":"B","amount":5}"#);
    console.press(&[DOWN, DOWN, END, "0", CTRL_S].concat()).shows("has changed since the editor was opened");
    assert_eq!(site.json("record show 1")["payload"].to_string(), r#"{"to":"B","amount":5}"#);
}

#[test]
fn a_queue_that_was_edited_under_the_form_is_not_tuned() {
    let site = Site::sqlite();
    let settings = |threads| format!("[queues.pay]\nhandler = {{ sql = 'SELECT 1' }}\nthreads = {threads}");
    site.configure(&settings(3));
    let mut console = Console::open(&site, "", 120, 36);
    console.shows("1 node").press(":map\r").shows("C tune").press("C").shows("Tune queue pay");
    console.press("8\r").shows("From 3 threads");
    site.configure(&settings(20));
    site.ok("reload");
    console.press("y\r").shows("[queues.pay] has been edited");
    assert!(site.json("queue list")["tuned_until"].is_null());
}

#[test]
fn a_job_is_tuned_stopped_and_reactivated_on_the_map() {
    let site = Site::sqlite();
    site.configure("[jobs.fix]\nselect = \"SELECT 'a' AS key UNION SELECT 'b'\"\nhandler = { sql = 'SELECT 1' }");
    site.ok("job create fix --rate 0.001 --activate");
    let mut console = Console::open(&site, "", 120, 36);
    console.shows("BJ-1").press(":map\r").shows("job fix").press("/fix\r").shows("C tune").press("C");
    console.shows("Tune BJ-1").press("\t0.002\r").confirm("", "0.002 a second").shows("Tuned");
    console.confirm("S", "Stop BJ-1").shows("A reactivate").confirm("A", "it is tuned to 0.002 a second");
    console.shows("S stop");
    assert_eq!(site.json("case show BJ-1")["status"], "Open-Active");
}
