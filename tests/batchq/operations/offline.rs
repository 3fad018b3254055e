//! `check --offline`.

use std::{io::ErrorKind, net::TcpListener};

use crate::support::{Site, assert_has, files_under};

/// Everything in it is at `ADDRESS`, and none of its secrets or certificates is there.
const EVERYTHING: &str = r#"
database = "postgres://u:hunter2@ADDRESS/own?sslmode=verify-full&sslrootcert=ca.pem"
environment = "PROD"
key_file = "batchq.key"
log_folder = "logs"
smtp = { host = "127.0.0.1", port = PORT, from = "batchq@bank.example" }
visa.issuer = { url = "https://ADDRESS", role = "issuer", user = "u", password_file = "visa", client_cert = "visa.pem" }
brokers.esb = { url = "amqps://ADDRESS", auth = { user = "u", password_env = "UNSET" }, ca_cert = "ca.pem" }
repositories.partner = { url = "sftp://u@ADDRESS/out", key_file = "id", known_hosts = "known_hosts" }
repositories.bucket = { url = "s3://drop", endpoint = "http://ADDRESS", region = "r", key_id_env = "UNSET", secret_env = "UNSET" }
calendars.uk = { holidays_file = "holidays.csv" }

[access_groups.core]
database = "postgres://u@ADDRESS/core"
password_file = "core"
url = "https://ADDRESS/api"
client_cert = "core.pem"
auth.oauth2 = { token_url = "http://ADDRESS/token", client_id = "c", secret_env = "VISA_PASSWORD" }

[access_groups.local]
database = "sqlite://local.db"

[queues]
sql = { handler = { sql = "SELECT 1" }, access_group = "core" }
lite = { handler = { sql = "SELECT 1" }, access_group = "local" }
web = { handler = { http = "/pay/{{ id }}", fail_if = "response.stauts == 200" }, access_group = "core" }
program = { handler = { command = ["/opt/bank/bin/pay"] } }
script = { handler = { command = ["./pay.sh"] } }
message = { handler = { jms = { broker = "esb", queue = "out" } } }
letter = { handler = { mail = { to = "a@bank.example", subject = "s", text = "t" } } }

[schedules.nightly]
cron = "0 2 * * *"
calendar = "uk"
job = "fix"

[jobs.fix]
access_group = "core"
select = "SELECT id FROM t"
handler = { http = "/fix" }

[cases.loan]
prefix = "LN"
steps = [{ run = "sql" }, { run = "web" }, { run = "message" }]

[flows.rates]
access_group = "core"
select = "SELECT grade FROM t"
steps = [{ lookup = "SELECT 1 AS one" }, { decide = "rates.csv" }, { call = { http = "/rate" }, as = "answer" }]
to = [{ table = "rates" }, { file = "r.csv.pgp", repository = "partner", encrypt = { to = ["partner.asc"] } }]

[listeners]
drop = { kind = "file", repository = "bucket", folder = "in", queue = "sql", decrypt = { key_file = "bank.asc" } }
inbox = { kind = "manifest", folder = "in" }
outbox = { kind = "table", table = "outbox", access_group = "core", queue = "sql" }
hook = { kind = "http", listen = "ADDRESS", token_env = "UNSET", queue = "sql", tls = { cert = "c.pem", key = "k.pem" } }
post = { kind = "email", url = "imaps://ADDRESS/INBOX", auth = { user = "u", password_env = "UNSET" }, queue = "sql" }
orders = { kind = "jms", broker = "esb", source = { queue = "orders" }, queue = "sql" }
"#;

fn everything() -> (Site, TcpListener) {
    let site = Site::sqlite();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    site.write(
        "batchq.toml",
        EVERYTHING.replace("ADDRESS", &address.to_string()).replace("PORT", &address.port().to_string()),
    );
    site.write("rates.csv", "if grade,then rate\n,1\nA,2\n");
    site.write("holidays.csv", "2099-12-25\n");
    (site, listener)
}

#[test]
fn it_contacts_nothing_makes_nothing_and_needs_no_secret() {
    let (site, listener) = everything();
    let before = files_under(&site.path(""));
    let text = site.ok("check --offline");
    assert_has(
        &text,
        &[
            "schedule nightly",
            "calendar uk: all day; 1 holiday",
            "stauts",
            "/api/pay/…",
            "warning: ./pay.sh is not found",
            "line 2 matches everything",
            "case type loan: 3 steps",
            "skipped the database",
            "skipped SQL",
            "skipped what these Visa connections reach: issuer",
        ],
    );
    let answer = site.json("check --offline");
    assert!(answer["ok"] == true && answer["skipped"].as_array().unwrap().len() == text.matches("\nskipped ").count());
    assert_has(site.ok("diff batchq.toml --offline"), &["Nothing differs"]);
    site.ok("check --offline --database sqlite://new.db");
    assert!(!text.contains("hunter2") && !site.path("logs").exists() && !site.path("in").exists());
    assert_eq!(files_under(&site.path("")), before);
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn it_finds_what_the_files_alone_can_tell() {
    let (site, _listener) = everything();
    site.write("rates.csv", "grade,rate\nA,2\n");
    assert_has(site.fails(2, "check --offline"), &["FAILED  flow rates", "rates.csv"]);

    site.write("accept.csv", "nonsense\n1\n");
    let plain = "[access_groups.g]\nurl = 'http://core.example'\nauth.token_env = 'T'\n\
                 [queues.q]\naccess_group = 'g'\nhandler.http = '/a'";
    for (code, settings, expected) in [
        (2, "decision_tables.accept = 'accept.csv'", "FAILED  decision tables"),
        (2, "queues.q.handler = { sql = 'x', skip_if = '1 +' }", "line 2"),
        (2, "calendars.c.holidays_file = 'gone.csv'", "gone.csv"),
        (1, plain, "plain http is for loopback only"),
        (1, "flows.f.to = [{ file = 'a.csv' }, { file = 'a.csv' }]", "FAILED  flow f"),
    ] {
        site.configure(settings);
        assert_has(site.fails(code, "check --offline"), &[expected]);
    }
    std::fs::remove_file(site.path("batchq.toml")).unwrap();
    assert_has(site.fails(2, "check --offline"), &["no batchq.toml was found"]);
}
