//! The manual's claim, through each of its endings.

use super::*;
use crate::{
    ingestion::mail,
    support::{Process, Visa, example, postgres::free_port},
};

on_both_databases!(the_claim_comes_to_each_of_its_endings, a_claim_for_no_account_is_mended_while_it_is_open);

/// Gives the mail server, and a Visa that has no items.
fn open_bank(site: &Site) -> (Process, Visa) {
    let port = free_port();
    let claim = example("claim.md", "cases.claim");
    assert!(claim.lines().count() < 80);
    let smtp = format!("host = 'localhost'\nport = {port}\ntls = 'none'");
    let visa = Visa::start(site, "--items 0");
    let claim = claim.replace(r#"host = "mail.bank.example""#, &smtp);
    site.configure(&format!("{claim}\n{}every = '4h'\noutcomes = 'moves'", visa.connection("issuer")));
    site.database.sql("CREATE TABLE accounts (id BIGINT, cents BIGINT)");
    (mail::server(site, port, ""), visa)
}

fn send_claim(site: &Site, number: usize, age: i64) {
    let claim = json!({
        "claim_id": format!("D-{number}"), "received": days_ago(age), "account": number, "cents": 500,
        "email": format!("holder{number}@example.com"),
    });
    site.ok(["queue", "add", "claims", &claim.to_string()]);
}

fn the_claim_comes_to_each_of_its_endings(site: Site) {
    let (server, _visa) = open_bank(&site);
    // Each claim's age in days, what then comes, its balance before that, and how it ends.
    let claims = [
        (0, "RecordWon", 0, "upheld", 500),
        (0, "RecordLost", 0, "denied", 0),
        (0, "withdraw", 0, "denied", 0),
        (25, "RecordWon", 500, "upheld", 500),
        (25, "RecordLost", 500, "denied", 0),
        (25, "withdraw", 500, "denied", 0),
        (50, "withdraw", 500, "upheld", 500),
    ];
    let mut disputes = String::from("visa_case_number,role,condition,assignment,member_case_number\n");
    for (number, (age, ..)) in (1..).zip(claims) {
        site.database.sql(&format!("INSERT INTO accounts VALUES ({number}, 0)"));
        disputes += &format!("{number},issuer,13.1,ReviewRuling,D-{number}\n");
        send_claim(&site, number, age);
    }
    site.write("disputes.csv", disputes);
    site.ok("dispute import disputes.csv");
    site.drain();
    let balances = || site.database.column("SELECT cents FROM accounts ORDER BY id");
    assert_eq!(balances(), claims.map(|claim| claim.2.to_string()));
    assert!(site.list("work list").iter().all(|item| item["kind"] == "dispute"));

    for (number, (_, event, ..)) in (1..).zip(claims) {
        match event {
            "withdraw" => (0..2).for_each(|_| drop(site.ok(format!("queue add withdraw --key D-{number} {{}}")))),
            _ => drop(site.ok(format!("dispute act {number} {event} --reason ruled"))),
        }
    }
    site.drain();
    for number in 1..=claims.len() {
        send_claim(&site, number, 25);
    }
    site.drain();
    assert_eq!(balances(), claims.map(|claim| claim.4.to_string()));
    assert_eq!(site.database.column("SELECT outcome FROM batchq_cases ORDER BY key"), claims.map(|claim| claim.3));
    assert_eq!(server.stdout().matches("Subject: Your claim D-").count(), claims.len());
    assert_eq!(site.list("record list --queue claims --status skipped").len(), claims.len());
    assert!(site.list("record list --failed").is_empty());

    let case = site.json("case list --key D-5");
    let data = &site.shown(case["id"].as_str().unwrap())["data"];
    assert_eq!(
        (&data["outcome"]["event"], &data["outcome"]["payload"]["action"]),
        (&json!("lost"), &json!("RecordLost"))
    );
    assert_eq!(data["letter"]["text"], "Your claim is closed without a refund.");
    for text in [data["letter"]["message_id"].as_str().unwrap(), "holder5@example.com"] {
        assert!(site.list(["find", text]).iter().any(|hit| hit["id"] == case["id"]), "{text}");
    }
    site.ok("verify");
}

fn a_claim_for_no_account_is_mended_while_it_is_open(site: Site) {
    let _servers = open_bank(&site);
    site.database.sql("INSERT INTO accounts VALUES (2, 0)");
    send_claim(&site, 1, 0);
    site.drains_to("CL-1", "Pending-Wait early");
    site.ok(["case", "edit", "CL-1", &json!({ "received": days_ago(25) }).to_string()]);
    site.drains_to("CL-1", "Open-Active credit");
    site.needs_attention(&["CL-1", "was skipped", "on_skipped"]);
    site.ok(r#"case edit CL-1 {"account":2}"#);
    site.ok("case retry CL-1");
    site.drains_to("CL-1", "Pending-Wait outcome");
    assert_eq!(site.database.number("SELECT cents FROM accounts"), 500);
}
