//! The work that is in flight during each fault, and the account that it must give afterwards.

use std::ops::Deref;

use crate::support::{Database, Process, Site, Visa, wait_until};
use crate::visa::{ledger, text};

/// In each wave: one wave of the simulator's arrivals, and as many rows for each job and for the ingestion.
const ITEMS: i64 = 300;
const MESSAGES: i64 = 60;
const CLAIMS: i64 = 20;

const TABLES: &str = "
    CREATE TABLE accounts (id BIGINT PRIMARY KEY, wave BIGINT NOT NULL, fixes BIGINT NOT NULL);
    CREATE TABLE customers (id BIGINT PRIMARY KEY, wave BIGINT NOT NULL);
    CREATE TABLE deliveries (key TEXT NOT NULL, number BIGINT NOT NULL, turn BIGINT NOT NULL);
    CREATE TABLE followed (account BIGINT, fixes BIGINT);
    CREATE TABLE settled (id BIGINT, steps BIGINT);
    CREATE TABLE flowed (id BIGINT, seen BIGINT);
    CREATE TABLE streamed (id BIGINT);
    CREATE TABLE outbox (id BIGINT PRIMARY KEY);
    CREATE TABLE posted (id BIGINT);
    CREATE TABLE ticks (record TEXT NOT NULL);";

/// A job's statement adds one, so a repeat shows. A delivery notes how many of its key went before it.
const SETTINGS: &str = r#"
    [queues.visa-issuer]
    threads = 2

    [queues.deliveries]
    threads = 3
    handler = { sql = "INSERT INTO deliveries SELECT $1, CAST($2 AS BIGINT), count(*) FROM deliveries WHERE key = $1" }

    [jobs.here]
    select = "SELECT id AS key FROM accounts WHERE wave > 0"
    handler = { sql = "UPDATE accounts SET fixes = fixes + 1, wave = 0 WHERE id = CAST($1 AS BIGINT)" }

    [jobs.elsewhere]
    access_group = "crm"
    select = "SELECT id AS key FROM accounts WHERE wave > 0"
    handler = { sql = "UPDATE accounts SET fixes = fixes + 1, wave = 0 WHERE id = CAST($1 AS BIGINT) RETURNING fixes" }
    on_completed = "follow"

    [queues.follow]
    handler = { sql = "INSERT INTO followed VALUES ($1, $2)", params = ["payload.payload.row.key", "result.fixes"] }

    [queues.claims]
    handler = { case = "claim" }

    [queues.approvals]
    handler = { case = "claim", act = "approve" }

    [queues.settle]
    handler = { sql = "INSERT INTO settled VALUES ($1, $2)", params = ["id", "part.data.steps"] }

    [cases.claim]
    prefix = "CL"
    key = "id"
    steps = [{ open = "part" }, { assign = "clerks", actions = { approve = "settle" } }, { run = "settle" }]

    [cases.part]
    prefix = "PT"
    steps = [{ name = "count", set = { steps = "(steps ?? 0) + 1" } }, { when = "steps < 2", wait = "10ms", next = "count" }]

    [flows.Accounts]
select = "SELECT id, '2026-03-24' AS at FROM accounts WHERE id >= $1 AND id < $1 + 100"
parameters = ["first"]
to = [{ table = "streamed" }, { queue = "counted" }]
[queues.counted]
handler = { flow = "Counted" }
[flows.Counted]
steps = [{ window = { by = "1", last = "1h", time = "at", count = "seen" } }]
to = [{ table = "flowed" }]
[listeners.outbox]
kind = "table"
table = "outbox"
queue = "posted"
poll = "200ms"
[queues.posted]
handler = { sql = "INSERT INTO posted VALUES ($1)", params = ["id"] }
[listeners.drop]
    kind = "manifest"
    folder = "drop"
    poll = "200ms"

    [flows.Customers]
    table = "customers"
    key = ["id"]
    operation = "upsert"
"#;

pub struct Load {
    site: Site,
    pub visa: Visa,
    crm: Database,
    waves: i64,
}

