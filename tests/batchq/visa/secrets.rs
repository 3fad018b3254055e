//! No card number and no password in the database, a log, an export or on a screen.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::*;
use crate::console::pty::{Console, ENTER};
use crate::support::{Backend, Process, files_under, postgres::free_port, wait_until};

const CARD: &str = "4111111111111111";
const SPACED_CARD: &str = "4012 8888 8888 1881";
/// Not Luhn-valid, so only its field gives it away.
const ACCOUNT: &str = "70319055512345";

on_both_databases!(nothing_that_is_kept_or_shown_holds_a_secret);

struct Secrets(BTreeSet<String>);

impl Secrets {
    fn of(bank: &Bank) -> Self {
        let basic = BASE64_STANDARD.encode(format!("{}:{}", Visa::USER, Visa::PASSWORD));
        let mut secrets = BTreeSet::from([CARD, SPACED_CARD, ACCOUNT, Visa::PASSWORD, &basic].map(String::from));
        secrets.extend(url::Url::parse(&bank.database.url).unwrap().password().map(String::from));
        for item in bank.visa.ledger() {
            secrets.extend(item["secrets"].as_array().into_iter().flatten().map(|secret| text(secret).to_owned()));
        }
        Self(secrets)
    }

    #[track_caller]
    fn assert_absent(&self, place: &str, content: &str) {
        let found: Vec<_> = self.0.iter().filter(|secret| content.contains(secret.as_str())).collect();
        assert!(found.is_empty(), "{place} holds {found:?}");
    }

    /// Searches the database's files, the logs and the exports: all but what the test wrote.
    #[track_caller]
    fn search_files(&self, bank: &Bank) -> Vec<PathBuf> {
        let mut files = files_under(&bank.path(""));
        files.retain(|file| {
            !["batchq.toml", "disputes.csv", "missing-disputes.csv"].iter().any(|it| file.ends_with(it))
        });
        for file in &files {
            self.assert_absent(&file.display().to_string(), &String::from_utf8_lossy(&std::fs::read(file).unwrap()));
        }
        files
    }
}

fn with_secrets_everywhere(site: Site) -> Bank {
    let queues = [DISPUTES, RECALLS, "INCOMING_BQ_ARBITRATIONS", "INCOMING_BQ_REJECTS"];
    let bank = Bank::new(site, &queues, "--items 40 --missing-share 0.1 --no-rule-share 0.1 --malformed-share 0.1");
    let known = text(&bank.visa.ledger()[0]["visa_case_number"]).to_owned();
    let number: u64 = CARD.parse().unwrap();
    for item in [
        json!({"BatchQueueItemSID": 1, "VisaCaseNumber": known, "MerchantName": format!("Shop {SPACED_CARD}")}),
        json!({"BatchQueueItemSID": 2, "VisaCaseNumber": known, "CaseStatus": format!("Card {CARD} declined")}),
        json!({"BatchQueueItemSID": 3, "VisaCaseNumber": 1, "Unknown": {"list": [number, CARD], CARD: true}}),
        json!({"BatchQueueItemSID": 4, "VisaCaseNumber": 1, "Token": ACCOUNT, "AccountNumber": {"value": ACCOUNT}}),
        json!({"BatchQueueItemSID": 5, "VisaCaseNumber": 1, "DateToRespond": CARD, "DisputeAmt": {"value": CARD}}),
        json!({"BatchQueueItemSID": format!("card {CARD}"), "ConsumerAccountNumber": ACCOUNT}),
        json!([{"AccountNumber": ACCOUNT}]),
        json!(CARD),
    ] {
        bank.visa.offer("issuer", &["INCOMING_BQ_REJECTS"], item);
    }
    bank
}

fn nothing_that_is_kept_or_shown_holds_a_secret(site: Site) {
    let bank = with_secrets_everywhere(site);
    let secrets = Secrets::of(&bank);
    let search = |arguments: &str| {
        let output = bank.run(arguments);
        assert!(!output.stderr.contains("Usage:"), "{output:?}");
        secrets.assert_absent(arguments, &(output.stdout + &output.stderr));
    };

    // A page that is cut short tempts the parser to quote it.
    bank.visa.arm(json!({"kind": "truncate", "queue": DISPUTES}));
    search("serve --until-idle");
    search("case list");
    search("check");
    bank.visa.heal();
    bank.ok(format!("schedule run issuer/{DISPUTES}"));
    let node = bank.spawn("serve");
    wait_until("the work to be done", || {
        let standing = bank.standing();
        bank.visa.count("unread") == 3 && standing.iter().all(|it| it.contains("Completed") || it.contains("exceeded"))
    });
    // A kill leaves SQLite's WAL behind, with every version of every page.
    secrets.assert_absent("the node's log", &node.kill().stderr);
    secrets.search_files(&bank);

    let tables = match bank.database.backend {
        Backend::Sqlite => "SELECT name FROM sqlite_schema WHERE type = 'table'",
        Backend::Postgres => "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
    };
    let rows = |table: &String| bank.database.sql(&format!("SELECT * FROM {table}")).concat().join("\n");
    let dump: String = bank.database.column(tables).iter().map(rows).collect();
    secrets.assert_absent("the database", &dump);
    assert!(dump.contains("****1111") && dump.contains("****2345"), "the last four digits are kept");

    let mut commands =
        ["record list", "case list", "dispute list", "failures", "status", "audit"].map(String::from).to_vec();
    let failed = bank.list("record list --failed");
    commands.extend(failed.iter().map(|record| format!("record show {}", text(&record["id"]))));
    commands.push("record retry --failed --dry-run".into());
    for command in commands {
        search(&command);
        search(&format!("{command} --json"));
    }
}

