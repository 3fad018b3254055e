//! A hundred reloads under load, some of them bad.

use super::load::Load;
use crate::support::{Site, wait_until};

on_both_databases!(reloads_lose_and_repeat_nothing);

const TICK: &str = "[schedules.tick]\nevery = '1s'\nhandler = { sql = 'INSERT INTO ticks VALUES ($3)' }\n";

fn reloads_lose_and_repeat_nothing(site: Site) {
    const WAVES: usize = 5;
    let mut load = Load::new(site, WAVES, "", TICK);
    // A node whose beat is late would be reported as ended.
    let original = load.read("batchq.toml").replace("node_timeout = \"1s\"", "node_timeout = '30s'");
    let mut random = fastrand::Rng::with_seed(super::seed());
    load.write("node.toml", &original);
    let _nodes = [(); 2].map(|()| load.spawn("serve --config node.toml"));
    wait_until("both nodes", || load.list("nodes").len() == 2);

    for reload in 0..100 {
        if reload % (100 / WAVES) == 0 {
            load.wait();
            load.feed();
        }
        let edits = [
            ("threads = 3", format!("threads = {}", random.usize(1..6))),
            ("threads = 2", format!("threads = {}", random.usize(1..4))),
            ("200ms", format!("{}ms", 100 + reload)),
            ("timeout = \"3s\"", format!("timeout = '{}s'", 30 + reload)),
            ("receipts = true", format!("receipts = true\nenv = {{ ROUND = '{reload}' }}")),
            ("every = '1s'", format!("every = '1s'\ntimeout = '{}s'", 30 + reload)),
            ("[queues.deliveries]", "[queues.renamed]".into()),
        ];
        let edits = edits.into_iter().filter(|_| reload % (100 / WAVES) != 19 && random.bool());
        let text = edits.fold(original.clone(), |text, (old, new)| text.replacen(old, &new, 1));
        let is_bad = reload % 7 == 3;
        std::fs::rename(load.write("edited", if is_bad { text + "[oops" } else { text }), load.path("node.toml"))
            .unwrap();
        let answer = load.run("reload");
        assert_eq!(answer.code, Some(i32::from(is_bad)), "{answer:?}");
    }
    load.wait();
    load.ok("schedule stop tick");
    load.drain();
    load.assert_nothing_lost();

    // What the first run missed came before it.
    let runs = "SELECT count(*), count(DISTINCT slot), count(*) + sum(missed) - (max(slot) - min(slot)) / 1000
                FROM (SELECT slot, CASE WHEN slot > min(slot) OVER () THEN missed ELSE 0 END AS missed
                      FROM bq_runs WHERE schedule = 'tick') AS runs";
    let ticks = load.database.column("SELECT count(*) FROM ticks").remove(0);
    assert_eq!(load.database.sql(runs), [[&ticks, &ticks, "1"]], "each slot is fired once, or counted as missed");
}
