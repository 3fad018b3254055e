//! The contract of a listener: each delivery is taken once, whatever happens, and trouble shows.

use super::{
    listener_kinds::{Folder, Kind, Sftp},
    record_kinds::{Email, Http, Jms, Table},
};
use crate::support::{Backend, Site, assert_has, wait_until};

for_each_kind!(
    [manifest: Folder<true>, file: Folder<false>, sftp: Sftp, table: Table, http: Http, email: Email, jms: Jms<false>],
    [
        a_crash_before_the_commit_loses_nothing,
        a_crash_before_the_acknowledgement_repeats_nothing,
        a_new_name_repeats_nothing,
        two_nodes_take_each_delivery_once,
        poison_fails_and_blocks_nothing,
        a_source_that_is_away_needs_attention_until_it_is_back,
        a_stopped_listener_takes_nothing,
        a_reload_adds_and_removes_it,
        silence_needs_attention_and_off_hours_hold_it,
    ]
);

const WORK: &str = "node_timeout = '1s'
    [queues.arrivals]
    handler = { sql = 'INSERT INTO arrived (number) VALUES (CAST($1 AS BIGINT))' }
    [flows.Arrivals]
    table = 'arrived'
    key = ['number']
    ignore = ['note']
";

pub struct Door<K> {
    pub site: Site,
    pub kind: K,
}

impl<K: Kind> Door<K> {
    pub fn new(site: Site) -> Self {
        let door = Self { kind: K::start(&site), site };
        door.site.database.sql("CREATE TABLE arrived (number BIGINT PRIMARY KEY)");
        door.configure();
        door.site.ok("verify");
        door
    }

    fn configure(&self) {
        self.configure_with("");
    }

    /// With more keys of the listener's.
    pub fn configure_with(&self, keys: &str) {
        self.site.configure(&format!("{WORK}[listeners.door]\n{keys}\n{}", self.kind.keys()));
    }

    pub fn send(&self, numbers: impl IntoIterator<Item = usize>) {
        self.kind.send(&self.site, &Vec::from_iter(numbers));
    }

    pub fn arrived(&self) -> usize {
        self.site.database.number("SELECT count(*) FROM arrived") as usize
    }

    /// A second taking of one would make a case or a record more.
    #[track_caller]
    pub fn takes_each_once(&self, count: usize) {
        wait_until("the deliveries", || self.arrived() == count && self.kind.unacknowledged(&self.site) == 0);
        self.site.drain();
        let made = ["case list --kind ingest", "record list --queue arrivals"].map(|list| self.site.list(list).len());
        assert_eq!(made.iter().max(), Some(&count), "{made:?}");
        assert_eq!(self.site.json("listener list")["received"], count);
        self.site.ok("verify");
    }
}

fn a_crash_before_the_commit_loses_nothing<K: Kind>(site: Site) {
    let door = Door::<K>::new(site);
    let (refuse, allow) = match door.site.database.backend {
        Backend::Sqlite => (
            "CREATE TRIGGER refuse BEFORE UPDATE ON bq_listeners BEGIN SELECT RAISE(ABORT, 'refused'); END",
            "DROP TRIGGER refuse",
        ),
        Backend::Postgres => (
            "ALTER TABLE bq_listeners ADD CONSTRAINT refused CHECK (received = 0)",
            "ALTER TABLE bq_listeners DROP CONSTRAINT refused",
        ),
    };
    door.site.database.sql(refuse);
    let node = door.site.serve();
    door.send([1]);
    door.site.needs_attention(&["door", "refused"]);
    node.kill();
    assert_eq!((door.arrived(), door.kind.unacknowledged(&door.site)), (0, 1));

    door.site.database.sql(allow);
    let _node = door.site.serve();
    door.takes_each_once(1);
}

fn a_crash_before_the_acknowledgement_repeats_nothing<K: Kind>(site: Site) {
    let door = Door::<K>::new(site);
    door.kind.refuse_acknowledgements(&door.site, true);
    let node = door.site.serve();
    door.send([1]);
    wait_until("the delivery", || door.arrived() == 1);
    node.kill();
    door.site.drain();
    assert_eq!(door.kind.unacknowledged(&door.site), 1);

    door.kind.refuse_acknowledgements(&door.site, false);
    for case in door.site.list("case list --status Resolved-Failed") {
        door.site.ok(["case", "retry", case["id"].as_str().unwrap()]);
    }
    let _node = door.site.serve();
    door.takes_each_once(1);
}

