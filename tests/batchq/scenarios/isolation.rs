//! A test contacts nothing, changes nothing, and gives the same result each time.

use std::{collections::BTreeMap, fs, io::ErrorKind, net::TcpListener, os::unix::fs::PermissionsExt, path::PathBuf};

use crate::support::{Site, files_under};

/// Each `PORT` becomes that of another listener of the test's.
const EVERYTHING: &str = r#"
database = "postgres://batchq@127.0.0.1:PORT/own"
key_file = "real.key"
log_folder = "logs"
smtp = { host = "127.0.0.1", port = PORT, tls = "none", from = "batchq@bank.example" }
attention.email = ["ops@bank.example"]
brokers.mq.url = "amqp://127.0.0.1:PORT"
repositories.partner = { url = "sftp://bank@127.0.0.1:PORT/in", password_env = "UNSET", known_hosts = "hosts" }
repositories.bucket = { url = "s3://files/out", endpoint = "http://127.0.0.1:PORT", key_id_env = "UNSET", secret_env = "UNSET" }
visa.issuer = { role = "issuer", url = "http://127.0.0.1:PORT/api", user = "u", password_env = "UNSET", queues = ["INCOMING_BQ_REJECTS"] }

[access_groups]
ledger.database = "postgres://ledger@127.0.0.1:PORT/ledger"
crm.database = "sqlite://crm.db"
core.url = "http://127.0.0.1:PORT/api"
core.auth.oauth2 = { token_url = "http://127.0.0.1:PORT/token", client_id = "c", secret_env = "UNSET" }

[queues]
post = { access_group = "ledger", handler.sql = "INSERT INTO entries VALUES ($2)", on_completed = "call" }
call = { access_group = "core", handler.http = "/entries", on_completed = "script" }
script = { handler.command = ["./touch.sh"], on_completed = "letter" }
letter = { handler.mail = { to = "a@bank.example", subject = "s", text = "t" }, on_completed = "publish" }
publish.handler.jms = { broker = "mq", to = { queue = "out" } }

[listeners]
local = { kind = "file", folder = "FOLDER/inbox", queue = "post" }
remote = { kind = "file", repository = "partner", folder = "daily", flow = "Load" }
hook = { kind = "http", listen = "127.0.0.1:PORT", token_env = "UNSET", queue = "post" }
outbox = { kind = "table", access_group = "ledger", table = "outbox", queue = "post" }
broker = { kind = "jms", broker = "mq", source = { queue = "in" }, queue = "post" }
mailbox = { kind = "email", url = "imap://127.0.0.1:PORT", auth = { user = "u", password_env = "UNSET" }, attachments = "FOLDER/saved", queue = "post" }

[flows.Load]
access_group = "crm"
steps = [
  { lookup = "SELECT tier FROM tiers WHERE id = $1", params = ["id"], access_group = "ledger" },
  { call = { http = "http://127.0.0.1:PORT/score" } },
]
to = [
  { table = "customers", key = ["id"] },
  { file = "FOLDER/out/a.csv" },
  { file = "../b.csv" },
  { file = "c.csv.pgp", repository = "bucket", encrypt = { to = "absent.asc" } },
]

[jobs.fix]
access_group = "ledger"
select = "SELECT id AS key FROM entries"
handler = { command = ["./touch.sh"] }

[schedules.nightly]
cron = "0 0 * * *"
at_start = true
handler = { http = "http://127.0.0.1:PORT/nightly" }
"#;

const SCENARIO: &str = r#"steps = [
  { answer = "Load.lookup", result = { tier = "gold" } },
  { answer = "fix.select", result = [{ key = 1 }, { key = 2 }] },
  { answer = "call", fail = "http-401", times = 1 },
  { file = "a.csv", text = "id,name\n1,a\n2\n", listener = "local" },
  { file = "b.csv", text = "id\n1\n", listener = "remote" },
  { deliver = { id = 2 }, listener = "hook" },
  { deliver = { id = 3 }, listener = "outbox" },
  { deliver = { id = 4 }, listener = "broker" },
  { deliver = { subject = "5", attachments = "a.toml" }, listener = "mailbox" },
  { deliver = { VisaCaseNumber = 1, AccountNumber = "4111111111111111" }, visa = "issuer" },
  { run = ["job", "create", "fix", "--auto-complete", "when-done", "--activate"] },
  { run = ["record", "retry", "--queue", "call"] },
  { run = ["case", "rejects", "IN-1", "--to", "FOLDER/rejects"] },
  { advance = "2d" },
  { calls = "publish", that = "len(calls) == 5" },
  { calls = "Load", that = "len(calls) == 6" },
  { calls = "fix", that = "len(calls) == 2" },
  { calls = "nightly", that = "len(calls) == 3" },
  { calls = "issuer", that = "some(calls, #.operation == 'SIMarkBatchQueueItemAsRead')" },
  { calls = "mail", that = "len(calls) > 0" },
  { expect = ["record", "list"], that = "len(rows) > 25" },
  { expect = ["case", "list"], that = "len(rows) > 3" },
  { expect = ["audit"], that = "len(rows) > 2" },
  { expect = ["status"], that = "len(nodes) == 1" },
]"#;

