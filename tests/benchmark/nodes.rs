//! What a second and a third node add, each in a network namespace of its own. They share this machine's cores.

use std::time::Duration;

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};

use crate::{
    queues::{self, Service},
    record, rig,
    support::{Backend, Database, Network, Site},
    visa,
};

/// The processor's seconds so far: of the children that have ended, and of the whole machine.
fn spent() -> [f64; 2] {
    let children = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(7).map(|ticks| ticks.parse().unwrap()).collect();
    let busy = ticks.iter().sum::<f64>() - ticks[3] - ticks[4];
    [(children.user_time() + children.system_time()).num_milliseconds() as f64 / 1000.0, busy / 100.0]
}

pub fn scaling(backend: Backend, rounds: usize) {
    if backend != Backend::Postgres {
        return;
    }
    let network = Network::of(3);
    let server = rig::durable_server(&network.hub);
    let measure = |name: &str, count: usize, fill: &dyn Fn(&Site), check: &dyn Fn(&Site)| {
        let mut alone = None;
        for nodes in 1..=3 {
            let site = rig::set_up(Site::on(Database::postgres(server.create_database())));
            fill(&site);
            let before = spent();
            let took = rig::seconds(|| {
                let all = Vec::from_iter((0..nodes).map(|host| network.spawn(host, &site, "serve --until-idle")));
                all.into_iter().for_each(|node| assert_eq!(node.wait().code, Some(0)));
            });
            let (after, rate) = (spent(), count as f64 / took);
            let [theirs, all] = [0, 1].map(|at| (after[at] - before[at]) / took);
            check(&site);
            record(backend, &format!("{name}, {nodes} of 3 nodes"), "/s", rate, *alone.get_or_insert(rate));
            record(
                backend,
                &format!("{name}, {nodes} of 3 nodes, their share of the busy cores"),
                "cores",
                theirs,
                all,
            );
        }
    };
    for _ in 0..rounds {
        let read = |site: &Site| _ = visa::read(site, visa::RECORDS);
        measure("Visa drain", visa::RECORDS, &read, &|site| visa::assert_in_order(site, visa::RECORDS));
        let service = Service::start(&network.hub, Duration::from_millis(100));
        let fill = |site: &Site| queues::fill(site, &service.handler(), 50, 7500, 0);
        measure("50 threads, 100 ms a call", 7500, &fill, &|_| service.assert_called(7500));
    }
}
