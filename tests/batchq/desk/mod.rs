//! An operator's shift: alerts, work, slips, approvals, search and reports.

mod alerts;
mod approvals;
mod finding;
mod night;
mod records;
mod reports;
mod rows;
mod shown;
mod work;

use std::{os::unix::process::CommandExt, process::Command};

use serde_json::Value;

use crate::support::{Process, Site};

/// Its records fail until the table `done` exists.
const BROKEN: &str = "[queues.work]\nhandler = { sql = 'INSERT INTO done (id) VALUES ($3)' }\nmax_attempts = 1\n";
const MEND: &str = "CREATE TABLE done (id BIGINT)";
/// More keys of `[attention]` may follow.
const PAGER: &str =
    "[queues.page]\nhandler = { sql = 'INSERT INTO pages VALUES ($3, $2)' }\n[attention]\nqueue = 'page'\n";
const PAGES: &str = "CREATE TABLE pages (id BIGINT, notice TEXT)";

fn add(site: &Site, count: usize) {
    assert_eq!(site.add_lines("work", "{}\n".repeat(count)).wait().code, Some(0));
}

fn fail(site: &Site, count: usize) {
    add(site, count);
    site.drain();
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Each object as these fields, with spaces between.
fn lines(objects: &[Value], fields: &str) -> Vec<String> {
    objects.iter().map(|object| Vec::from_iter(fields.split(' ').map(|name| text(&object[name]))).join(" ")).collect()
}

fn notices(site: &Site, rule: &str) -> Vec<Value> {
    let all = site.database.column("SELECT notice FROM pages ORDER BY id");
    all.iter()
        .map(|notice| serde_json::from_str::<Value>(notice).unwrap())
        .filter(|notice| notice["rule"] == rule)
        .collect()
}

fn alert(site: &Site, rule: &str) -> Value {
    site.list("alert list").into_iter().find(|alert| alert["rule"] == rule).unwrap_or_default()
}

fn me() -> String {
    nix::unistd::User::from_uid(nix::unistd::geteuid()).unwrap().unwrap().name
}

fn in_days(days: i64) -> String {
    (chrono::Utc::now().date_naive() + chrono::TimeDelta::days(days)).to_string()
}

/// Each row is a number, an assignment, a date to respond by, an amount, a currency and a merchant.
fn import(site: &Site, rows: &[String]) {
    let rows: String = rows.iter().map(|row| format!("issuer,13.2,{row}\n")).collect();
    site.write(
        "d.csv",
        format!("role,condition,visa_case_number,assignment,respond_by,amount,currency,merchant\n{rows}"),
    );
    site.ok("dispute import d.csv");
}

/// Has the user `nobody` propose something, and gives the approval's id. Only root can be another user, so for
/// anybody else the proposal is made over to that name.
fn proposed_by_another(site: &Site, arguments: &str) -> String {
    let arguments = format!("{arguments} --yes --json");
    if !nix::unistd::geteuid().is_root() {
        let id = text(&serde_json::from_str::<Value>(&site.ok(arguments)).unwrap()["approval"]);
        site.database.sql(&format!("UPDATE bq_approvals SET proposed_by = 'nobody' WHERE id = {id}"));
        return id;
    }
    let (nobody, binary) = (nix::unistd::User::from_name("nobody").unwrap().unwrap(), site.path("batchq"));
    if !binary.exists() {
        // That user may not see where it was built.
        std::fs::hard_link(Site::BINARY, &binary).or_else(|_| std::fs::copy(Site::BINARY, &binary).map(drop)).unwrap();
    }
    // SQLite's side files come and go, so one may be missed.
    Command::new("sh").args(["-c", "chmod -f a+rwX . batchq.*"]).current_dir(site.path("")).status().unwrap();
    let mut command = site.program(binary.to_str().unwrap());
    let output =
        Process::spawn(command.args(arguments.split(' ')).uid(nobody.uid.as_raw()).gid(nobody.gid.as_raw())).wait();
    assert_eq!(output.code, Some(0), "{output:?}");
    text(&serde_json::from_str::<Value>(&output.stdout).unwrap()["approval"])
}
