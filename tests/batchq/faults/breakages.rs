//! One thing is broken. Either the work finishes, or `status` is not 0.

use std::{
    fs,
    time::{Duration, Instant},
};

use crate::ingestion::manifest;
use crate::support::{Backend, Database, Process, Site, Visa, wait_until, with_clock};

on_both_databases!(whatever_is_broken_the_work_finishes_or_status_says_so);

const SETTINGS: &str = "node_timeout = '1s'
[attention]
backlog_age = '3s'
[queues.run]
handler = { command = ['./run.sh'] }
retry_delay = '100ms'
[queues.post]
access_group = 'crm'
handler = { sql = 'INSERT INTO done VALUES ($1)' }
retry_delay = '100ms'
[jobs.fix]
select = 'SELECT 1 AS key'
handler = { sql = 'INSERT INTO done VALUES (CAST($1 AS TEXT))' }
[schedules.tick]
every = '1h'
handler = { command = ['touch', 'ticked'] }
[listeners.drop]
kind = 'manifest'
folder = 'drop'
poll = '100ms'
[flows.Rows]
table = 'loaded'
key = 'id'
[queues.visa-issuer]
retry_delay = '100ms'
";

struct Shop {
    site: Site,
    crm: Database,
    visa: Visa,
    /// Whatever must last for as long as the breakage.
    kept: Vec<Box<dyn std::any::Any>>,
}

