//! `diff`.

use serde_json::{Value, json};

use super::field;
use crate::support::{Site, assert_has, files_under, wait_until};

on_both_databases!(it_names_the_open_work_that_is_touched_and_changes_nothing, a_database_that_is_not_set_up_is_said);

/// The lines of its text, between these two configurations.
#[track_caller]
fn between(site: &Site, old: &str, new: &str) -> String {
    site.write("batchq.toml", old);
    site.write("new.toml", new);
    site.ok("diff new.toml --offline")
}

#[test]
fn it_gives_old_and_new_values_and_no_secret() {
    let site = Site::sqlite();
    let long = "x".repeat(200);
    let text = |word: &str, more: &str| {
        format!(
            "[access_groups.g]\ndatabase = 'postgres://u:hunter2{word}@h/d'\nenv.A = 'hunter2{word}'\n\
             [queues.a]\nhandler.sql = 'SELECT {word}, {long}, {word}'\n{more}"
        )
    };
    let added = "[queues.new]\nhandler = { http = 'https://u:hunter2@h/?key=hunter2', headers.X-Key = 'hunter2' }";
    let old = text("one", "threads = 2\nrate = 5\n[queues.gone]\nhandler.command = ['pay', '--token', 'hunter2']");
    let shown = between(&site, &old, &text("two", &format!("threads = 8\nmask = true\n{added}")));
    assert_has(
        &shown,
        &[
            "changed access_groups.g.database: a secret has changed",
            "changed access_groups.g.env.A: a secret has changed",
            "changed queues.a.threads: 2 -> 8",
            "added   queues.a.mask: true",
            "removed queues.a.rate: 5",
            "removed queues.gone: ",
            "added   queues.new: ",
            &format!("SELECT two, {long}, two"),
            "Open work was not looked at.\nA reload can apply this.",
        ],
    );
    let answer = site.json("diff new.toml --offline");
    assert!(!shown.contains("hunter2") && !answer.to_string().contains("hunter2"), "{shown}{answer}");
    let threads = json!({ "section": "queues.a", "key": "queues.a.threads", "change": "changed", "old": 2, "new": 8 });
    assert!(answer["changes"].as_array().unwrap().contains(&threads), "{answer}");
    assert_eq!([&answer["apply"], &answer["work"]], [&json!("reload"), &Value::Null]);
}

#[test]
fn steps_go_by_name() {
    let case = |steps: &[&str]| {
        let steps = steps.iter().map(|step| step.split_once(' ').unwrap());
        let steps = String::from_iter(steps.map(|(name, wait)| format!("{{ name = '{name}', wait = '{wait}' }},")));
        format!("[cases.c]\nprefix = 'C'\nsteps = [{steps}]")
    };
    let old = case(&["a 1d", "b 1d", "c 1d", "d 1d", "gone 1d"]);
    let shown = between(&Site::sqlite(), &old, &case(&["new 1d", "b 1d", "c 2d", "d 1d", "a 1d"]));
    let expected = [
        r#"removed cases.c.steps.gone: { name = "gone", wait = "1d" }"#,
        r#"added   cases.c.steps.new: { name = "new", wait = "1d" }"#,
        r#"changed cases.c.steps.c.wait: "1d" -> "2d""#,
        "moved   cases.c.steps.a: from 1 to 5",
    ];
    assert_eq!(Vec::from_iter(shown.lines().take_while(|line| !line.is_empty())), expected);
}

#[test]
fn decision_tables_and_holidays_are_compared_by_what_they_hold() {
    let site = Site::sqlite();
    let settings = "database = 'sqlite://batchq.db'\ncalendars.uk.holidays_file = 'uk.csv'\n\
                    flows.f.steps = [{ decide = 'rates.csv' }]\ndecision_tables.owner = 'owner.csv'";
    site.ok("init --tables");
    let owner = site.read("owner.csv");
    for (folder, rates, holidays) in
        [("", "A,1\nB,2\nC,3", "2099-01-01\n2099-12-25"), ("next/", "B,2\nC,4\nD,5\nA,1", "2099-12-25\n2099-12-26")]
    {
        site.write(&format!("{folder}batchq.toml"), settings);
        site.write(&format!("{folder}rates.csv"), format!("if grade,then rate\n{rates}\n"));
        site.write(&format!("{folder}uk.csv"), holidays);
    }
    site.write("next/owner.csv", owner.trim_end().rsplit_once('\n').unwrap().0);
    assert_has(
        site.ok("diff next/batchq.toml --offline"),
        &[
            r#"removed calendars.uk.holidays: ["2099-01-01"]"#,
            r#"added   calendars.uk.holidays: ["2099-12-26"]"#,
            r#"removed flows.f: rates.csv, line 4: { "if grade" = "C", "then rate" = "3" }"#,
            r#"added   flows.f: rates.csv, line 3: { "if grade" = "C", "then rate" = "4" }"#,
            "moved   flows.f: rates.csv, line 2: from 3 to 2",
            "removed decision_tables: owner, line",
            "A reload can apply this.",
        ],
    );
    std::fs::remove_file(site.path("next/owner.csv")).unwrap();
    assert_has(site.ok("diff next/batchq.toml --offline"), &["was not compared", "A node would refuse this"]);
}

