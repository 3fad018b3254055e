//! What an access group is let in with, and that none of it shows.

use super::{service::Service, *};
use crate::support::{Authority, postgres, wait_until};

const SECRET: &str = "plum-Tree-77";

fn calling(url: &str, group: &str) -> Site {
    let mut site = Site::sqlite();
    site.environment.push(("SECRET".into(), SECRET.into()));
    site.write("secret", format!("{SECRET}\n"));
    site.configure(&format!("[access_groups.g]\n{group}\n[queues.q]\naccess_group = 'g'\nmax_attempts = 1\nthreads = 4\nhandler = {{ http = '{url}/x' }}"));
    site
}

fn oauth2(token_url: &str, more: &str) -> String {
    format!(
        "auth = {{ oauth2 = {{ token_url = '{token_url}', client_id = 'me', secret_env = 'SECRET', scope = 'a b'{more} }} }}"
    )
}

#[test]
fn a_secret_is_sent_and_never_shown_even_if_the_service_repeats_it() {
    for (auth, header, sent) in [
        ("{ token_env = 'SECRET' }", "authorization", "Bearer plum-Tree-77"),
        ("{ token_file = 'secret', header = 'X-Api-Key' }", "x-api-key", SECRET),
        ("{ user = 'me', password_file = 'secret' }", "authorization", "Basic bWU6cGx1bS1UcmVlLTc3"),
    ] {
        let service = Service::start(0, move |call| (400, format!("Refused {}", call.header(header))));
        let site = calling(&service.url, &format!("auth = {auth}"));
        site.ok("queue add q {}");
        let log = site.run("serve --until-idle").stderr;
        assert_eq!(service.calls()[0].header(header), sent);
        let shown =
            [log, site.ok("record show 1"), site.ok("check"), site.ok("queue try q {}"), site.run("status").stdout]
                .concat();
        assert!(shown.contains("Refused") && !shown.contains(SECRET) && !shown.contains("bWU6"), "{shown}");
    }
}

#[test]
fn a_secret_that_is_missing_or_would_travel_in_the_clear_is_not_sent() {
    let service = Service::start(0, |_| (200, String::new()));
    let site = calling(&service.url, "auth = { token_env = 'ABSENT' }");
    assert_has(site.fails(1, "check"), &["ABSENT is not set"]);
    assert_eq!((ends(&site.handled("q", &["{}"])), service.calls().len()), (vec!["http-auth"], 0));
    assert_has(
        calling("http://crm.invalid", "auth = { token_env = 'SECRET' }").fails(1, "check"),
        &["plain http is for loopback only"],
    );
}

#[test]
fn threads_share_a_token_which_is_renewed_once_after_a_401() {
    let service = Service::start(3600, |call| {
        (if call.header("authorization") == "Bearer token-2" { 200 } else { 401 }, String::new())
    });
    let site = calling(&service.url, &oauth2(&format!("{}/token", service.url), ""));
    assert_eq!(ends(&site.handled("q", &["{}"; 8])), ["Completed"; 8]);
    let asked: Vec<_> = service.calls().into_iter().filter(|call| call.line == "POST /token").collect();
    assert_eq!(asked.len(), 2);
    assert_eq!(
        (asked[0].body.as_str(), asked[0].header("authorization")),
        ("grant_type=client_credentials&scope=a+b", "Basic bWU6cGx1bS1UcmVlLTc3")
    );

    let before = service.calls().len();
    assert_eq!(ends(&site.handled("q", &["{}"])), ["http-401"]);
    assert_eq!(service.lines()[before..], ["POST /token", "POST /x", "POST /token", "POST /x"]);
}

#[test]
fn a_token_is_renewed_before_it_runs_out() {
    let service = Service::start(1, |_| (200, String::new()));
    let site = calling(&service.url, &oauth2(&format!("{}/token", service.url), ", in_body = true"));
    let _node = site.serve();
    wait_until("a second token", || {
        site.ok("queue add q {}");
        service.calls().iter().any(|call| call.header("authorization") == "Bearer token-2")
    });
    assert_has(&service.calls()[0].body, &["client_id=me", "client_secret=plum-Tree-77"]);
}

#[test]
fn a_refused_client_fails_the_attempt_by_name() {
    let service =
        Service::start(0, |_| (401, format!(r#"{{"error":"invalid_client","error_description":"{SECRET}"}}"#)));
    let site = calling(&service.url, &oauth2(&format!("{}/refuses", service.url), ""));
    let record = site.handled("q", &["{}"]).remove(0);
    assert_has(&record, &["http-auth", "invalid_client"]);
    assert!(!record.to_string().contains(SECRET) && service.lines() == ["POST /refuses"]);
}

#[test]
fn a_client_certificate_and_a_private_authority_are_used_as_they_change() {
    let (service, authority) = (Service::start(0, |_| (200, String::new())), Authority::new("Ours"));
    let (url, _front) = authority.front(&service.url);
    let site = calling(&url, "client_cert = 'client.pem'\nclient_key = 'client.key'\nca_cert = 'ca.pem'");
    site.write("ca.pem", authority.0.pem());
    let present = |authority: &Authority, days| {
        let (certificate, key) = authority.issue(days);
        site.write("client.pem", certificate.pem());
        site.write("client.key", key.serialize_pem());
        site.ok("queue add q {}");
    };
    present(&Authority::new("Theirs"), 365);
    let _node = site.serve();
    site.wait_for_records(1, "Failed");
    present(&authority, 10);
    site.wait_for_records(1, "Completed");
    site.needs_attention(&["certificate-expiry", "access_groups.g"]);
}

#[test]
fn calls_go_through_the_proxy_that_the_environment_names() {
    let proxy = Service::start(0, |_| (200, String::new()));
    let mut site = calling("http://crm.invalid", "");
    site.environment.push(("HTTP_PROXY".into(), proxy.url.clone().into()));
    assert_eq!(
        (ends(&site.handled("q", &["{}"])), proxy.lines()),
        (vec!["Completed"], vec!["POST http://crm.invalid/x".into()])
    );
}

#[test]
fn a_groups_database_has_its_own_password() {
    let server = postgres::Server::start();
    let (site, mut url) = (calling("http://127.0.0.1", ""), url::Url::parse(&server.create_database()).unwrap());
    site.write("secret", url.password().unwrap());
    url.set_password(None).unwrap();
    site.configure(&format!(
        "[access_groups.g]\ndatabase = '{url}'\npassword_file = 'secret'\n[queues.q]\naccess_group = 'g'\nhandler = {{ sql = 'SELECT 1' }}"
    ));
    assert_eq!(ends(&site.handled("q", &["{}"])), ["Completed"]);
    site.write("secret", "wrong");
    assert_has(site.fails(1, "check"), &["password authentication failed"]);
}
