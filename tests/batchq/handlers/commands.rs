//! Commands' arguments, variables and results; and mail.

use super::*;
use crate::{ingestion::mail::server, support::postgres::free_port};

#[test]
fn each_value_is_one_argument_and_a_passed_secret_is_not_kept() {
    let mut site = Site::sqlite();
    site.environment
        .extend([("PASSED", "plum-Tree-77"), ("OTHER", "x")].map(|(name, value)| (name.into(), value.into())));
    site.write(
        "run",
        r#"printf '%s|' "$@" "$PASSED" "$OTHER" > got; echo "{\"result\":{\"n\":$#,\"echo\":\"$PASSED\"}}""#,
    );
    site.configure(
        "[access_groups.g]\npass_env = ['PASSED']\n[queues.q]\naccess_group = 'g'
         handler = { command = ['sh', 'run', 'fixed'], args = ['{{ file }}', '--id={{ record.id }}'], investigate_if = 'result.n == 3' }",
    );
    let payload = r#"{"file":"a b; $(touch owned) '"}"#;
    assert_eq!(
        site.json(["queue", "try", "q", payload])["command"],
        json!(["sh", "run", "fixed", "a b; $(touch owned) '", "--id=0"])
    );
    let records = site.handled("q", &[payload, "{}"]);
    assert_eq!(ends(&records), ["Investigate", "expression-error"]);
    assert_eq!(site.read("got"), "fixed|a b; $(touch owned) '|--id=1|plum-Tree-77||");
    assert_eq!(records[0]["result"], json!({"n": 3, "echo": "****"}));
}

#[test]
fn a_mail_is_written_from_its_templates_and_takes_no_added_header() {
    let (site, port) = (Site::sqlite(), free_port());
    site.configure(&format!(
        "[smtp]\nhost = 'localhost'\nport = {port}\ntls = 'none'\nfrom = 'batchq@example.com'
         [queues.q.handler]\nmail = {{ to = ['ops@example.com', '{{{{ to }}}}'], subject = 'Case {{{{ id }}}}', text = 'Card {{{{ card }}}}' }}"
    ));
    let server = server(&site, port, "");
    let letter = |to: &str, id: &str| json!({"to": to, "id": id, "card": CARD}).to_string();
    let letters = [
        letter("a@example.com", "7"),
        letter("a@example.com", "8\nBcc: x@example.com"),
        letter("a@example.com, x@example.com", "9"),
    ];
    assert_eq!(
        ends(&site.handled("q", &letters.each_ref().map(String::as_str))),
        ["Completed", "expression-error", "mail-not-sent"]
    );
    site.configure(&site.read("batchq.toml").split_once('\n').unwrap().1.replace("'ops@example.com', ", ""));
    let away = json!({"to": "X@example.com", "from": "x@example.com", "auto_reply": true, "id": 1, "card": ""});
    assert_eq!(ends(&site.handled("q", &[&away.to_string()])), ["Skipped"]);
    let received = server.stdout();
    assert_has(&received, &["To: ops@example.com, a@example.com", "Subject: Case 7", "Card ****1111"]);
    assert_has(&received, &["Auto-Submitted: auto-generated"]);
    assert!(!received.contains("x@example.com"), "{received}");
}
