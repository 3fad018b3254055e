//! A handler whose `http` is a path that goes on from its access group's `url`.

use super::{ends, service::Service};
use crate::support::{Site, assert_has};

on_both_databases!(a_new_url_repeats_no_call_and_keeps_the_key);

fn service() -> Service {
    Service::start(0, |call| (if call.line.contains("/old/second") { 500 } else { 200 }, "{}".into()))
}

#[test]
fn a_path_goes_on_from_the_url_of_the_group_that_it_runs_in() {
    let (site, service) = (Site::sqlite(), service());
    site.configure(&format!(
        r#"
        access_groups.uk = {{ url = "{0}/uk/" }}
        access_groups.us = {{ url = "{0}/us" }}
        queues.pay = {{ handler.http = "/pay/{{{{ id }}}}?a=1", access_group = "uk", allowed_access_groups = ["us"] }}
        queues.whole = {{ handler.http = "{0}/whole", access_group = "uk" }}
        queues.rows = {{ handler.flow = "inner", access_group = "us", on_completed = "next" }}
        queues.next = {{ handler.http = "/next", access_group = "uk" }}
        flows.deep.steps = [{{ call.http = "/inherited" }}]
        flows.inner.steps = [{{ call.flow = "deep" }}, {{ call.http = "/own", access_group = "uk" }}]
        schedules.s = {{ at_start = true, handler.http = "/schedule", access_group = "us" }}
        jobs.j = {{ select = "SELECT 1", handler.http = "/job", access_group = "uk" }}
        "#,
        service.url
    ));
    assert_eq!(site.json(r#"queue try pay {"id":7}"#)["url"], format!("{}/uk/pay/7?a=1", service.url));
    assert_has(site.ok("check"), &[&format!("queue pay in access group us: posts to {}/us/pay/…", service.url)]);
    for command in [
        r#"queue add pay {"id":1}"#,
        r#"queue add pay {"id":2} --access-group us"#,
        "queue add whole {}",
        "queue add rows {}",
        "job create j --activate --access-group us --yes",
    ] {
        site.ok(command);
    }
    site.drain();
    let mut lines = service.lines();
    lines.sort();
    let expected =
        ["/uk/next", "/uk/own", "/uk/pay/1?a=1", "/us/inherited", "/us/job", "/us/pay/2?a=1", "/us/schedule", "/whole"];
    assert_eq!(lines, expected.map(|path| format!("POST {path}")));
}

#[test]
fn no_value_leaves_the_groups_url() {
    let (site, service) = (Site::sqlite(), service());
    site.configure(&format!(
        "access_groups.g.url = '{}/api'\n\
         queues.a = {{ handler.http = '/{{{{ id }}}}', access_group = 'g' }}\n\
         queues.b = {{ handler.http = '/.%2{{{{ id }}}}/admin', access_group = 'g' }}",
        service.url
    ));
    let records = site.handled("a", &[r#"{"id":".."}"#, r#"{"id":""}"#, r#"{"id":"/../@x?y#z"}"#]);
    assert_eq!(ends(&records), ["expression-error", "expression-error", "Completed"]);
    assert_eq!(ends(&site.handled("b", &[r#"{"id":"e"}"#])), ["expression-error"]);
    assert_eq!(service.lines(), ["POST /api/%2F..%2F%40x%3Fy%23z"]);
}

#[test]
fn a_path_without_a_url_is_refused_at_its_line() {
    let site = Site::sqlite();
    let no_group = "http is a path, so it needs an access_group";
    let no_url = "[access_groups.bare] has no url";
    let called = "flows.f.steps = [{ call.http = '/a' }]\nqueues.q = { handler.flow = 'f', access_group = 'g'";
    for (settings, expected) in [
        ("queues.q.handler.http = '/a'", no_group),
        ("queues.q = { handler.http = '/a', access_group = 'g', allowed_access_groups = ['bare'] }", no_url),
        ("schedules.s = { every = '1h', handler.http = '/a', access_group = 'bare' }", no_url),
        ("jobs.j.handler.http = '/a'", no_group),
        ("flows.f.steps = [{ call.http = '/a' }]", no_group),
        (&format!("{called}, allowed_access_groups = ['bare'] }}"), no_url),
        (&format!("{called} }}\nflows.f.select = 'SELECT 1'"), no_group),
        ("flows.f.steps = [{ call.http = '/a' }]\nflows.e = { access_group = 'bare', to = [{ flow = 'f' }] }", no_url),
        ("queues.q = { handler.http = '/a/%2E./../b', access_group = 'g' }", "has no .."),
        ("queues.q = { handler.http = '//other.example/b', access_group = 'g' }", "starts with one /"),
        ("queues.q = { handler.http = 'a', access_group = 'g' }", "or a path that starts with /"),
        ("access_groups.h.url = 'https://u:hunter2@core.example/?a=1'", "has no ?"),
        ("access_groups.h.url = 'https://{{ host }}/'", "has no ?"),
        ("access_groups.h.url = '/api'", "needs a whole URL"),
    ] {
        site.configure(&format!("access_groups.g.url = 'https://core.example'\naccess_groups.bare = {{}}\n{settings}"));
        let error = site.fails(2, "check --offline");
        assert_has(&error, &["batchq.toml, line 4", expected]);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

fn a_new_url_repeats_no_call_and_keeps_the_key(site: Site) {
    let service = service();
    let configure = |base: &str| {
        site.configure(&format!(
            "access_groups.g.url = '{}/{base}'\n\
             flows.f.steps = [{{ call.http = '/first' }}, {{ call.http = '/second' }}]\n\
             queues.q = {{ handler.flow = 'f', access_group = 'g', max_attempts = 1 }}\n\
             jobs.j = {{ select = 'SELECT 1', handler.http = '/job', access_group = 'g' }}",
            service.url
        ));
    };
    configure("old");
    assert_eq!(ends(&site.handled("q", &["{}"])), ["http-500"]);
    site.ok("job create j --activate --yes");
    configure("new");
    site.drain();
    site.ok("record retry 1");
    site.drain();
    assert_eq!(service.lines(), ["POST /old/first", "POST /old/second", "POST /new/job", "POST /new/second"]);
    let calls = service.calls();
    assert_eq!(calls[1].header("idempotency-key"), calls[3].header("idempotency-key"));
}

#[test]
fn a_whole_url_and_its_path_are_the_same_call() {
    let service = service();
    let whole = format!("{}/old", service.url);
    for starts in [[whole.as_str(), ""], ["", &whole]] {
        let site = Site::sqlite();
        let configure = |start: &str| {
            site.configure(&format!(
                "access_groups.g.url = '{whole}/'\n\
                 flows.f.steps = [{{ call.http = '{start}/first' }}, {{ call.http = '{start}/second' }}]\n\
                 queues.q = {{ handler.flow = 'f', access_group = 'g', max_attempts = 1 }}"
            ));
        };
        let before = service.calls().len();
        configure(starts[0]);
        assert_eq!(ends(&site.handled("q", &["{}"])), ["http-500"]);
        configure(starts[1]);
        site.ok("record retry 1");
        site.drain();
        assert_eq!(service.lines()[before..], ["POST /old/first", "POST /old/second", "POST /old/second"]);
        let calls = &service.calls()[before..];
        assert_eq!(calls[1].header("idempotency-key"), calls[2].header("idempotency-key"));
    }
}

#[test]
fn a_retry_is_not_approved_for_another_url() {
    let (site, service) = (Site::sqlite(), service());
    let configure = |base: &str| {
        site.configure(&format!(
            "access.approve = {{ actions = ['retry'], over = 0 }}\naccess_groups.g.url = '{}/{base}'\n\
             queues.q = {{ handler.http = '/second', access_group = 'g', max_attempts = 1 }}",
            service.url
        ));
    };
    configure("old");
    site.handled("q", &["{}"]);
    let approve = ["approval", "approve", "1"];
    site.ok("record retry 1 --yes");
    site.database.sql("UPDATE bq_approvals SET proposed_by = 'nobody'");
    configure("new");
    assert_has(site.fails(1, approve), &["[queues.q] has been edited"]);
    configure("old");
    site.ok(approve);
}

#[test]
fn a_failed_run_is_named_before_its_calls_are_made_again() {
    let (site, service) = (Site::sqlite(), service());
    let write = |file: &str, first: &str| {
        let steps = format!("[{{ call.http = '{0}/{first}' }}, {{ call.http = '{0}/old/second' }}]", service.url);
        let flow = format!("flows.f = {{ select = 'SELECT 1 AS id', steps = {steps}, to = [{{ file = 'a.csv' }}] }}");
        site.write(file, format!("database = '{}'\n{flow}", site.database.url));
    };
    write("batchq.toml", "first");
    site.ok("flow run f");
    site.drain();
    assert_has(site.ok("case retry DF-1 --dry-run"), &["makes no call again"]);
    write("other.toml", "changed");
    assert_has(site.ok("diff other.toml"), &["flows.f changes, and has 1 failed run (DF-1)"]);
    write("batchq.toml", "changed");
    let plan = site.ok("case retry DF-1 --dry-run");
    assert!(plan.contains("would be made again") && !plan.contains("makes no call again"), "{plan}");
}

fn a_job_whose_group_is_renamed_halts_and_fails_no_row(site: Site) {
    let service = service();
    let write = |file: &str, groups: &[&str], path: &str| {
        let urls =
            String::from_iter(groups.iter().map(|group| format!("access_groups.{group}.url = '{}'\n", service.url)));
        let job =
            format!("jobs.j = {{ select = 'SELECT 1', handler.http = '{path}', access_group = '{}' }}", groups[0]);
        site.write(file, format!("database = '{}'\n{urls}{job}", site.database.url));
    };
    write("batchq.toml", &["core"], "/job");
    site.ok("job create j --activate --yes");
    write("other.toml", &["bank", "core"], "/job");
    assert_has(site.ok("diff other.toml"), &["keeps its access group (core)"]);
    write("batchq.toml", &["core"], "/other");
    assert_has(site.run("reload").stderr, &["BJ-1 halts"]);
    write("batchq.toml", &["bank"], "/job");
    assert_has(site.fails(1, "reload"), &["BJ-1 is Open-Active and needs [access_groups.core]"]);
    site.drain();
    site.needs_attention(&["BJ-1 will not run", "access_groups.core"]);
    assert!(site.list("record list").is_empty());
    for command in ["case stop BJ-1", "case change BJ-1 --access-group bank --yes", "case reactivate BJ-1"] {
        site.ok(command);
    }
    site.drain();
    assert_eq!(service.lines(), ["POST /job"]);
}

on_both_databases!(a_job_whose_group_is_renamed_halts_and_fails_no_row);

#[test]
fn diff_warns_of_a_database_that_a_link_would_leave_behind() {
    let site = Site::sqlite();
    for release in ["r1", "r2"] {
        site.write(&format!("{release}/batchq.toml"), "database = 'sqlite://batchq.db'");
    }
    std::os::unix::fs::symlink("r1", site.path("current")).unwrap();
    let warns = |folder: &str| {
        site.ok(format!("diff r2/batchq.toml --offline --config {folder}/batchq.toml")).contains("switch the link")
    };
    assert!(warns("current") && !warns("r1"));
}
