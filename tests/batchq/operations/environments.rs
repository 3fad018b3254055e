//! A configuration works only the database of its own environment.

use nix::sys::signal::Signal;

use crate::support::{Site, assert_has};

const QUEUE: &str = "[queues.pay]\nhandler = { command = ['touch', 'paid'] }";

fn name(site: &Site, environment: &str) {
    site.configure(&format!("environment = '{environment}'\n{QUEUE}"));
}

fn another_environments_file_is_refused_and_so_is_one_with_none(site: Site) {
    name(&site, "PROD");
    site.ok("queue add pay {}");
    for environment in ["DEV", ""] {
        name(&site, environment);
        for (code, command) in [(2, "serve --until-idle"), (2, "queue add pay {}"), (2, "check"), (3, "status")] {
            assert_has(site.fails(code, command), &["belongs to the environment PROD"]);
        }
    }
    std::fs::remove_file(site.path("batchq.toml")).unwrap();
    let by_url = |command: &str| format!("--database {} {command}", site.database.url);
    site.fails(2, by_url("serve --until-idle"));
    assert_has(site.fails(1, by_url("record hold 1")), &["read-only"]);
    site.ok(by_url("verify"));
    assert_eq!(site.json(by_url("record list"))["status"], "New");
    assert!(!site.path("paid").exists());
}

fn a_database_in_use_gets_its_environment_from_a_node_and_no_reload_changes_it(site: Site) {
    site.configure(QUEUE);
    let mut node = site.serve();
    name(&site, "DEV");
    site.ok("queue list");
    name(&site, "PROD");
    site.ok("reload");
    assert_eq!(site.json("environment")["database"], "PROD");

    name(&site, "DEV");
    site.fails(2, "reload");
    node.signal(Signal::SIGHUP);
    crate::support::wait_until("the refusal", || node.stderr().contains("belongs to the environment PROD"));
    assert_has(site.fails(1, "environment adopt --from PROD --reason restored"), &["stop its nodes"]);
}

fn a_restored_copy_is_adopted_on_purpose_and_audited(site: Site) {
    let installation = || site.database.column("SELECT id FROM bq_identity");
    name(&site, "LIVE");
    site.drain();
    let original = installation();
    name(&site, "PROD");
    site.ok("environment rename --from LIVE --reason CHG-1");
    assert_eq!(installation(), original);

    name(&site, "UAT");
    assert_has(site.fails(1, "environment adopt --from PROD"), &["--reason"]);
    assert_has(site.fails(1, "environment adopt --from DEV --reason CHG-2"), &["belongs to PROD"]);
    site.ok("environment adopt --from PROD --dry-run");
    site.fails(2, "queue list");
    site.ok("environment adopt --from PROD --reason CHG-2");
    assert_ne!(installation(), original);
    let audit = site.list("audit");
    assert!(audit.iter().any(|entry| entry["action"] == "environment adopt" && entry["reason"] == "CHG-2"));
    name(&site, "PROD");
    site.fails(2, "queue list");
}

on_both_databases!(
    another_environments_file_is_refused_and_so_is_one_with_none,
    a_database_in_use_gets_its_environment_from_a_node_and_no_reload_changes_it,
    a_restored_copy_is_adopted_on_purpose_and_audited,
);

#[test]
fn the_systems_file_is_found_and_an_empty_default_database_is_never_reported_on() {
    let site = Site::sqlite();
    name(&site, "PROD");
    site.ok("queue add pay {}");
    let file = site.read("batchq.toml");
    std::fs::remove_file(site.path("batchq.toml")).unwrap();
    for command in ["failures", "record list", "verify", "backup copy.db", "queue stop --all"] {
        assert_has(site.fails(1, command), &["it is not the system"]);
    }
    assert!(!site.path("home/.local").exists());
    site.ok("check");
    site.fails(1, "failures");

    site.write("etc/batchq.toml", file);
    assert_eq!(site.list("record list").len(), 1);
}
