//! `max_running`, and the limits that an access group's queues and calls share.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use axum::{Router, extract::Path, routing::post};

use crate::support::{Site, Web, assert_has, wait_until};

on_both_databases!(
    max_running_holds_over_nodes_a_tuning_and_a_crash,
    a_groups_queues_jobs_and_calls_share_its_permits_and_take_turns,
    a_groups_rate_is_shared_and_tuned,
    a_record_counts_against_the_group_that_it_names,
    a_node_that_stops_gives_its_permits_back,
    a_run_that_is_going_keeps_to_a_reloaded_limit,
    a_flows_thread_takes_no_more_records_than_the_limit_lets_through,
);

/// A service that counts its calls, and keeps them waiting while it is shut.
#[derive(Default)]
struct Core {
    is_shut: AtomicBool,
    now: AtomicUsize,
    most: AtomicUsize,
    calls: Mutex<Vec<(String, Instant)>>,
}

/// A call ends also when its caller dies.
struct Visit(Arc<Core>);

impl Drop for Visit {
    fn drop(&mut self) {
        self.0.now.fetch_sub(1, SeqCst);
    }
}

impl Core {
    fn start(is_shut: bool) -> (Web, Arc<Self>) {
        let core = Arc::new(Self { is_shut: is_shut.into(), ..Self::default() });
        let shared = core.clone();
        let answer = async move |Path(name): Path<String>, _: String| {
            let visit = Visit(shared.clone());
            visit.0.most.fetch_max(visit.0.now.fetch_add(1, SeqCst) + 1, SeqCst);
            visit.0.calls.lock().unwrap().push((name, Instant::now()));
            loop {
                tokio::time::sleep(Duration::from_millis(10)).await;
                if !visit.0.is_shut.load(SeqCst) {
                    return;
                }
            }
        };
        (Web::serve(Router::new().route("/{name}", post(answer))), core)
    }

    fn count(&self, name: &str) -> usize {
        self.calls.lock().unwrap().iter().filter(|(own, _)| own == name).count()
    }
}

fn waits(site: &Site, record: i64, words: &str) {
    let why = || site.json(format!("record show {record}"))["waiting"].to_string();
    wait_until(&format!("record {record} to wait {words}"), || why().contains(words));
}

fn max_running_holds_over_nodes_a_tuning_and_a_crash(site: Site) {
    let (web, core) = Core::start(true);
    site.configure(&format!(
        "node_timeout = '4s'\n[queues.q]\nhandler = {{ http = '{}/q' }}\nthreads = 8\nmax_running = 3",
        web.url
    ));
    site.add_lines("q", "{}\n".repeat(60)).wait();
    let first = site.serve();
    wait_until("three calls", || core.now.load(SeqCst) == 3);
    let _second = site.serve();
    waits(&site, 60, "for queue q, which is at its max_running of 3");
    assert_eq!(core.most.load(SeqCst), 3);

    assert_has(site.ok("queue tune q --max-running 5 --for 1h"), &["3 at once", "5 at once"]);
    wait_until("five calls", || core.now.load(SeqCst) == 5);
    first.kill();
    wait_until("its permits to come back", || core.count("q") >= 8 && core.now.load(SeqCst) == 5);
    core.is_shut.store(false, SeqCst);
    site.wait_for_records(60, "Completed");
    assert_eq!(core.most.load(SeqCst), 5);
    site.ok("verify");
}

fn a_groups_queues_jobs_and_calls_share_its_permits_and_take_turns(site: Site) {
    let (web, core) = Core::start(false);
    site.configure(&format!(
        "[access_groups.core]\nurl = '{}'\nmax_running = 2\n\
         [queues.busy]\nhandler = {{ http = '/busy' }}\nthreads = 8\naccess_group = 'core'\n\
         [queues.quiet]\nhandler = {{ http = '/quiet' }}\naccess_group = 'core'\n\
         [queues.rows]\nhandler = {{ flow = 'Ask' }}\naccess_group = 'core'\n\
         [flows.Ask]\nsteps = [{{ call = {{ http = '/call' }} }}]\n\
         [jobs.fix]\nselect = \"SELECT 'a' AS key UNION SELECT 'b'\"\nhandler = {{ http = '/job' }}\naccess_group = 'core'",
        web.url
    ));
    site.add_lines("busy", "{}\n".repeat(20_000)).wait();
    let _nodes = [site.serve(), site.serve()];
    waits(&site, 20_000, "for access group core, which is at its max_running of 2");
    assert_eq!(site.json("access-group list")["waiting"][0], "busy");
    site.add_lines("quiet", "{}\n".repeat(10)).wait();
    site.add_lines("rows", "{}\n".repeat(10)).wait();
    site.ok("job create fix --activate");
    wait_until("the others' turns", || ["quiet", "call", "job"].map(|name| core.count(name)) == [10, 10, 2]);
    assert_eq!(core.most.load(SeqCst), 2);
}

