//! Faults at seeded, random moments.

use std::time::Instant;

use super::load::Load;
use crate::support::{Site, short_or_long, wait_until};

on_both_databases!(kills_lose_nothing, a_failing_visa_loses_nothing);

fn kills_lose_nothing(site: Site) {
    const KILLS_A_WAVE: usize = 4;
    let waves = short_or_long(2, 50);
    let mut load = Load::new(site, waves + 1, "", "");
    let mut rng = fastrand::Rng::with_seed(super::seed());

    // An undisturbed wave tells how long there is to hit, on this machine.
    load.feed();
    let started = Instant::now();
    load.drain();
    let wave_time = started.elapsed();

    let mut in_flight = 0;
    for _ in 0..waves {
        load.feed();
        for _ in 0..KILLS_A_WAVE {
            let node = load.spawn("serve");
            std::thread::sleep(wave_time.mul_f64(rng.f64() * 0.6));
            node.kill();
            in_flight += usize::from(!load.is_done());
        }
        load.drain();
    }
    load.assert_nothing_lost();
    assert!(in_flight > 0, "no kill met any work");
    load.report(&format!("{} kills, {in_flight} with work unfinished", waves * KILLS_A_WAVE));
}

fn a_failing_visa_loses_nothing(site: Site) {
    const UNQUEUED_PAGES: &str = "SELECT count(*) FROM bq_pages WHERE queued IS NULL";
    let both_queues =
        |site: &Site, action| ["issuer", "acquirer"].map(|role| site.ok(format!("queue {action} visa-{role}")));
    let waves = short_or_long(1, 10);
    let faults =
        "--fault-share 0.2 --faults throttle,unavailable,html,error,truncate,reset,lose-reply,stall,stall-reply";
    let mut load = Load::new(site, waves, &format!("{faults} --quirks strict-marks"), "");
    for _ in 0..waves {
        // Order holds among the items that were read, so processing waits until they all are.
        both_queues(&load, "stop");
        load.feed();
        wait_until("every item to be read and marked", || {
            load.drain();
            load.read_visa();
            load.visa.count("unread") == 0 && load.database.number(UNQUEUED_PAGES) == 0
        });
        both_queues(&load, "reactivate");
        load.drain();
    }
    load.assert_nothing_lost();
    let (faults, calls) = (load.visa.count("faults"), load.visa.count("reads") + load.visa.count("marks"));
    assert!(faults > 0);
    load.report(&format!("{faults} of {calls} calls to Visa failed"));
}
