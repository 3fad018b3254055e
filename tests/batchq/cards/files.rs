//! What is pruned, temporary or half-written leaves nothing behind.

use serde_json::json;

use super::*;
use crate::support::wait_until;

#[test]
fn what_is_pruned_leaves_sqlites_file() {
    let site = Site::sqlite();
    site.configure("retention = '1s'\n[queues.work]\nhandler = { sql = 'SELECT 1' }");
    let lines =
        String::from_iter((0..2000).map(|number| format!("{}\n", json!({ "name": format!("customer-{number}") }))));
    assert_eq!(site.add_lines("work --key-field name", lines).wait().code, Some(0));
    let _node = site.serve();
    wait_until("the records to be pruned", || site.list("record list").is_empty());
    wait_until("the file to be without them", || !stored(&site).contains("customer-"));
}

/// The file is written, and then waits for a table in a database that the test keeps locked.
#[test]
fn a_kill_leaves_no_part_of_a_file_that_has_not_appeared() {
    let site = Site::sqlite();
    let other = site.second_database();
    other.sql("CREATE TABLE paid (card TEXT)");
    site.configure(&format!(
        "access_groups.crm.database = '{}'\nqueues.pay.handler = {{ flow = 'Pay' }}
        flows.Pay.to = [{{ file = 'out/pay.csv' }}, {{ table = 'paid', access_group = 'crm' }}]",
        other.url
    ));
    site.ok(["queue", "add", "pay", &json!({ "card": card(1) }).to_string()]);
    let mut lock = other.connect();
    lock.sql("BEGIN IMMEDIATE");
    let node = site.serve();
    let descriptors = PathBuf::from(format!("/proc/{}/fd", node.id()));
    wait_until("the file to be written", || {
        let mut open = fs::read_dir(&descriptors).unwrap().flatten().map(|entry| entry.path());
        open.any(|file| {
            file.read_link().is_ok_and(|to| to.starts_with(site.path("out"))) && bytes_of(&file).contains(&card(1))
        })
    });
    node.kill();
    assert_eq!(files_under(&site.path("out")), Vec::<PathBuf>::new());
}

#[test]
fn a_temporary_file_is_encrypted() {
    use std::io::Write;
    let mut site = Site::sqlite();
    fs::create_dir(site.path("tmp")).unwrap();
    site.environment.push(("TMPDIR".into(), site.path("tmp").into()));
    site.configure("[queues.work]\nhandler = { sql = 'SELECT 1' }");
    let (reader, mut writer) = std::io::pipe().unwrap();
    let adding = crate::support::Process::spawn(site.command("queue add work -").stdin(reader));
    writer.write_all(format!("{}\n", card(1)).repeat(20_000).as_bytes()).unwrap();
    let open = fs::read_dir(format!("/proc/{}/fd", adding.id())).unwrap().flatten().map(|entry| entry.path());
    let spooled = String::from_iter(
        open.filter(|file| file.read_link().is_ok_and(|to| to.starts_with(site.path("tmp"))))
            .map(|file| bytes_of(&file)),
    );
    assert!(spooled.len() > 100_000 && !spooled.contains(&card(1)));
    adding.kill();
    assert_eq!(files_under(&site.path("tmp")), Vec::<PathBuf>::new());
}