fn a_groups_rate_is_shared_and_tuned(site: Site) {
    let (web, core) = Core::start(false);
    let queue =
        |name| format!("[queues.{name}]\nhandler = {{ http = '/{name}' }}\nthreads = 4\naccess_group = 'core'\n");
    site.configure(&format!("[access_groups.core]\nurl = '{}'\nrate = 0.001\n{}{}", web.url, queue("a"), queue("b")));
    for name in ["a", "b"] {
        site.add_lines(name, "{}\n".repeat(1000)).wait();
    }
    let _nodes = [site.serve(), site.serve()];
    waits(&site, 1000, "for access group core, which is at its rate of 0.001 a second");
    waits(&site, 2000, "for access group core");
    site.wait_for_records(1, "Completed");

    assert_has(site.fails(1, "access-group tune other --rate 5 --for 1h"), &["there is no access group other"]);
    let start = Instant::now();
    site.ok("access-group tune core --rate 10 --for 1h");
    wait_until("both to have their share", || core.count("a") >= 8 && core.count("b") >= 8);
    let count = core.calls.lock().unwrap().len();
    assert!(count as f64 <= 3.0 + start.elapsed().as_secs_f64() * 10.0);
    assert_has(site.ok("handover"), &["access group core"]);
    site.ok("access-group tune core --reset");
    assert_eq!(site.json("access-group list")["rate"], 0.001);
}

fn a_record_counts_against_the_group_that_it_names(site: Site) {
    let (web, core) = Core::start(true);
    site.configure(&format!(
        "[access_groups.core]\nmax_running = 1\n\
         [queues.q]\nhandler = {{ http = '{}/q' }}\nthreads = 3\nallowed_access_groups = ['core']",
        web.url
    ));
    site.add_lines("q --access-group core", "{}\n".repeat(3)).wait();
    let _node = site.serve();
    wait_until("one to wait", || site.ok("record list --json").contains("access group core"));
    core.is_shut.store(false, SeqCst);
    site.wait_for_records(3, "Completed");
    assert_eq!((core.most.load(SeqCst), site.outcomes()), (1, vec!["Completed - 1".to_owned(); 3]));
}

fn a_node_that_stops_gives_its_permits_back(site: Site) {
    let (web, core) = Core::start(true);
    site.configure(&format!(
        "node_timeout = '1h'\nshutdown_timeout = '0s'\n[access_groups.core]\nmax_running = 1\n\
         [queues.q]\nhandler = {{ http = '{}/q' }}\naccess_group = 'core'",
        web.url
    ));
    site.ok("queue add q {}");
    let node = site.serve();
    wait_until("the call", || core.count("q") == 1);
    assert_eq!(site.json("access-group list")["running"], 1);
    node.stop();
    assert_eq!(site.json("access-group list")["running"], 0);
}

fn a_run_that_is_going_keeps_to_a_reloaded_limit(site: Site) {
    let (web, core) = Core::start(true);
    let settings = |max| {
        format!(
            "[access_groups.core]\nmax_running = {max}\n[flows.F]\naccess_group = 'core'\n\
             select = 'WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30) SELECT i FROM n'\n\
             steps = [{{ call = {{ http = '{}/call' }} }}]",
            web.url
        )
    };
    site.configure(&settings(1));
    let _node = site.serve();
    site.ok("flow run F");
    wait_until("a call to wait", || site.ok("running --json").contains("max_running of 1"));
    site.configure(&settings(3));
    site.ok("reload --yes");
    wait_until("three calls", || core.now.load(SeqCst) == 3);
    core.is_shut.store(false, SeqCst);
    wait_until("all of them", || core.count("call") == 30);
    assert_eq!(core.most.load(SeqCst), 3);
}

fn a_flows_thread_takes_no_more_records_than_the_limit_lets_through(site: Site) {
    let (web, core) = Core::start(true);
    site.configure(&format!(
        "[access_groups.core]\nmax_running = 2\n[queues.q]\nhandler = {{ flow = 'F' }}\naccess_group = 'core'\n\
         [flows.F]\nsteps = [{{ call = {{ http = '{}/call' }} }}]",
        web.url
    ));
    site.add_lines("q", "{}\n".repeat(20)).wait();
    let _node = site.serve();
    wait_until("two calls", || core.now.load(SeqCst) == 2);
    assert_eq!(site.list("record list --status In-progress").len(), 2);
}