type Breakage = (&'static str, fn(&mut Shop));

const UNBROKEN: Breakage = ("nothing", |_| ());

/// The node reads `node.toml`, so a breakage of settings is one that the operator's own file does not show.
const BREAKAGES: &[Breakage] = &[
    ("a command that fails", |shop| shop.script("exit 1")),
    ("a command that hangs", |shop| shop.script("while kill -0 $PPID; do sleep 0.2; done")),
    ("a command that is gone", |shop| fs::remove_file(shop.site.path("run.sh")).unwrap()),
    ("a command that answers half", |shop| shop.script("printf '{\"status\":\"Fai'")),
    ("a statement with a fourth parameter", |shop| shop.misconfigure("VALUES ($1)", "VALUES ($1, $4)")),
    ("a missing table", |shop| drop(shop.site.database.sql("DROP TABLE done"))),
    ("a missing table to load", |shop| drop(shop.site.database.sql("DROP TABLE loaded"))),
    ("a missing column of our own", |shop| {
        drop(shop.site.database.sql("ALTER TABLE bq_arrivals RENAME COLUMN case_id TO gone"))
    }),
    ("a missing table of our own", |shop| drop(shop.site.database.sql("ALTER TABLE bq_job_keys RENAME TO gone"))),
    ("a lock in the other database", |shop| shop.lock(&shop.crm.clone(), "done")),
    ("a lock under a load", |shop| shop.lock(&shop.site.database.clone(), "loaded")),
    ("the other database away", |shop| shop.misconfigure(&shop.crm.url.clone(), "sqlite://nowhere.db")),
    ("a folder that is gone", |shop| fs::rename(shop.site.path("drop"), shop.site.path("lost")).unwrap()),
    ("an archive that cannot be made", |shop| drop(shop.site.write("drop/archive", ""))),
    ("a clock that was a year ahead", Shop::start_with_a_wrong_clock),
    ("a queue tied to other nodes", |shop| shop.misconfigure("[queues.run]", "[queues.run]\nnode_types = ['night']")),
    ("jobs tied to other nodes", |shop| {
        shop.misconfigure("[jobs.fix]", "[queues.jobs]\nnode_types = ['night']\n[jobs.fix]")
    }),
    ("a schedule tied to other nodes", |shop| {
        shop.misconfigure("[schedules.tick]", "[schedules.tick]\nnode_types = ['night']")
    }),
    ("Visa tied to other nodes", |shop| {
        shop.misconfigure("[queues.visa-issuer]", "[queues.visa-issuer]\nnode_types = ['night']")
    }),
    ("a listener under another name", |shop| {
        shop.misconfigure(
            "[listeners.drop]\nkind = 'manifest'\nfolder = 'drop'",
            "[listeners.other]\nkind = 'manifest'\nfolder = 'home'",
        )
    }),
    ("another definition of the job", |shop| shop.misconfigure("SELECT 1", "SELECT 2")),
    ("a rate of next to nothing", |shop| shop.misconfigure("[queues.run]", "[queues.run]\nrate = 0.0001")),
    ("a wrong password", |shop| shop.misconfigure("VISA_PASSWORD", "TZ")),
    ("a queue type that Visa fails", |shop| {
        shop.visa.arm(serde_json::json!({"kind": "html", "queue": "INCOMING_BQ_RECALLS"}))
    }),
];

impl Shop {
    fn new(site: Site) -> Self {
        let (crm, visa) = (site.second_database(), Visa::start(&site, "--items 6 --roles issuer"));
        let group = format!("[access_groups.crm]\ndatabase = '{}'\n", crm.url);
        site.configure(&format!("{SETTINGS}{group}{}", visa.connection("issuer")));
        site.write("node.toml", site.read("batchq.toml"));
        site.ok("dispute import disputes.csv");
        for database in [&site.database, &crm] {
            database.sql("CREATE TABLE done (key TEXT); CREATE TABLE loaded (id TEXT)");
        }
        site.write("drop/a.csv", "id\n1");
        site.write("drop/a.xml", manifest("Rows", &[("a.csv", 1)]));
        for command in [
            "queue add run {}",
            "queue add run {}",
            "queue add post {}",
            "queue add post {}",
            "job create fix --activate",
        ] {
            site.ok(command);
        }
        let shop = Self { site, crm, visa, kept: Vec::new() };
        shop.script("echo >>ran");
        shop
    }

    fn script(&self, body: &str) {
        let script = self.site.write("run.sh", format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(script, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }

    fn misconfigure(&self, right: &str, wrong: &str) {
        let text = self.site.read("node.toml");
        assert!(text.contains(right), "{right}");
        self.site.write("node.toml", text.replace(right, wrong));
    }

    /// On SQLite the lock is on the whole file.
    fn lock(&mut self, database: &Database, table: &str) {
        let mut session = database.connect();
        session.sql(&if database.backend == Backend::Sqlite {
            "BEGIN IMMEDIATE".into()
        } else {
            format!("BEGIN; LOCK {table}")
        });
        self.kept.push(Box::new(session));
    }

    fn start_with_a_wrong_clock(&mut self) {
        Process::spawn(&mut with_clock("+365d", self.site.command("serve --until-idle"))).wait();
        if self.site.database.backend == Backend::Sqlite {
            fs::remove_file(self.site.path("ticked")).ok();
        }
    }

    fn is_done(&self) -> bool {
        let (site, completed) = (&self.site, |what: &str| self.site.list(format!("{what} --status Completed")).len());
        site.read("ran").len() == 2
            && site.path("ticked").exists()
            && site.path("drop/archive/IN-1/a.xml").exists()
            && ["run", "post", "jobs", "visa-issuer"].map(|queue| completed(&format!("record list --queue {queue}")))
                == [2, 2, 1, 6]
    }
}

/// They mostly wait, so a few are tried side by side.
fn whatever_is_broken_the_work_finishes_or_status_says_so(first: Site) {
    let backend = first.database.backend;
    try_with(backend, UNBROKEN);
    std::thread::scope(|threads| {
        for share in BREAKAGES.chunks(8) {
            threads.spawn(move || share.iter().for_each(|breakage| try_with(backend, *breakage)));
        }
    });
}

fn try_with(backend: Backend, (name, breakage): Breakage) {
    let mut shop = Shop::new(Site::of(backend));
    breakage(&mut shop);
    let node = shop.site.spawn("serve --config node.toml");
    // Until it has started, there is an item for that.
    let is_locked_out = backend == Backend::Sqlite && name == "a lock under a load";
    wait_until("the node", || node.stderr().contains("has started") || is_locked_out);
    // An item that passes by itself does not count, so it must be there once all else has had its time.
    let mut last_quiet = Instant::now();
    wait_until(&format!("the work to finish or to need attention, with {name}"), || {
        if shop.site.run("status").code == Some(0) {
            last_quiet = Instant::now();
        }
        shop.is_done() || (last_quiet.elapsed() > Duration::from_secs(4) && name != UNBROKEN.0)
    });
    println!("{backend:?}, {name}: {:?}", shop.site.attention());
    if name == UNBROKEN.0 {
        shop.site.comes_right();
    }
}
