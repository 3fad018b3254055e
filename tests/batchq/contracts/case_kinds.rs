//! Each type of case, with a gate at which one can be held open.

use serde_json::json;

use crate::{
    ingestion::manifest,
    support::{Site, Visa},
};

pub trait Kind {
    /// As `case list --kind` takes it.
    const NAME: &str;
    fn start(site: &Site) -> Self;
    fn sections(&self) -> String;
    /// Has a running node open a case, which stays Open-Active until the gate opens.
    fn open(&self, site: &Site);
    fn open_the_gate(&self, site: &Site);
    /// How many times the case's work has been done.
    fn effects(&self, site: &Site) -> i64;
}

pub struct Read(Visa);

impl Kind for Read {
    const NAME: &str = "visa";

    fn start(site: &Site) -> Self {
        let visa = Visa::start(site, "--items 0");
        visa.offer(
            "issuer",
            &["INCOMING_BQ_DISPUTES"],
            json!({"BatchQueueItemSID": 1, "VisaCaseNumber": 1_000_000_001}),
        );
        visa.arm(json!({"kind": "stall", "operation": "read"}));
        Self(visa)
    }

    fn sections(&self) -> String {
        format!("{}queues = ['INCOMING_BQ_DISPUTES']\n", self.0.connection("issuer"))
    }

    fn open(&self, site: &Site) {
        self.0.wait_for_a_stalled_call();
        site.ok("queue stop visa-issuer");
    }

    fn open_the_gate(&self, _: &Site) {
        self.0.heal();
    }

    fn effects(&self, site: &Site) -> i64 {
        site.list("record list").len() as i64
    }
}

pub struct Job;

impl Kind for Job {
    const NAME: &str = "job";

    fn start(site: &Site) -> Self {
        site.database.sql("CREATE TABLE done (id BIGINT)");
        Self
    }

    fn sections(&self) -> String {
        "[jobs.fix]\nselect = 'SELECT 1 AS key'\nhandler = { sql = 'INSERT INTO done VALUES (1)' }\n".into()
    }

    fn open(&self, site: &Site) {
        site.ok("queue stop jobs");
        site.ok("job create fix --activate --auto-complete when-done --keep-days 0");
    }

    fn open_the_gate(&self, site: &Site) {
        site.ok("queue reactivate jobs");
    }

    fn effects(&self, site: &Site) -> i64 {
        site.database.number("SELECT count(*) FROM done")
    }
}

pub struct Ingestion;

impl Kind for Ingestion {
    const NAME: &str = "ingest";

    fn start(site: &Site) -> Self {
        site.database.sql("CREATE TABLE done (id BIGINT PRIMARY KEY, note TEXT)");
        site.write("drop/a.csv", "id,note\n1,x\n");
        Self
    }

    fn sections(&self) -> String {
        "[listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\npoll = '50ms'\ntokens = true\n\
         [flows.Done]\ntable = 'done'\nkey = ['id']\n"
            .into()
    }

    fn open(&self, site: &Site) {
        site.write("drop/a.xml", manifest("Done", &[("a.csv", 1)]));
    }

    fn open_the_gate(&self, site: &Site) {
        site.write("drop/a.csv.tok", "");
    }

    fn effects(&self, site: &Site) -> i64 {
        site.database.number("SELECT count(*) FROM done")
    }
}

pub struct Flow;

impl Kind for Flow {
    const NAME: &str = "flow";

    fn start(site: &Site) -> Self {
        site.database.sql("CREATE TABLE done (id BIGINT)");
        Self
    }

    fn sections(&self) -> String {
        "[flows.F]\nselect = 'SELECT 1 AS id'\nto = [{ table = 'done' }]\n\
         steps = [{ call = { command = ['sh', '-c', 'until [ -e gate ] || [ ! -e batchq.toml ]; do sleep 0.02; done'] } }]\n"
            .into()
    }

    fn open(&self, site: &Site) {
        site.ok("flow run F");
    }

    fn open_the_gate(&self, site: &Site) {
        site.write("gate", "");
    }

    fn effects(&self, site: &Site) -> i64 {
        site.database.number("SELECT count(*) FROM done")
    }
}

pub struct Users;

impl Kind for Users {
    const NAME: &str = "user";

    fn start(site: &Site) -> Self {
        site.database.sql("CREATE TABLE done (id BIGINT)");
        Self
    }

    fn sections(&self) -> String {
        "[queues.gate]\nhandler = { sql = 'SELECT 1' }\n[queues.work]\nhandler = { sql = 'INSERT INTO done VALUES (1)' }\n\
         [cases.own]\nprefix = 'OWN'\nsteps = [{ run = 'gate' }, { run = 'work' }]\n"
            .into()
    }

    fn open(&self, site: &Site) {
        site.ok("queue stop gate");
        site.ok("case open own {}");
    }

    fn open_the_gate(&self, site: &Site) {
        site.ok("queue reactivate gate");
    }

    fn effects(&self, site: &Site) -> i64 {
        site.database.number("SELECT count(*) FROM done")
    }
}
