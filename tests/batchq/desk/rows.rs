//! What tables, details, CSV and JSON say of the same rows.

use super::*;
use crate::support::assert_has;

on_both_databases!(records_are_listed_by_when_they_were_queued);

fn records_are_listed_by_when_they_were_queued(site: Site) {
    site.configure(BROKEN);
    fail(&site, 3);
    for (id, days) in [(1, 5), (2, 2)] {
        let earlier = days * 24 * 3_600_000;
        site.database.sql(&format!("UPDATE bq_records SET created_at = created_at - {earlier} WHERE id = {id}"));
    }
    let ids = |options: &str| lines(&site.list(format!("record list {options}")), "id");
    assert_eq!(ids("--since 1d"), ["3"]);
    assert_eq!(ids("--since 3d --failed --queue work"), ["2", "3"]);
    assert_eq!(ids("--since 3d --reverse --limit 1"), ["3"]);
    assert_eq!(ids("--since 3d --until 1d"), ["2"]);

    let second = text(&site.json("record show 2")["created_at"]);
    assert_eq!(ids(&format!("--since {second}")), ["2", "3"]);
    assert_eq!(ids(&format!("--until {second}")), ["1"]);
    assert_has(site.fails(1, "record list --since soon"), &["'soon' is not a time"]);
}

#[test]
fn people_see_a_currencys_letters_and_programs_what_is_stored() {
    let site = Site::sqlite();
    import(&site, &[format!("7001,ReviewDisputeResponse,{},1234.50,840,Streamly", in_days(2))]);
    for command in ["dispute list", "dispute show 7001", "work list", "find 7001", "find streamly"] {
        assert_has(site.ok(command), &["1234.50 USD"]);
    }
    assert_eq!(site.json("dispute show 7001")["currency"], "840");
    assert_has(site.ok("dispute list --csv"), &[",1234.50,840,"]);
}

#[test]
fn what_is_printed_is_whole_plain_and_in_the_sites_time() {
    let site = Site::sqlite();
    site.configure(&format!("timezone = 'Asia/Tokyo'\n{BROKEN}"));
    let payload = format!(r#"{{"note":"{}"}}"#, "word ".repeat(5000));
    site.ok(["queue", "add", "work", &payload]);
    site.drain();
    site.database.sql("UPDATE bq_records SET created_at = 1767225600000");
    assert_has(site.ok("record show 1"), &["Record 1\n", "2026-01-01 09:00:00", &payload]);

    let alert = text(&alert(&site, "failed-records")["id"]);
    assert_has(site.ok("alert list"), &[&format!("\n{alert}  ")]);
    for command in ["record show 1", "record list", "queue list", "failures", "report", "graphs"] {
        let printed = site.ok(command);
        assert!(printed.lines().count() > 1 && printed.is_ascii(), "{command}: {printed}");
    }
}

#[test]
fn a_listener_has_a_source() {
    let site = Site::sqlite();
    site.configure(&format!("{BROKEN}[listeners.drop]\nkind = 'file'\nfolder = 'inbox'\nqueue = 'work'"));
    let listener = site.json("listener list");
    assert!(text(&listener["source"]).ends_with("inbox") && listener.get("folder").is_none(), "{listener}");
    assert_has(site.ok("listener list"), &["SOURCE", "inbox"]);
    assert_has(site.ok("listener list --csv"), &["name,kind,source,"]);
}

#[test]
fn a_cases_status_comes_first_and_its_rejects_are_a_table() {
    let site = Site::sqlite();
    site.database.sql("CREATE TABLE t (id BIGINT)");
    site.configure(
        "[flows.F]\nselect = 'SELECT 1 AS id UNION ALL SELECT 2; -- done'\ntolerance = 1
         steps = [{ reject_if = 'id == 2', reason = 'even' }]\nto = [{ table = 't', key = ['id'] }]",
    );
    site.ok("flow run F");
    site.drain();
    let shown = site.ok("case show DF-1");
    assert!(shown.starts_with("DF-1 F\nStatus") && !shown.contains("\nError"), "{shown}");
    assert_has(shown, &["Resolved-Completed", "\nFILE  LINE  REASON\n", "2     even"]);
}
