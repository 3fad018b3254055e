//! Whatever kills its node five times is set aside, alone.

use super::*;

/// It kills its node for as long as `poison` exists.
const KILLER: &str = "command = ['sh', '-c', 'if test -e poison; then kill -KILL $PPID; fi']";
const DIED: &str = "its node died 5 times";
/// An SQLite query that never ends.
const ENDLESS: &str = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";

on_both_databases!(a_flow_run_is_set_aside_and_another_queues_record_is_not);

fn poisoned(site: &Site, settings: &str) {
    site.configure(&format!("node_timeout = '1s'\n{settings}"));
    site.write("poison", "");
}

/// Starts nodes until one lives to be idle.
fn deaths(site: &Site) -> usize {
    (0..10).take_while(|_| site.run("serve --until-idle").code.is_none()).count()
}

fn mend(site: &Site, command: &str) {
    std::fs::remove_file(site.path("poison")).unwrap();
    site.ok(command);
    site.drain();
    site.ok("verify");
}

fn a_flow_run_is_set_aside_and_another_queues_record_is_not(site: Site) {
    poisoned(
        &site,
        &format!(
            "[flows.Bad]\nselect = 'SELECT 1 AS id'\nsteps = [{{ call = {{ {KILLER} }} }}]
             [queues.slow]\nhandler = {{ command = ['sleep', '1'] }}"
        ),
    );
    site.ok("queue add slow {}");
    site.ok("flow run Bad");
    assert_eq!(deaths(&site), 5);
    assert_eq!(site.ends_in("slow"), ["completed"]);
    site.needs_attention(&["case-failed", "DF-1", DIED]);
    mend(&site, "case retry DF-1 --yes");
    assert_eq!(site.shown("DF-1")["status"], "Resolved-Completed");
}

#[test]
fn a_record_whose_flow_makes_a_call_is_set_aside() {
    let site = Site::sqlite();
    poisoned(&site, &format!("[flows.Bad]\nsteps = [{{ call = {{ {KILLER} }} }}]\n[queues.q]\nhandler.flow = 'Bad'"));
    site.ok("queue add q {}");
    assert_eq!(deaths(&site), 5);
    assert_eq!(site.ends_in("q"), ["node-crashed"]);
}

#[test]
fn an_ingestion_is_set_aside() {
    let site = Site::sqlite();
    poisoned(
        &site,
        &format!(
            "[listeners.inbox]\nkind = 'file'\nfolder = 'in'\nflow = 'Bad'\nsettle = '50ms'
             [flows.Bad]\nsteps = [{{ call = {{ {KILLER} }} }}]"
        ),
    );
    site.write("in/a.csv", "id,name\n1,Ada\n");
    assert_eq!(deaths(&site), 5);
    site.needs_attention(&["IN-1", DIED]);
    mend(&site, "case retry IN-1 --yes");
    assert_eq!(site.shown("IN-1")["status"], "Resolved-Completed");
}

#[test]
fn a_job_whose_select_is_in_five_crashes_stops() {
    let site = Site::sqlite();
    site.database.sql(&format!("CREATE VIEW keys (key) AS {ENDLESS}"));
    poisoned(&site, &format!("[jobs.bad]\nselect = 'SELECT key FROM keys'\n{SINK}"));
    site.ok("job create bad --activate --auto-complete when-done --yes");
    for crashes in 0..5 {
        let node = site.serve();
        site.comes_to(1, &format!("bq_tickets WHERE state = 'running' AND crashes = {crashes}"));
        node.kill();
    }
    site.drain();
    site.needs_attention(&["case-stopped", "BJ-1", DIED]);
    site.database.sql("DROP VIEW keys; CREATE VIEW keys (key) AS SELECT 1");
    mend(&site, "case reactivate BJ-1 --yes");
    assert_eq!(site.ends_in("jobs"), ["completed"]);
}

#[test]
fn a_case_is_set_aside_without_its_batch() {
    let site = Site::sqlite();
    poisoned(
        &site,
        "[cases.gate]\nprefix = 'G'\nsteps = [{ wait = '1h' }]
         [cases.c]\nprefix = 'C'\nsteps = [{ wait_for = { case = 'gate' } }]",
    );
    site.ok("case open gate {}");
    (0..3).for_each(|_| drop(site.ok(r#"case open c {"gate":"G-1"}"#)));
    site.ok("case run-now G-1 --yes");
    site.database.sql(&format!(
        "CREATE TRIGGER hang BEFORE UPDATE OF body ON bq_cases WHEN NEW.id = 'C-2'
         BEGIN SELECT * FROM ({ENDLESS}); END"
    ));
    for crashes in 1..=5 {
        let node = site.serve();
        site.comes_to(crashes, "bq_case_attempts WHERE case_id = 'C-2'");
        node.kill();
    }
    site.drain();
    let statuses = || site.database.column("SELECT status FROM bq_cases WHERE name = 'c' ORDER BY id");
    assert_eq!(statuses(), ["Resolved-Completed", "Open-Stopped", "Resolved-Completed"]);
    site.needs_attention(&["case-stopped", "C-2", DIED]);
    site.ok("verify");
    site.database.sql("DROP TRIGGER hang");
    mend(&site, "case reactivate C-2 --yes");
    assert_eq!(statuses(), ["Resolved-Completed"; 3]);
}
