//! The edit of a case's record.

use super::*;

on_both_databases!(an_edit_reaches_the_later_steps_and_the_parent, an_edit_that_cannot_be_right_is_refused);

fn types(top: &str) -> String {
    format!(
        "{}{}{}[cases.top]\nprefix = 'T'\nsteps = [{top}, {{ run = 'report' }}]
         [cases.pay]\nprefix = 'P'\nkey = 'id'\nsteps = [{{ run = 'credit' }}, {{ run = 'book' }}]",
        effect("credit"),
        effect("book"),
        effect("report"),
    )
}

fn an_edit_reaches_the_later_steps_and_the_parent(site: Site) {
    site.configure(&types("{ open = 'pay' }"));
    site.write("credit.down", "");
    site.drains_to(&site.open("top", json!({"id": 1, "amount": 1250})), "Pending-Wait pay");
    site.remove("credit.down");
    site.ok(["record", "edit", "1", r#"{"id":1,"amount":12.50}"#, "--yes"]);
    site.ok("case retry P-1 --yes");
    site.drains_to("T-1", "Resolved-Completed completed");
    assert_eq!(site.effects(), ["credit", "book", "report"]);
    let ledger = site.read("ledger");
    assert!(ledger.lines().all(|line| line.contains(r#""amount":12.50"#)) && !ledger.contains(":1250"), "{ledger}");
    assert_has(site.events("P-1").join("\n"), &["credit: record 1 was edited, which changed amount"]);
    assert_has(site.events("T-1").join("\n"), &["pay: record 1 of P-1 was edited, which changed amount"]);
}

fn an_edit_that_cannot_be_right_is_refused(site: Site) {
    site.configure(&types("{ open = 'pay', parallel = true }, { wait = '1h' }"));
    site.write("credit.down", "");
    site.drains_to(&site.open("top", json!({"id": 1, "amount": 1250})), "Pending-Wait step-2");
    let refusal = |payload| site.fails(1, ["record", "edit", "1", payload, "--yes"]);
    assert_has(refusal(r#"{"id":2,"amount":1250}"#), &["would change the key of P-1"]);
    assert_has(refusal("[]"), &["must be a JSON object"]);
    assert_has(refusal(r#"{"id":1,"amount":12.50}"#), &["T-1 has the old value of amount too, and its step report"]);
    site.ok("case cancel P-1");
    refusal(r#"{"id":1,"amount":1250,"note":"x"}"#);
    assert_eq!(site.shown("P-1")["data"], json!({"id": 1, "amount": 1250}));
}
