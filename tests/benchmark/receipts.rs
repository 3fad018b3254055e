//! What receipts cost: SQL in another database, against the same with `receipts = false`.

use crate::{record, rig, support::Backend};

const COUNT: usize = 50_000;
const INSERT: &str = "{ sql = 'INSERT INTO done VALUES (CAST($1 AS BIGINT))' }";

fn rate(backend: Backend, handler: &str, flow: &str, receipts: bool) -> f64 {
    let (site, other) = (rig::site(backend), rig::site(backend));
    other.database.sql("CREATE TABLE done (id BIGINT)");
    site.configure(&format!(
        "[access_groups.other]\ndatabase = '{}'\nreceipts = {receipts}\n[queues.q]\naccess_group = 'other'\nhandler = {handler}\n{flow}",
        other.database.url
    ));
    let lines: String = (0..COUNT).map(|id| format!("{{\"id\":{id}}}\n")).collect();
    assert_eq!(site.add_lines("q --key-field id", lines).wait().code, Some(0));
    rig::settle(&site);
    let (took, _) = rig::run_until_idle(&site);
    assert_eq!(other.database.number("SELECT count(*) FROM done"), COUNT as i64);
    COUNT as f64 / took
}

pub fn cost(backend: Backend, rounds: usize) {
    let table = "[flows.F]\naccess_group = 'other'\nto = [{ table = 'done' }]";
    let kinds = [("a SQL handler", INSERT, ""), ("a flow's table", "{ flow = 'F' }", table)];
    for (name, handler, flow) in std::iter::repeat_n(kinds, rounds).flatten() {
        let [with, without] = [true, false].map(|receipts| rate(backend, handler, flow, receipts));
        record(backend, &format!("Receipts for {name}"), "/s", with, without);
    }
}
