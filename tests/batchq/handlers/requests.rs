//! HTTP requests of the user's own shape, and what is made of their replies.

use super::{service::Service, *};

#[test]
fn a_request_is_made_from_its_templates_and_is_the_same_each_time() {
    let (site, service) = (Site::sqlite(), Service::start(0, |_| (503, String::new())));
    site.configure(&format!(
        "[queues.q]\nmax_attempts = 2\nretry_delay = '0s'\n[queues.q.handler]
         http = '{}/accounts/{{{{ account }}}}?token=hunter2&why={{{{ why }}}}'\nmethod = 'put'
         headers = {{ X-Region = 'r-{{{{ region }}}}' }}\njson = \"{{ status: 'closed', sum: a + 0.2, ref: ref, id: record.id }}\"",
        service.url
    ));
    let payload = format!(r#"{{"account":"../a b@c","why":"x&y=#é","region":"eu","a":0.1,"ref":{REFERENCE}}}"#);
    let path = "/accounts/..%2Fa%20b%40c?token=hunter2&why=x%26y%3D%23%C3%A9";
    let tried = site.json(["queue", "try", "q", &payload]);
    assert_eq!(
        (&tried["method"], &tried["url"]),
        (&json!("PUT"), &json!(service.url.clone() + &path.replace("hunter2", "****")))
    );
    assert_eq!((tried["body"]["sum"].to_string(), &tried["headers"]["x-region"]), ("0.3".into(), &json!("r-eu")));
    assert!(service.calls().is_empty() && site.list("record list").is_empty());

    let bad = [
        payload.replace("eu", "eu\\r\\nX-Admin: 1"),
        payload.replace("../a b@c", ".."),
        payload.replace("\"why\"", "\"y\""),
    ];
    assert_has(site.fails(1, ["queue", "try", "q", &bad[2]]), &["expression-error", "there is no `why`"]);
    let records = site.handled("q", &[&payload, &bad[0], &bad[1], &bad[2]]);
    assert_eq!(ends(&records), ["http-503", "expression-error", "expression-error", "expression-error"]);
    assert!(!records[0].to_string().contains("hunter2"));
    assert_eq!(service.lines(), vec![format!("PUT {path}"); 2]);
    for call in service.calls() {
        assert_eq!(call.body, format!(r#"{{"id":1,"ref":{REFERENCE},"status":"closed","sum":0.3}}"#));
        assert_eq!([call.header("x-region"), call.header("content-type")], ["r-eu", "application/json"]);
        assert!(call.header("idempotency-key").starts_with("1-"));
    }
}

#[test]
fn conditions_judge_replies_but_no_error_passes_for_an_answer() {
    let answer = |call: &service::Call| match call.line.strip_prefix("GET /").filter(|_| call.body.is_empty()).unwrap()
    {
        "found" => (200, format!(r#"{{"found":true,"score":1.50,"card":"{CARD}"}}"#)),
        "risky" => (200, r#"{"found":true,"score":99}"#.into()),
        "unknown" => (200, r#"{"found":false,"score":0}"#.into()),
        "odd" => (200, r#"{"found":true,"score":"lots"}"#.into()),
        "busy" => (409, r#"{"code":"BUSY"}"#.into()),
        status => (status.parse().unwrap(), "<html>Sorry</html>".into()),
    };
    let (site, service) = (Site::sqlite(), Service::start(0, answer));
    site.configure(&format!(
        "[queues.q]\nmax_attempts = 1\n[queues.q.handler]\nhttp = '{}/{{{{ payload }}}}'\nmethod = 'GET'
         retry_if = \"(result.code ?? '') == 'BUSY'\"\nfail_if = 'response.status == 410'
         investigate_if = 'result.score > 70'\nskip_if = 'result.found != true'
         [queues.gone]\nhandler = {{ http = '{0}/404', method = 'GET', skip_if = 'response.status == 404' }}",
        service.url
    ));
    let records =
        site.handled("q", &[r#""found""#, r#""risky""#, r#""unknown""#, r#""odd""#, r#""busy""#, "410", "401", "503"]);
    assert_eq!(
        ends(&records),
        ["Completed", "Investigate", "Skipped", "condition-error", "retry-if", "fail-if", "http-401", "http-503"]
    );
    assert_eq!(records[0]["result"].to_string(), r#"{"found":true,"score":1.50,"card":"****1111"}"#);
    assert_eq!(records[7]["result"], "<html>Sorry</html>");
    assert_eq!(ends(&site.handled("gone", &["{}"])), ["Skipped"]);
}

#[test]
fn a_long_result_is_kept_cut_and_judged_and_passed_on_whole() {
    let answer =
        |call: &service::Call| (200, json!({"rows": "\"".repeat(call.body.parse().unwrap()), "last": 7}).to_string());
    let (site, service) = (Site::sqlite(), Service::start(0, answer));
    site.configure(&format!(
        "[queues.q]\non_completed = 'next'\nhandler = {{ http = '{}', json = 'payload', fail_if = 'result.last != 7' }}
         [queues.next]\nhandler = {{ sql = 'SELECT $1 AS length', params = ['len(result.rows)'] }}",
        service.url
    ));
    let records = site.handled("q", &["100000", "600000"]);
    assert_eq!(ends(&records), ["Completed", "result-too-long"]);
    let kept = records[0]["result"].to_string();
    assert!(kept.len() <= 65_536 && kept.contains("(cut"), "{}", kept.len());
    assert_eq!(site.record(&records[0]["followed_by"][0])["result"]["length"], 100_000);
}