#[test]
fn no_screen_export_or_log_of_the_console_holds_a_secret() {
    let bank = with_secrets_everywhere(Site::sqlite());
    let secrets = Secrets::of(&bank);
    bank.drain();
    let mut screens = String::new();
    // Cases, Failures and Disputes, and what Enter leads to from each. A row's payload arrives after its list.
    for (view, depth, detail) in [("2", 1, "****"), ("4", 2, "Payload"), ("8", 1, "Assignment")] {
        let mut console = Console::open(&bank, "", 200, 50);
        screens += &console.press(view).stops_showing("Queue backlog").stops_showing("Loading").text();
        console.press("e\r").shows("Exported");
        for _ in 0..depth {
            let before = console.text().split_once('\n').unwrap().1.to_owned();
            console.press(ENTER).stops_showing(&before);
            screens += &console.stops_showing("Loading").text();
        }
        screens += &console.shows(detail).text();
    }
    secrets.assert_absent("a screen", &screens);
    assert_eq!(secrets.search_files(&bank).iter().filter(|file| file.extension() == Some("csv".as_ref())).count(), 3);
}

#[test]
fn an_error_about_a_line_with_a_secret_does_not_quote_it() {
    let bank = Bank::with_three_pages(Site::sqlite());
    let (secrets, password) = (Secrets::of(&bank), Visa::PASSWORD);
    let refuses = |arguments: &[&str]| {
        let output = Process::spawn(bank.command("").args(arguments)).wait();
        assert_ne!(output.code, Some(0), "{arguments:?}");
        secrets.assert_absent(&format!("{output:?}"), &format!("{}{}", output.stdout, output.stderr));
    };

    for row in
        [format!("card {CARD},issuer,13.2,AwaitPreArb"), format!("1,{CARD},13.2,AwaitPreArb"), format!("1,\"{CARD}")]
    {
        bank.write("bad.csv", format!("visa_case_number,role,condition,assignment\n{row}\n"));
        refuses(&["dispute", "import", "bad.csv"]);
    }
    for place in [format!("127.0.0.1:{}/none", free_port()), "127.0.0.1:port/none".into()] {
        for scheme in ["postgres", "postgress"] {
            refuses(&["case", "list", "--database", &format!("{scheme}://ops:{password}@{place}")]);
        }
    }
    for line in [
        format!("password = \"{password}\""),
        format!("timeout = {password}"),
        format!("[access_groups.crm]\ndatabase = \"postgres://ops:{password}@127.0.0.1/crm"),
        format!("[access_groups]\ncrm = \"postgres://ops:{password}@127.0.0.1/crm\""),
    ] {
        bank.settings(&line);
        refuses(&["check"]);
    }
    bank.configure(&bank.connection().replace("http://", &format!("http://ops:{password}@")));
    refuses(&["check"]);

    let help =
        bank.command("--help").env("BATCHQ_DATABASE_URL", format!("postgres://ops:{password}@127.0.0.1/x")).output();
    secrets.assert_absent("the help", &String::from_utf8_lossy(&help.unwrap().stdout));
}

#[test]
fn the_database_and_the_logs_are_for_their_owner_and_group_alone() {
    let site = Site::sqlite();
    site.configure("log_folder = \"logs\"\n");
    let node = Process::spawn(site.program("sh").args(["-c", "umask 0; exec \"$0\" serve", Site::BINARY]));
    wait_until("the node to start", || node.stderr().contains("started"));
    let mut files = files_under(&site.path(""));
    files.retain(|file| !file.ends_with("batchq.toml"));
    assert!(files.iter().any(|file| file.ends_with("batchq.db-wal")), "{files:?}");
    assert!(files.iter().any(|file| file.starts_with(site.path("logs"))), "{files:?}");
    for file in files {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o007, 0, "{}", file.display());
    }
}