impl Deref for Load {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Load {
    /// Room for `waves` waves. `more` is added to the configuration.
    pub fn new(site: Site, waves: usize, simulator_options: &str, more: &str) -> Self {
        let (arrivals, seed) = (waves as i64 * ITEMS, super::seed());
        let options = format!("--items 0 --arrivals {arrivals} --arrival-every 1d --per-dispute 3 --page-size 20");
        let visa = Visa::start(&site, &format!("{options} --seed {seed} {simulator_options}"));
        let crm = site.second_database();
        let connections = ["issuer", "acquirer"].map(|role| visa.connection(role) + "timeout = \"3s\"\n").concat();
        let group = format!("[access_groups.crm]\ndatabase = \"{}\"\nreceipts = true\n", crm.url);
        site.configure(&format!("node_timeout = \"1s\"\n{connections}{group}{SETTINGS}{more}"));
        site.ok("dispute import disputes.csv");
        site.database.sql(TABLES);
        crm.sql(TABLES);
        std::fs::create_dir(site.path("drop")).unwrap();
        // Order holds among items that arrive between rounds of reads, so the first round comes before any wave.
        site.drain();
        Self { site, visa, crm, waves: 0 }
    }

    /// Adds a wave: Visa items, a Batch Job in each database (one with a chain), an ingestion, a flow in two modes, an outbox, keyed
    /// messages, and cases with a subcase, a timer, an assignment and a record.
    pub fn feed(&mut self) {
        let (wave, first) = (self.waves + 1, self.waves * ITEMS);
        let accounts: Vec<_> = (first..first + ITEMS).map(|id| format!("({id}, {wave}, 0)")).collect();
        for database in [&self.database, &self.crm] {
            database.sql(&format!("INSERT INTO accounts VALUES {}", accounts.join(",")));
        }
        self.database.sql(&format!("INSERT INTO outbox SELECT id FROM accounts WHERE id >= {first}"));
        self.write("numbers", (0..MESSAGES / 2).map(|number| format!("{number}\n")).collect::<String>());

        // Half of each file's customers were in the last one.
        let customers: String = (first..first + 2 * ITEMS).map(|id| format!("{id},{wave}\n")).collect();
        self.write(&format!("drop/{wave}.csv"), format!("id,wave\n{customers}"));
        let manifest = format!(
            "<manifest><processType>Customers</processType><totalRecordCount>{0}</totalRecordCount>\
             <files><file><name>{wave}.csv</name><recordCount>{0}</recordCount></file></files></manifest>",
            2 * ITEMS
        );
        std::fs::rename(self.write("manifest", manifest), self.path(&format!("drop/{wave}.xml"))).unwrap();

        for key in ["a", "b"] {
            let mut add = self.command(format!("queue add deliveries --key {key}{wave} -"));
            let added = Process::spawn(add.stdin(std::fs::File::open(self.path("numbers")).unwrap())).wait();
            assert_eq!(added.code, Some(0), "{added:?}");
        }
        let claims: String = (first..first + CLAIMS).map(|id| format!("{{\"id\":{id}}}\n")).collect();
        for queue in ["claims", "approvals"] {
            assert_eq!(self.add_lines(&format!("{queue} --key-field id"), &claims).wait().code, Some(0));
        }
        for job in ["here", "elsewhere"] {
            self.ok(format!("job create {job} --records 50 --auto-complete when-done --activate"));
        }
        self.ok(format!("flow run Accounts --set first={first}"));
        self.visa.arrive(ITEMS as usize);
        self.read_visa();
        self.waves = wave;
    }

    /// Has the test's own commands go to another server.
    pub fn move_to(&mut self, database: Database) {
        self.write("batchq.toml", self.read("batchq.toml").replace(&self.database.url, &database.url));
        self.site.database = database;
    }

    /// Asks for a run of all eighteen schedules at one moment, as their common slot would.
    pub fn read_visa(&self) {
        self.database.sql("UPDATE bq_schedules SET requested_by = 'test' WHERE name LIKE '%/%'");
    }

