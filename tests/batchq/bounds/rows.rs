//! Rows of flows, jobs, tables and files.

use super::*;
use crate::{flows::numbers, handlers::service::Service, support::Backend};

on_both_databases!(
    a_selects_wide_rows_are_bounded,
    rows_that_a_lookup_makes_wide_are_bounded,
    a_jobs_row_that_is_too_large_fails_alone,
    an_outbox_that_turns_wide_is_bounded,
);

const RUN_DONE: &str = "bq_cases WHERE status = 'Resolved-Completed'";

/// An SQL expression.
fn text_of(site: &Site, length: impl std::fmt::Display) -> String {
    match site.database.backend {
        Backend::Sqlite => format!("printf('%.*c', {length}, 'x')"),
        Backend::Postgres => format!("repeat('x', CAST({length} AS INTEGER))"),
    }
}

fn a_selects_wide_rows_are_bounded(site: Site) {
    site.database.sql("CREATE TABLE lengths (id BIGINT PRIMARY KEY, length BIGINT)");
    site.configure(&format!(
        r#"[flows.Wide]
           select = "{} SELECT i AS id, {} AS note FROM n"
           steps = [{{ set = {{ length = 'len(note)' }} }}]
           to = [{{ table = 'lengths', key = ['id'] }}]"#,
        numbers(ROWS),
        text_of(&site, MIB)
    ));
    site.ok("flow run Wide");
    let node = site.serve();
    site.comes_to(1, RUN_DONE);
    stays_small(node);
    assert_eq!(site.database.number("SELECT count(*) FROM lengths WHERE length = 1048576"), ROWS as i64);
}

/// So many of 1 MiB are over the limit by their text alone.
const ROWS: usize = 300;

fn rows_that_a_lookup_makes_wide_are_bounded(site: Site) {
    site.database.sql("CREATE TABLE lengths (id BIGINT PRIMARY KEY, length BIGINT)");
    site.configure(&format!(
        r#"[queues.live]
           handler = {{ flow = 'Grow' }}
           [flows.Grow]
           select = "{} SELECT i AS id FROM n"
           steps = [{{ lookup = "SELECT {} AS note" }}, {{ set = {{ length = 'len(note)', note = 'null' }} }}]
           to = [{{ table = 'lengths', key = ['id'] }}]"#,
        numbers(ROWS),
        text_of(&site, MIB)
    ));
    site.ok("flow run Grow");
    site.add_all("live", (1..=10).map(|id| format!(r#"{{"id":-{id}}}"#)));
    let node = site.serve();
    site.comes_to(ROWS + 10, "lengths WHERE length = 1048576");
    stays_small(node);
}

#[test]
fn a_chunk_that_its_calls_make_too_heavy_repeats_no_call() {
    let site = Site::sqlite();
    let service = Service::start(0, |_| (200, payload(0, ZEROS, MIB / 4)));
    site.database.sql("CREATE TABLE lengths (id BIGINT PRIMARY KEY, length BIGINT)");
    site.configure(&format!(
        r#"[flows.Ask]
           select = "{} SELECT i AS id FROM n"
           steps = [
             {{ call = {{ http = '{}', json = 'id' }}, as = 'answer', at_once = 3 }},
             {{ set = {{ length = 'len(answer.list)' }} }},
           ]
           to = [{{ table = 'lengths', key = ['id'] }}]"#,
        numbers(24),
        service.url
    ));
    site.ok("flow run Ask");
    let node = site.serve();
    site.comes_to(1, RUN_DONE);
    stays_small(node);
    let mut asked = Vec::from_iter(service.calls().iter().map(|call| call.body.parse::<usize>().unwrap()));
    asked.sort();
    assert_eq!(asked, Vec::from_iter(1..=24));
    assert_eq!(site.database.number("SELECT count(*) FROM lengths WHERE length > 100000"), 24);
    site.ok("verify");
}

fn a_jobs_row_that_is_too_large_fails_alone(site: Site) {
    site.configure(&format!(
        "[jobs.wide]\nselect = \"{} SELECT i AS key, {} AS note FROM n\"\n{SINK}",
        numbers(12),
        text_of(&site, format!("CASE i WHEN 2 THEN {MIB} ELSE {} END", MIB - 100))
    ));
    site.ok("job create wide --activate --auto-complete when-done --yes");
    let node = site.serve();
    site.comes_to(1, "bq_cases WHERE status = 'Pending-Completion'");
    stays_small(node);
    let mut expected = ["completed"; 12];
    expected[1] = "payload-too-large";
    assert_eq!(site.ends_in("jobs"), expected);
    site.ok("verify");
}

fn an_outbox_that_turns_wide_is_bounded(site: Site) {
    site.database.sql(&format!(
        "CREATE TABLE outbox (id BIGINT PRIMARY KEY, note TEXT); {} INSERT INTO outbox SELECT i, {} FROM n",
        numbers(860),
        text_of(&site, format!("CASE WHEN i > 848 THEN {} ELSE 1 END", MIB - 100))
    ));
    site.configure(&format!("[queues.q]\n{SINK}\n[listeners.outbox]\nkind = 'table'\ntable = 'outbox'\nqueue = 'q'"));
    let node = site.serve();
    site.comes_to(860, "bq_tickets WHERE state = 'completed'");
    stays_small(node);
}

#[test]
fn a_files_row_that_makes_no_record_is_rejected_alone() {
    let site = Site::sqlite();
    site.configure(&format!(
        "[queues.q]\n{SINK}\n[listeners.inbox]\nkind = 'file'\nfolder = 'in'\nqueue = 'q'\nsettle = '50ms'\nkey = 'id'"
    ));
    let rows =
        [payload(1, ZEROS, MIB), payload(2, "1234567,", MIB + 1), nested(100), nested(101), payload(3, ZEROS, 4 * MIB)];
    site.write("in/a.jsonl", rows.join("\n"));
    site.write("in/b.json", format!("[{},\n{}]", nested(200), nested(2)));
    let node = site.serve();
    site.comes_to(2, RUN_DONE);
    site.comes_to(3, "bq_tickets WHERE state = 'completed'");
    stays_small(node);
    let rejects = format!("{}{}", site.shown("IN-1")["rejects"], site.shown("IN-2")["rejects"]);
    let count = |words| rejects.matches(words).count();
    assert_eq!(["limit of 1 MiB", "over 100 deep", "600,000 names and values"].map(count), [1, 2, 1], "{rejects}");
}

#[test]
fn a_flow_takes_a_files_longest_and_heaviest_rows() {
    let site = Site::sqlite();
    site.database.sql("CREATE TABLE lengths (id BIGINT PRIMARY KEY, length BIGINT)");
    site.configure(
        "[listeners.inbox]\nkind = 'file'\nfolder = 'in'\nflow = 'Count'\nsettle = '50ms'
         [flows.Count]\nsteps = [{ set = { length = 'len(list)' } }]\nto = [{ table = 'lengths', key = ['id'] }]",
    );
    let long = format!(r#"{{"id":0,"list":["{}"]}}"#, "x".repeat(8 * MIB - 100));
    let rows = [long].into_iter().chain((1..=6).map(|id| payload(id, ZEROS, 1_199_000)));
    site.write("in/a.jsonl", Vec::from_iter(rows).join("\n"));
    let node = site.serve();
    site.comes_to(7, "lengths");
    stays_small(node);
}