fn a_new_name_repeats_nothing<K: Kind>(site: Site) {
    let door = Door::<K>::new(site);
    let site = &door.site;
    door.kind.refuse_acknowledgements(site, true);
    let node = site.serve();
    door.send([1]);
    wait_until("the delivery", || door.arrived() == 1);
    node.kill();
    site.drain();

    site.write("batchq.toml", site.read("batchq.toml").replace("[listeners.door]", "[listeners.gate]"));
    door.kind.refuse_acknowledgements(site, false);
    for case in site.list("case list --status Resolved-Failed") {
        site.ok(["case", "retry", case["id"].as_str().unwrap()]);
    }
    let _node = site.serve();
    wait_until("the acknowledgement", || door.kind.unacknowledged(site) == 0);
    site.drain();
    let made = ["case list --kind ingest", "record list --queue arrivals"].map(|list| site.list(list).len());
    assert_eq!(made.iter().max(), Some(&1), "{made:?}");
}

fn two_nodes_take_each_delivery_once<K: Kind>(site: Site) {
    let door = Door::<K>::new(site);
    let (first, _second) = (door.site.serve(), door.site.serve());
    door.send(1..=15);
    wait_until("some to arrive", || door.arrived() > 0);
    first.kill();
    door.send(16..=20);
    door.takes_each_once(20);
}

fn poison_fails_and_blocks_nothing<K: Kind>(site: Site) {
    let door = Door::<K>::new(site);
    let _node = door.site.serve();
    door.kind.send_poison(&door.site);
    door.send([1]);
    if K::KEEPS_POISON {
        door.site.needs_attention(&["failed"]);
    }
    wait_until("the sound one", || door.arrived() == 1 && door.kind.unacknowledged(&door.site) == 0);
}

fn a_source_that_is_away_needs_attention_until_it_is_back<K: Kind>(site: Site) {
    let door = Door::<K>::new(site);
    let _node = door.site.serve();
    door.kind.be_away(&door.site, true);
    door.site.needs_attention(&["listener-failing", "door"]);
    door.site.fails(1, "check");
    door.kind.be_away(&door.site, false);
    door.send([1]);
    door.takes_each_once(1);
    door.site.comes_right();
}

fn a_stopped_listener_takes_nothing<K: Kind>(site: Site) {
    let door = Door::<K>::new(site);
    door.site.ok("listener stop door");
    door.send([1]);
    door.site.ok("check");
    door.site.drain();
    door.site.needs_attention(&["listener-stopped", "door"]);
    assert_eq!((door.arrived(), door.kind.unacknowledged(&door.site)), (0, 1));

    let _node = door.site.serve();
    door.site.ok("listener reactivate door");
    door.takes_each_once(1);
}

fn a_reload_adds_and_removes_it<K: Kind>(site: Site) {
    let door = Door::<K>::new(site);
    let _node = door.site.serve();
    door.send([1]);
    door.takes_each_once(1);

    door.site.configure(WORK);
    assert_has(&door.site.json("reload")["nodes"][0]["removed"], &["listeners.door"]);
    door.send([2]);
    door.site.drain();
    assert_eq!((door.arrived(), door.kind.unacknowledged(&door.site)), (1, 1));

    door.configure();
    assert_has(&door.site.json("reload")["nodes"][0]["added"], &["listeners.door"]);
    door.takes_each_once(2);
}

fn silence_needs_attention_and_off_hours_hold_it<K: Kind>(site: Site) {
    let door = Door::<K>::new(site);
    let [from, to] = [-1, 1].map(|hours| (chrono::Utc::now() + chrono::Duration::hours(hours)).format("%H:%M"));
    door.configure_with(&format!("off_hours = '{from}-{to}'\nexpect_by = '0 0 1 1 *'"));
    door.send([1]);
    door.site.drain();
    let listener = door.site.json("listener list");
    assert_eq!((door.arrived(), &listener["last_at"]), (0, &serde_json::Value::Null), "{listener}");
    door.site.database.sql("UPDATE bq_listeners SET since = 0");
    door.site.needs_attention(&["listener-silent", "door", "nothing has ever come"]);
    door.configure_with("expect_by = '0 0 1 1 *'");
    let _node = door.site.serve();
    door.takes_each_once(1);
    door.site.comes_right();
    door.site.database.sql("UPDATE bq_listeners SET last_at = last_at - 2 * 366 * CAST(86400000 AS BIGINT)");
    door.site.needs_attention(&["listener-silent", "door", "the last came"]);
}
