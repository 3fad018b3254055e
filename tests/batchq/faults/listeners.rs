//! Each kind of listener under fire: its node is killed and its server restarted, at seeded moments.

use std::time::Duration;

use crate::{
    contracts::{
        listener_kinds::Kind,
        listeners::Door,
        record_kinds::{Email, Http, Jms, Table},
    },
    support::{Site, short_or_long, wait_until},
};

on_both_databases!(a_table_loses_nothing, http_loses_nothing, a_mailbox_loses_nothing, a_broker_loses_nothing);

fn a_table_loses_nothing(site: Site) {
    under_fire::<Table>(site, 10_000);
}

fn http_loses_nothing(site: Site) {
    under_fire::<Http>(site, 10_000);
}

fn a_mailbox_loses_nothing(site: Site) {
    under_fire::<Email>(site, short_or_long(1000, 10_000));
}

fn a_broker_loses_nothing(site: Site) {
    under_fire::<Jms<true>>(site, short_or_long(10_000, 100_000));
}

/// A kill meets work only if a wave is more than one commit takes.
fn under_fire<K: Kind>(site: Site, count: usize) {
    let door = Door::<K>::new(site);
    let (waves, mut random, mut midway) = (short_or_long(5, 50), fastrand::Rng::with_seed(super::seed()), 0);
    let received = || door.site.database.number("SELECT coalesce(max(received), 0) FROM bq_listeners") as usize;
    // Each fault waits for a commit, so that it meets a listener at work.
    let mut at_work = |sent: usize| {
        let before = received();
        wait_until("a delivery", || received() > before || before == sent);
        std::thread::sleep(Duration::from_millis(random.u64(..20)));
    };
    for wave in 0..waves {
        let sent = (wave + 1) * count / waves;
        door.send(wave * count / waves + 1..=sent);
        for restarts in [false, wave % 2 == 1] {
            let node = door.site.spawn("serve");
            at_work(sent);
            if restarts {
                door.kind.restart();
                at_work(sent);
            }
            node.kill();
            midway += usize::from(received() < sent);
        }
    }
    let _node = door.site.serve();
    door.takes_each_once(count);
    assert!(midway > 0, "no kill met any work");
    assert!(door.site.list("failures").is_empty());
    println!(
        "{:?}: {count} deliveries, {} kills, {midway} with deliveries left, {} restarts",
        door.site.database.backend,
        waves * 2,
        waves / 2
    );
}
