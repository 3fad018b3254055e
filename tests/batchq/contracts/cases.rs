//! The contract of a case type: an operator can see and steer its cases, and they outlive a node and a reload.

use super::case_kinds::{Flow, Ingestion, Job, Kind, Read, Users};
use crate::{
    console::pty::Console,
    support::{Process, Site, assert_has, wait_for, wait_until},
};

for_each_kind!(
    [visa: Read, job: Job, ingest: Ingestion, flow: Flow, user: Users],
    [it_is_listed_shown_and_found, a_stop_holds_it, a_cancelled_one_does_no_work, it_outlives_its_node, it_outlives_a_reload]
);

struct Open<K> {
    site: Site,
    kind: K,
    id: String,
}

impl<K: Kind> Open<K> {
    fn new(site: Site) -> (Self, Process) {
        let kind = K::start(&site);
        site.configure(&format!("node_timeout = '1s'\n{}", kind.sections()));
        let node = site.serve();
        kind.open(&site);
        let case = wait_for("the case", || site.list(["case", "list", "--kind", K::NAME]).pop());
        assert_eq!(case["status"], "Open-Active");
        (Self { id: case["id"].as_str().unwrap().into(), site, kind }, node)
    }

    fn status(&self) -> String {
        self.site.json(["case", "show", &self.id])["status"].as_str().unwrap().into()
    }

    fn act(&self, action: &str) {
        self.site.ok(["case", action, &self.id, "--yes", "--reason", "INC-7"]);
        let entry = self.site.list("audit").remove(0);
        assert_has(entry, &[&format!("case {action}"), &self.id, "INC-7"]);
    }

    #[track_caller]
    fn completes_once(&self) {
        wait_until("the case to complete", || self.status() == "Resolved-Completed");
        assert_eq!((self.kind.effects(&self.site), self.site.list(["case", "list", "--kind", K::NAME]).len()), (1, 1));
        self.site.ok("verify");
    }
}

fn it_is_listed_shown_and_found<K: Kind>(site: Site) {
    let (case, _node) = Open::<K>::new(site);
    for command in ["case list", "case list --csv", &format!("case show {}", case.id), &format!("find {}", case.id)] {
        assert_has(case.site.ok(command), &[&case.id, "Open-Active"]);
    }
    assert_has(case.site.fails(1, ["case", "reactivate", &case.id]), &["is Open-Active"]);
    case.site.fails(1, ["--read-only", "case", "stop", &case.id]);
    Console::open(&case.site, "--attach", 100, 30)
        .press("2")
        .shows("S stop")
        .confirm("S", &case.id)
        .shows("A reactivate");
    assert_eq!(case.status(), "Open-Stopped");
}

fn a_stop_holds_it<K: Kind>(site: Site) {
    let (case, _node) = Open::<K>::new(site);
    case.act("stop");
    case.kind.open_the_gate(&case.site);
    case.site.drain();
    case.site.needs_attention(&["case-stopped", &case.id]);
    assert_eq!((case.status().as_str(), case.kind.effects(&case.site)), ("Open-Stopped", 0));
    case.act("reactivate");
    case.completes_once();
}

fn a_cancelled_one_does_no_work<K: Kind>(site: Site) {
    let (case, _node) = Open::<K>::new(site);
    case.act("cancel");
    case.kind.open_the_gate(&case.site);
    case.site.drain();
    assert_eq!((case.status().as_str(), case.kind.effects(&case.site)), ("Resolved-Cancelled", 0));
    assert_has(case.site.fails(1, ["case", "stop", &case.id]), &["is Resolved-Cancelled"]);
    case.site.ok("verify");
}

fn it_outlives_its_node<K: Kind>(site: Site) {
    let (case, node) = Open::<K>::new(site);
    node.kill();
    case.kind.open_the_gate(&case.site);
    let names_the_cause = |item: &String| item.starts_with("no-node") || item.starts_with("unserved-backlog");
    wait_until("an item", || case.site.attention().iter().any(names_the_cause));
    let _node = case.site.serve();
    case.completes_once();
}

fn it_outlives_a_reload<K: Kind>(site: Site) {
    let (case, _node) = Open::<K>::new(site);
    case.site.configure(&format!("node_timeout = '1s'\nenvironment = 'UAT'\n{}", case.kind.sections()));
    assert_has(case.site.ok("reload"), &["added environment"]);
    case.kind.open_the_gate(&case.site);
    case.completes_once();
}
