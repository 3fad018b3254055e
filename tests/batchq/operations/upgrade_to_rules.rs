//! Format 5 as a killed node left it, with work of every kind in flight. Each effect must happen once, before or after.
//!
//! `tests/fixtures/v5/in-flight` was written by this test, with that release's binary in `BATCHQ_TEST_RELEASE`.

use std::{
    fs,
    path::Path,
    sync::{Arc, Mutex},
};

use axum::{Router, http::HeaderMap, http::StatusCode, routing::post};
use serde_json::json;

use super::{
    upgrade::{fixtures, load, save},
    *,
};
use crate::support::{Database, Visa, Web, assert_has, wait_until};

on_both_databases!(work_of_every_kind_is_finished_once_after_the_upgrade);

/// A step fails or hangs for an origin while there is a file that says so.
const EFFECT: &str = r#"[ ! -e "broken-$1-$2" ] || exit 1; while [ -e "hung-$1-$2" ]; do : >"in-$1"; sleep 0.1; done; echo "$1 $2" >>effects"#;

fn settings(service: &str) -> String {
    let effect = |step| format!("{{ command = ['sh', 'effect.sh', '{step}'], args = ['{{{{ origin }}}}'] }}");
    let [quote, transfer, interest, accrue, book, filed, posted, tick] =
        ["quote", "transfer", "interest", "accrue", "book", "filed", "posted", "tick"].map(effect);
    format!(
        r#"node_timeout = '2s'
        retention = '100y'
        access.approve = {{ actions = ['retry'] }}
        access_groups.crm.database = 'sqlite://crm.db'
        queues.request = {{ handler = {{ http = '{service}' }}, retry_delay = '9y' }}
        queues.payments = {{ handler = {{ flow = 'Payment' }}, max_attempts = 1 }}
        queues.elsewhere = {{ handler = {{ sql = 'INSERT INTO done VALUES ($2)' }}, access_group = 'crm' }}
        queues.approvals.handler = {{ case = 'claim', act = 'approve' }}
        queues.book.handler = {book}
        queues.filed.handler = {filed}
        queues.posted.handler = {posted}
        schedules.tick = {{ every = '9y', handler = {tick} }}
        jobs.interest = {{ select = 'SELECT origin AS key, origin FROM accounts', handler = {interest} }}
        flows.Payment.steps = [{{ call = {quote}, as = 'quote' }}, {{ call = {transfer}, as = 'transfer' }}]
        flows.Accrual = {{ select = 'SELECT origin FROM accounts ORDER BY origin', steps = [{{ call = {accrue}, at_once = 1 }}] }}
        cases.month = {{ prefix = 'MO', steps = [{{ job = 'interest' }}, {{ run = 'book' }}] }}
        cases.part = {{ prefix = 'PT', steps = [{{ wait = '9y' }}] }}
        cases.claim = {{ prefix = 'CL', key = 'origin', steps = [{{ open = 'part' }}, {{ assign = 'clerks', actions = {{ approve = 'book' }} }}, {{ run = 'book' }}] }}
        cases.refund = {{ prefix = 'RF', steps = [{{ run = 'book' }}] }}
        listeners.inbox = {{ kind = 'file', folder = 'inbox', queue = 'filed', settle = '10ms', poll = '100ms' }}
        listeners.outbox = {{ kind = 'table', table = 'outbox', queue = 'posted' }}
        "#
    )
    .replace("'tick'], args = ['{{ origin }}']", "'tick', 'first']")
}

struct Bank {
    site: Site,
    visa: Visa,
    /// Each request's key and body.
    requests: Arc<Mutex<Vec<String>>>,
    _service: Web,
}