    pub fn is_done(&self) -> bool {
        let left = "SELECT (SELECT count(*) FROM outbox) + (SELECT count(*) FROM bq_cases WHERE status = 'Open-Active' OR step IS NOT NULL)
            + (SELECT count(*) FROM bq_tickets WHERE state IN ('parked', 'blocked', 'delayed', 'ready', 'running')
               AND queue LIKE 'visa-%' OR queue IN ('deliveries', 'follow', 'claims', 'counted', 'posted') AND state <> 'completed')";
        self.visa.count("unread") == 0
            && self.database.number("SELECT coalesce(max(wave), 0) FROM customers") == self.waves
            && self.database.number(left) == 0
    }

    /// Waits for the nodes that are running to finish the wave.
    #[track_caller]
    pub fn wait(&self) {
        wait_until("the wave to be done", || self.is_done());
    }

    /// Claims that came back from nodes which were taken for dead.
    pub fn crashes(&self) -> i64 {
        self.database.number("SELECT count(*) FROM bq_attempts WHERE attempt IS NULL")
    }

    /// None lost, none applied twice, none out of order, and none charged an attempt.
    #[track_caller]
    pub fn assert_nothing_lost(&self) {
        let (waves, own) = (self.waves, &self.database);
        assert_eq!(self.visa.count("offered") as i64, waves * ITEMS);
        ledger::assert_books_balance(self, &self.visa);
        let charged = own.sql("SELECT record_id, cause, error FROM bq_attempts WHERE attempt IS NOT NULL LIMIT 5");
        assert!(charged.is_empty(), "attempts were charged: {charged:?}");

        for database in [own, &self.crm] {
            let fixes = database.sql("SELECT fixes, count(*) FROM accounts GROUP BY fixes");
            assert_eq!(fixes, [["1".to_owned(), (waves * ITEMS).to_string()]], "fixes per account");
        }
        let followed = own.sql("SELECT fixes, count(*), count(DISTINCT account) FROM followed GROUP BY fixes");
        assert_eq!(followed, [[1, waves * ITEMS, waves * ITEMS].map(|count| count.to_string())], "results passed on");
        let settled = own.sql("SELECT steps, count(*), count(DISTINCT id) FROM settled GROUP BY steps");
        assert_eq!(settled, [[2, waves * CLAIMS, waves * CLAIMS].map(|count| count.to_string())], "cases settled");
        assert_eq!(self.list("case list --kind user --status Resolved-Completed").len() as i64, 2 * waves * CLAIMS);
        let flowed = "SELECT count(*), count(DISTINCT id), count(DISTINCT seen), max(seen), (SELECT count(*) FROM streamed) FROM flowed";
        assert_eq!(own.sql(flowed), [[(); 5].map(|()| (waves * 100).to_string())], "rows of flows");
        assert_eq!(
            own.sql("SELECT count(*), count(DISTINCT id) FROM posted"),
            [[(); 2].map(|()| (waves * ITEMS).to_string())],
            "outbox"
        );
        let jobs = self.list("case list --kind job");
        let completed = jobs.iter().map(|case| case["tracker"]["Completed"].as_i64().unwrap());
        assert_eq!(completed.collect::<Vec<_>>(), vec![ITEMS; 2 * waves as usize]);

        let ingestions = self.list("case list --kind ingest");
        let statuses: Vec<_> = ingestions.iter().map(|case| text(&case["status"])).collect();
        assert_eq!(statuses, vec!["Resolved-Completed"; waves as usize], "{ingestions:?}");
        let last_wave = format!("CASE WHEN id >= {} THEN {waves} ELSE id / {ITEMS} + 1 END", waves * ITEMS);
        assert_eq!(
            own.number(&format!("SELECT count(*) FROM customers WHERE wave = {last_wave}")),
            (waves + 1) * ITEMS
        );

        assert_eq!(own.number("SELECT count(*) FROM deliveries"), waves * MESSAGES);
        assert_eq!(own.number("SELECT count(*) FROM deliveries WHERE number <> turn"), 0, "deliveries out of order");
    }

    /// One line of the figures in `docs/reliability.md`.
    pub fn report(&self, faults: &str) {
        let (backend, waves) = (self.database.backend, self.waves);
        println!(
            "{backend:?}: {faults}; {waves} waves, {} Visa items, {} claims came back",
            waves * ITEMS,
            self.crashes()
        );
    }
}