fn site_with_everything() -> (Site, Vec<TcpListener>) {
    let site = Site::sqlite();
    let in_site = |text: &str| text.replace("FOLDER", site.path("real").to_str().unwrap());
    let mut listeners = Vec::new();
    let mut config = in_site(EVERYTHING);
    while config.contains("PORT") {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        config = config.replacen("PORT", &listener.local_addr().unwrap().port().to_string(), 1);
        listeners.push(listener);
    }
    site.write("project/batchq.toml", config);
    site.write("project/tests/a.toml", in_site(SCENARIO));
    site.write("project/crm.db", "");
    site.write("real/inbox/waiting.csv", "id\n9\n");
    let script = site.write("project/touch.sh", "#!/bin/sh\ntouch touched\n");
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    (site, listeners)
}

fn contents(site: &Site) -> BTreeMap<PathBuf, Vec<u8>> {
    files_under(&site.path("")).into_iter().map(|file| (file.clone(), fs::read(file).unwrap())).collect()
}

#[test]
fn no_address_is_contacted_and_no_file_is_changed() {
    let (site, listeners) = site_with_everything();
    fs::create_dir(site.path("tmp")).unwrap();
    let before = contents(&site);
    let named = format!("postgres://batchq@{}/other", listeners[0].local_addr().unwrap());
    let mut command = site.command(["test", "--config", "project/batchq.toml", "--database", &named]);
    let output = command.env("TMPDIR", site.path("tmp")).output().unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    assert_eq!(listeners.len(), 13);
    for listener in &listeners {
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
    assert!(contents(&site) == before);
}

#[test]
fn every_answer_and_call_is_the_same_at_each_run_and_in_each_zone() {
    let (site, _listeners) = site_with_everything();
    let run = |zone| {
        let output = site.command("test --config project/batchq.toml --verbose").env("TZ", zone).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success() && text.lines().count() > 50 && !text.contains("4111111111111111"), "{text}");
        Vec::from_iter(text.lines().skip(1).map(String::from))
    };
    let first = run("UTC");
    for zone in ["Asia/Tokyo", "America/Chicago"] {
        run(zone).iter().zip(&first).for_each(|(own, first)| assert_eq!(own, first));
    }
}

#[test]
fn commands_that_would_reach_out_are_refused() {
    let site = Site::sqlite();
    site.configure("queues.a.handler.sql = \"ATTACH 'other.db' AS other\"");
    for words in [
        "'check'",
        "'serve'",
        "'reload'",
        "'backup', 'copy.db'",
        "'migrate', '--to', 'postgres://127.0.0.1:1/db'",
        "'key', 'rotate'",
        "'queue', 'add', 'a', '-'",
    ] {
        site.fails_with(&format!("{{ run = [{words}] }}"), &["line 2: a scenario cannot run this command"]);
    }
    site.fails_with("{ run = ['status', '--database=sqlite://batchq.db'] }", &["its own database"]);
    let output = site.play(1, "scratch.batchq = []\nsteps = [{ run = ['queue', 'add', 'a', '{}'] }]");
    assert!(output.contains("may not attach a database") && !site.path("tests/other.db").exists(), "{output}");
}

#[test]
fn throw_away_databases_are_dropped_after_a_failure_too() {
    let site = Site::postgres();
    site.configure("access_groups.core.database = 'postgres://127.0.0.1:1/core'");
    let scenario = "scratch.core = []\nsteps = [{ select = 'SELECT current_database() AS name', that = 'rows == []' }]";
    let output = site.play(1, scenario);
    let name = &output[output.find("batchq_test_").expect(&output)..][..28];
    assert_eq!(site.database.number(&format!("SELECT count(*) FROM pg_database WHERE datname = '{name}'")), 0);
    assert_eq!(site.database.number("SELECT count(*) FROM pg_tables WHERE tablename LIKE 'bq_%'"), 0);
}