impl Bank {
    fn new(site: Site, answer: StatusCode) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let noted = requests.clone();
        let receive = move |headers: HeaderMap, body: String| async move {
            noted.lock().unwrap().push(format!("{:?} {body}", headers["idempotency-key"]));
            answer
        };
        let service = Web::serve(Router::new().route("/", post(receive)));
        let visa = Visa::start(&site, "--items 12 --page-size 5 --roles issuer --queues AWAITING_ACTION_BQ_DISPUTE");
        let connection = format!("{}queues = ['AWAITING_ACTION_BQ_DISPUTE']", visa.connection("issuer"));
        site.configure(&(settings(&service.url) + &connection));
        site.write("effect.sh", EFFECT);
        site.write("inbox/.keep", "");
        Database::sqlite(&site.path("crm.db")).sql("CREATE TABLE done (payload TEXT)");
        Self { site, visa, requests, _service: service }
    }

    fn effects(&self) -> Vec<String> {
        let mut effects = Vec::from_iter(self.site.read("effects").lines().map(String::from));
        effects.sort();
        effects
    }

    fn write_fixture(&self, folder: &Path) {
        let Self { site, visa, .. } = self;
        site.ok("dispute import disputes.csv");
        site.database.sql("CREATE TABLE accounts (origin TEXT); INSERT INTO accounts VALUES ('a'), ('b'), ('c')");
        site.database
            .sql("CREATE TABLE outbox (id BIGINT PRIMARY KEY, origin TEXT); INSERT INTO outbox VALUES (1, 'o')");
        for fault in ["broken-transfer-p", "broken-interest-b", "hung-accrue-b", "hung-book-r"] {
            site.write(fault, "");
        }
        site.write("inbox/a.csv", "origin\nf\n");
        for command in [
            "queue add request {}",
            r#"queue add payments {"origin":"p"}"#,
            "queue stop elsewhere",
            "queue stop posted",
            "queue add elsewhere --key k 1",
            "queue add elsewhere --key k 2",
            r#"case open month {"origin":"m"}"#,
            r#"case open claim {"origin":"c"}"#,
            "queue add approvals --key c {}",
            r#"case open refund {"origin":"r"}"#,
            "flow run Accrual",
        ] {
            site.ok(command);
        }
        visa.arm(json!({"kind": "stall", "operation": "mark"}));
        let node = site.serve();
        visa.wait_for_a_stalled_call();
        let before = ["accrue a", "filed f", "interest a", "interest c", "quote p", "tick first"];
        wait_until("all to be under way", || {
            let is_hung = site.path("in-accrue").exists() && site.path("in-book").exists();
            is_hung && self.effects() == before && site.json("case show MO-1")["error"].is_string()
        });
        site.wait_for_records(2, "failed");
        site.wait_for_records(1, "Error");
        site.ok("record retry 2");
        node.kill();
        wait_until("its time to run out", || site.list("nodes").iter().all(|node| node["alive"] == false));
        site.database.sql(
            r#"UPDATE bq_nodes SET name = 'host:1', host = 'host', config = '{"definitions":{}}'; DELETE FROM bq_alerts;
               UPDATE bq_attempts SET node = 'host:1'; UPDATE bq_audit SET actor = 'operator'; DELETE FROM bq_listener_seats;
               UPDATE bq_schedules SET defined_in = NULL; UPDATE bq_approvals SET proposed_by = 'nobody', expires_at = expires_at * 2"#,
        );
        fs::create_dir_all(folder).unwrap();
        save(site, folder);
        fs::write(folder.join("effects"), before.map(|effect| format!("{effect}\n")).concat()).unwrap();
        fs::write(folder.join("request"), self.requests.lock().unwrap().concat()).unwrap();
    }
}

fn work_of_every_kind_is_finished_once_after_the_upgrade(mut site: Site) {
    let folder = fixtures().join("v5/in-flight");
    if let Ok(release) = std::env::var("BATCHQ_TEST_RELEASE") {
        site.binary = release;
        return Bank::new(site, StatusCode::SERVICE_UNAVAILABLE).write_fixture(&folder);
    }
    load(&site, &folder);
    assert_eq!(site.database.number("SELECT version FROM bq_schema"), 5);
    site.write("effects", fs::read(folder.join("effects")).unwrap());
    let bank = Bank::new(site, StatusCode::OK);
    let site = &bank.site;
    site.write("inbox/again.csv", "origin\nf\n");
    site.drain();
    for command in [
        "approval approve 1",
        "record run-now 1",
        "queue reactivate elsewhere",
        "queue reactivate posted",
        "case run-now PT-1",
    ] {
        site.ok(command);
    }
    site.write("batchq.toml", site.read("batchq.toml").replace("actions = ['retry']", "actions = []"));
    site.ok("case retry MO-1");
    site.drain();

    let once = "accrue a, accrue b, accrue c, book c, book m, book r, filed f, interest a, interest b, interest c, posted o, \
                quote p, tick first, transfer p";
    assert_eq!(bank.effects().join(", "), once);
    assert_eq!(*bank.requests.lock().unwrap(), [fs::read_to_string(folder.join("request")).unwrap()]);
    assert_eq!(Database::sqlite(&site.path("crm.db")).column("SELECT payload FROM done"), ["1", "2"]);
    assert_eq!((bank.visa.count("unread"), site.database.number("SELECT count(*) FROM bq_history")), (0, 12));
    assert_has(&site.json("case show IN-2")["error"], &["IN-1"]);
    assert_eq!(
        site.database.number("SELECT count(*) FROM bq_cases WHERE kind = 'user' AND status <> 'Resolved-Completed'"),
        0
    );
    site.ok("verify");
}
