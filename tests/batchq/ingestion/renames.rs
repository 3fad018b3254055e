//! A listener that gets another name, or another folder.

use super::*;

on_both_databases!(
    a_renamed_listener_takes_nothing_again,
    a_renamed_listener_finishes_its_cases,
    a_renamed_listener_puts_away_the_files_of_a_cancelled_case,
    listeners_that_share_a_folder_each_take_a_file_once,
);

const INSERT: &str = "table = 't'\noperation = 'insert'";

fn edit(site: &Site, from: &str, to: &str) {
    site.write("batchq.toml", site.read("batchq.toml").replace(from, to));
}

fn a_renamed_listener_takes_nothing_again(site: Site) {
    loading(&site, "id BIGINT", "on_success = 'leave'", INSERT);
    send(&site, "a.csv", "id\n1\n");
    edit(&site, "[listeners.in]", "[listeners.payments]");
    site.drain();
    assert_eq!(cases(&site).len(), 1);
    send(&site, "b.csv", "id\n1\n");
    failed(&site, "b.csv", "the same content as a.csv of IN-1");

    // It keeps its memory in another folder too, and a new listener with its old name gets none of it.
    edit(&site, "folder = 'in'", "folder = 'moved'");
    edit(
        &site,
        "[flows.Load]",
        "[listeners.in]\nkind = 'file'\nfolder = 'other'\nflow = 'Load'\nsettle = '10ms'\n[flows.Load]",
    );
    site.write("moved/c.csv", "id\n1\n");
    site.write("other/d.csv", "id\n1\n");
    site.drain();
    failed(&site, "c.csv", "the same content as a.csv of IN-1");
    completed(&site, "d.csv");
}

fn a_renamed_listener_finishes_its_cases(site: Site) {
    loading(&site, "id BIGINT", "tokens = true", INSERT);
    for (name, id) in [("a", "x"), ("b", "y")] {
        site.write(&format!("in/{name}.tok"), "");
        send(&site, &format!("{name}.csv"), format!("id\n{id}\n"));
    }
    send(&site, "c.csv", "id\n3\n");
    site.write("in/error/IN-1/a.csv", "id\n1\n");
    site.write("in/error/IN-2/b.csv", "id\n2\n");
    site.ok("case retry IN-1 --yes");

    edit(&site, "[listeners.in]", "[listeners.payments]");
    site.ok("case retry IN-2 --yes");
    send(&site, "c.tok", "");
    assert_eq!(rows(&site, "SELECT id FROM t ORDER BY id"), ["1", "2", "3"]);
    assert_eq!(cases(&site).len(), 3);
    site.ok("verify");
    let _node = site.serve();
    site.comes_right();
}

fn a_renamed_listener_puts_away_the_files_of_a_cancelled_case(site: Site) {
    loading(&site, "id BIGINT", "tokens = true", INSERT);
    send(&site, "a.csv", "id\n1\n");
    site.ok("case cancel IN-1 --yes");

    edit(&site, "[listeners.in]", "[listeners.payments]");
    site.drain();
    assert_eq!(site.read("in/error/IN-1/a.csv"), "id\n1\n");
    assert_eq!((cases(&site).len(), &case(&site, "a.csv")["status"]), (1, &"Resolved-Cancelled".into()));
    assert_eq!(rows(&site, "SELECT id FROM bq_tickets WHERE state NOT IN ('completed', 'cancelled')"), [""; 0]);
    site.ok("verify");
}

fn listeners_that_share_a_folder_each_take_a_file_once(site: Site) {
    let second = "[listeners.copy]\nkind = 'file'\nfolder = 'in'\nqueue = 'q'\nsettle = '10ms'\non_success = 'leave'
        [queues.q]\nhandler = { sql = 'SELECT 1' }";
    loading(&site, "id BIGINT", "on_success = 'leave'", &format!("{INSERT}\n{second}"));
    send(&site, "a.csv", "id\n1\n");
    edit(&site, "[listeners.in]", "[listeners.a]");
    edit(&site, "[listeners.copy]", "[listeners.b]");
    site.drain();
    assert_eq!(cases(&site).len(), 2);
    assert_eq!(rows(&site, "SELECT id FROM t"), ["1"]);
    assert_eq!(site.outcomes(), ["Completed - 1"]);
}