#[test]
fn it_tells_a_reload_from_a_restart_and_a_refusal() {
    let site = Site::sqlite();
    let uat = "environment = 'UAT'\ndatabase = 'sqlite://uat.db'\n";
    for (new, expected) in [
        (format!("# Only a comment\n{uat}"), "Nothing differs."),
        (format!("{uat}node_timeout = '1m'"), "needs a restart: node_timeout differs."),
        (uat.replace("UAT", "PROD"), "A node would refuse this: this database belongs to UAT, and it names PROD."),
        (uat.replace("UAT", "PROD").replace("uat", "prod"), "needs a restart: database differs; this database belongs"),
    ] {
        assert_has(between(&site, uat, &new), &[expected]);
    }
    site.write("new.toml", "\nthreads = 1");
    assert_has(site.fails(2, "diff new.toml"), &["new.toml, line 2"]);
}

fn a_database_that_is_not_set_up_is_said(site: Site) {
    site.write("new.toml", "include = ['batchq.toml']\nkeep_days = 3");
    let before = files_under(&site.path(""));
    for command in ["diff new.toml", "diff new.toml", "diff new.toml --database postgres://u:hunter2@127.0.0.1:1/none"]
    {
        let output = site.run(command);
        assert!(output.code == Some(1) && !output.stderr.contains("hunter2"), "{output:?}");
        assert_has(output.stdout, &["added   keep_days: 3", "Open work is not known"]);
    }
    let answer: Value = serde_json::from_str(&site.run("diff new.toml --json").stdout).unwrap();
    assert!(answer["work"].is_null() && answer["database_error"].is_string(), "{answer}");
    assert_eq!(files_under(&site.path("")), before);
}

const LIVE: &str = r#"
access_groups.core.url = "https://uat.example"
queues.failing = { handler.sql = "DELETE FROM missing", max_attempts = 1 }
queues.web = { handler.http = "/pay", access_group = "core" }
queues.same.handler.sql = "SELECT 1"
queues.later.handler.sql = "SELECT 1"
jobs.fix = { select = "SELECT 1 AS id", handler.sql = "SELECT 2" }
jobs.old = { select = "SELECT 1 AS id", handler.command = ["false", "before"] }
queues.jobs.max_attempts = 1
flows.copy = { select = "SELECT 1 AS id", to = [{ queue = "same" }] }
listeners.inbox = { kind = "manifest", folder = "in", poll = "50ms", tokens = true }
cases.loan = { prefix = "LN", steps = [{ name = "cool", wait = "1d" }, { run = "later" }] }
"#;

fn it_names_the_open_work_that_is_touched_and_changes_nothing(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT)");
    site.configure(&format!("{LIVE}flows.load = {{ table = 't', key = 'id' }}"));
    let files = "<files><file><name>late.csv</name><recordCount>1</recordCount></file></files>";
    let manifest =
        format!("<manifest><processType>load</processType><totalRecordCount>1</totalRecordCount>{files}</manifest>");
    site.write("in/manifest.xml", manifest);
    site.write("in/manifest.xml.tok", "");
    site.ok("job create old --activate --yes");
    site.ok("queue add failing {}");
    let node = site.serve();
    site.wait_for_records(2, "failed");
    wait_until("the ingestion", || !site.list("case list --kind ingest --open").is_empty());
    site.write("edited.toml", "include = ['batchq.toml']\nkeep_days = 1");
    assert_has(site.ok("diff batchq.toml --config edited.toml"), &["runs another configuration"]);
    node.stop();
    for command in [
        "queue add failing {}",
        "queue add web {}",
        "queue add same {}",
        "case open loan {}",
        "job create fix --activate --yes",
        "flow run copy",
    ] {
        site.ok(command);
    }
    assert_has(site.ok("diff batchq.toml"), &["No open work is touched in ", "Nothing differs."]);

    let edits = [
        ("queues.failing", "# "),
        ("queues.later", "# "),
        (r#"{ name = "cool", wait = "1d" }, { run = "later" }"#, "{ resolve = 'done' }"),
        ("uat.example", "prod.example"),
        ("SELECT 2", "SELECT 3"),
        ("AS id\", to", "AS id, 2 AS n\", to"),
        ("before", "after"),
        ("50ms", "1s"),
    ];
    site.write("new.toml", edits.iter().fold(site.read("batchq.toml"), |text, (old, new)| text.replace(old, new)));
    let audit = site.list("audit");
    let answer = site.json("diff new.toml");
    assert_eq!(
        field(answer["work"].as_array().unwrap(), "message"),
        [
            "jobs.old changes, and has 0 unfinished records and 1 failed",
            "queues.failing is removed, and has 1 unfinished record and 1 failed",
            "queues.web is touched by the change to access_groups.core, and has 1 unfinished record and 0 failed",
            "cases.loan changes, and has 1 open case at cool; the old steps stay in use, and the new lack this one",
            "jobs.fix changes, and has 1 open case (BJ-2); no node runs such a case until `case change` gives it the new definition",
            "jobs.old changes, and has 1 open case (BJ-1); no node runs such a case until `case change` gives it the new definition",
            "flows.copy changes, and has 1 open run (DF-1)",
            "listeners.inbox changes, and has 1 open case (IN-1)",
        ]
    );
    assert_has(
        site.ok("diff new.toml --read-only"),
        &["[queues.later] is not in the file, and is still needed by 1 open case"],
    );
    assert_eq!(site.list("audit"), audit);
}
