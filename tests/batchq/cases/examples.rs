//! The manual's three examples.

use std::sync::atomic::{AtomicUsize, Ordering};

use axum::{Router, routing::get};
use chrono::Timelike;

use super::*;
use crate::support::{Web, example};

on_both_databases!(
    a_loans_risk_is_worked_out_at_night,
    a_thousand_claims_are_adjudicated_and_opened,
    a_forecast_is_polled_beside_a_persons_task
);

fn a_loans_risk_is_worked_out_at_night(site: Site) {
    site.database.sql(
        "CREATE TABLE risk_factors (customer INT, factor NUMERIC); INSERT INTO risk_factors VALUES (1, 12.5), (2, 80);
         CREATE TABLE reminders (loan TEXT, passed TEXT)",
    );
    let where_it_is = |hour: i64| {
        let ahead = (hour - i64::from(chrono::Utc::now().hour()) + 11).rem_euclid(24) - 11;
        site.configure(&format!("timezone = 'Etc/GMT{:+}'\n{}", -ahead, example("cases.md", "cases.loan")));
    };
    where_it_is(12);
    site.ok("check");
    let [safe, risky] = [1, 2].map(|customer| site.open("loan", json!({"loan_id": customer, "customer": customer})));
    site.drains_to(&safe, "Open-Active score");
    assert_has(&site.json(["record", "list", "--case", &safe])["waiting"], &["off hours until"]);

    where_it_is(2);
    site.drains_to(&safe, "Resolved-Completed funded");
    assert_eq!(
        (&site.shown(&safe)["data"]["score"], site.standing(&risky)),
        (&json!({"factor": 12.5}), "Pending-Assignment review".into())
    );
    site.ok(["case", "act", &risky, "approve", "--data", r#"{"rate":4.5}"#]);
    assert_eq!(
        site.events(&risky),
        ["score: record 2 was completed", "review: took approve", "funded: resolved as funded"]
    );
}

fn a_thousand_claims_are_adjudicated_and_opened(site: Site) {
    site.database.sql("CREATE TABLE policies (id TEXT, cover NUMERIC); INSERT INTO policies VALUES ('P', 900.50)");
    site.configure(
        &example("cases.md", "cases.payout")
            .replace("kind = \"file\"", "kind = 'file'\nsettle = '10ms'\npoll = '100ms'"),
    );
    let policy = |claim| {
        if claim % 100 == 1 {
            ""
        } else if claim % 100 == 2 {
            "unknown"
        } else {
            "P"
        }
    };
    let rows: String = (1..=1000).map(|claim| format!("{claim},{},{claim}.50\n", policy(claim))).collect();
    site.write("claims/today.csv", format!("claim_id,policy,amount\n{rows}"));
    site.ok(r#"queue add paid --key 900 {"reference":"X1"}"#);
    let _nodes = [site.serve(), site.serve(), site.serve()];
    // Of the first 900, nine are rejected, nine have no policy, and one has been paid.
    wait_until("the cases", || {
        site.list("case steps")[0]["cases"] == 881 && site.list("record list --status completed").len() == 882 * 2 + 1
    });
    site.drain();
    assert_eq!(
        (site.list("case list --type payout").len(), site.list("record list --status skipped").len()),
        (882, 108)
    );
    assert_eq!(site.shown("IN-1")["rejects"].as_array().unwrap().len(), 10);
    let paid = site.shown(site.json("case list --key 900")["id"].as_str().unwrap());
    assert_eq!(
        (&paid["outcome"], &paid["data"]),
        (&json!("settled"), &json!({"amount": "900.50", "claim_id": "900", "policy": "P", "reference": "X1"}))
    );
    site.ok("verify");
}

fn a_forecast_is_polled_beside_a_persons_task(site: Site) {
    let calls = std::sync::Arc::new(AtomicUsize::new(0));
    let forecast = async move || json!({"is_final": calls.fetch_add(1, Ordering::SeqCst) == 2}).to_string();
    let weather = Web::serve(Router::new().route("/forecast/Bath", get(forecast)));
    site.configure(&example("cases.md", "cases.event").replace("https://weather.example", &weather.url));
    let event = site.open("event", json!({"town": "Bath"}));
    for _ in 0..2 {
        site.drains_to(&event, "Pending-Wait pause");
        site.ok(["case", "run-now", &event]);
    }
    site.drains_to(&event, "Pending-Wait join");
    assert_eq!((site.standing("VN-1"), site.list("record list").len()), ("Pending-Assignment book".into(), 3));
    site.ok("case act VN-1 booked");
    site.drains_to(&event, "Resolved-Completed completed");
    assert_eq!(site.shown(&event)["data"]["join"]["outcome"], "booked");
}
