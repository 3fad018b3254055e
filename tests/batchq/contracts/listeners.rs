//! The contract of a listener: each delivery is taken once, whatever happens, and trouble shows.

use super::listener_kinds::{Folder, Kind};
use crate::support::{Backend, Site, wait_until};

for_each_kind!(
    [manifest: Folder<true>, file: Folder<false>],
    [
        a_crash_before_the_commit_loses_nothing,
        a_crash_before_the_acknowledgement_repeats_nothing,
        two_nodes_take_each_delivery_once,
        poison_fails_and_blocks_nothing,
        a_source_that_is_away_needs_attention_until_it_is_back,
        a_stopped_listener_takes_nothing,
        a_reload_adds_and_removes_it,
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

struct Door<K> {
    site: Site,
    kind: K,
}

impl<K: Kind> Door<K> {
    fn new(site: Site) -> Self {
        let door = Self { kind: K::start(&site), site };
        door.site.database.sql("CREATE TABLE arrived (number BIGINT PRIMARY KEY)");
        door.configure();
        door.site.ok("verify");
        door
    }

    fn configure(&self) {
        self.site.configure(&format!("{WORK}[listeners.door]\n{}", self.kind.keys()));
    }

    fn send(&self, numbers: impl IntoIterator<Item = usize>) {
        numbers.into_iter().for_each(|number| self.kind.send(&self.site, number));
    }

    fn arrived(&self) -> usize {
        self.site.database.number("SELECT count(*) FROM arrived") as usize
    }

    /// A second taking of one would make a case or a record more.
    #[track_caller]
    fn takes_each_once(&self, count: usize) {
        wait_until("the deliveries", || self.arrived() == count && self.kind.unacknowledged(&self.site) == 0);
        self.site.drain();
        let made = ["case list", "record list --queue arrivals"].map(|list| self.site.list(list).len());
        assert_eq!(made.iter().max(), Some(&count), "{made:?}");
        self.site.ok("verify");
    }
}

fn a_crash_before_the_commit_loses_nothing<K: Kind>(site: Site) {
    let door = Door::<K>::new(site);
    let (refuse, allow) = match door.site.database.backend {
        Backend::Sqlite => (
            "CREATE TRIGGER refuse BEFORE INSERT ON bq_arrivals BEGIN SELECT RAISE(ABORT, 'refused'); END",
            "DROP TRIGGER refuse",
        ),
        Backend::Postgres => (
            "ALTER TABLE bq_arrivals ADD CONSTRAINT refused CHECK (false)",
            "ALTER TABLE bq_arrivals DROP CONSTRAINT refused",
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
    door.site.needs_attention(&["failed"]);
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
    assert_eq!(door.site.json("reload")["nodes"][0]["removed"][0], "listeners.door");
    door.send([2]);
    door.site.drain();
    assert_eq!((door.arrived(), door.kind.unacknowledged(&door.site)), (1, 1));

    door.configure();
    assert_eq!(door.site.json("reload")["nodes"][0]["added"][0], "listeners.door");
    door.takes_each_once(2);
}
