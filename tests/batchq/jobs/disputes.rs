//! What disputes send to users' queues: their moves, and their escalations.

use std::collections::BTreeMap;

use super::*;
use crate::support::{Visa, wait_until};

fn every_move_leaves_in_order_for_its_dispute(site: Site) {
    let visa = Visa::start(&site, "--items 24 --per-dispute 3 --roles issuer");
    let queues: Vec<Value> = visa.ledger().iter().flat_map(|item| item["queues"].as_array().unwrap().clone()).collect();
    let queues: std::collections::BTreeSet<_> = queues.iter().map(text).collect();
    let connection =
        format!("{}queues = {:?}\nevery = '4h'\noutcomes = 'bank'", visa.connection("issuer"), Vec::from_iter(queues));
    site.configure(&format!("{connection}\n[queues.bank]\n{LOG}\nthreads = 4"));
    site.ok("dispute import disputes.csv");
    site.drain();
    let mut sent = BTreeMap::<String, Vec<Value>>::new();
    for call in site.handler_calls() {
        sent.entry(text(&call["key"])).or_default().push(call["payload"].clone());
    }
    assert_eq!(sent.values().map(Vec::len).sum::<usize>(), 24);
    for (number, moves) in sent {
        let history = site.json(format!("dispute show {number}"))["history"].as_array().unwrap().clone();
        for field in ["sid", "action", "to"] {
            assert_eq!(fields(&moves, field), fields(&history, field));
        }
    }
}

fn a_dispute_past_its_deadline_escalates_once_and_needs_attention(site: Site) {
    let level = "[service_levels.ReviewPreArb]\ngoal = '1ms'\ndeadline = '2ms'\non_goal = 'late'\non_deadline = 'late'";
    site.configure(&format!("{level}\n[queues.late]\n{LOG}"));
    let rows = "1,issuer,13.1,ReviewPreArb\n2,issuer,13.1,ReviewPreArb\n3,issuer,13.1,AwaitPreArb";
    site.write("disputes.csv", format!("visa_case_number,role,condition,assignment\n{rows}"));
    site.ok("dispute import disputes.csv");
    site.ok("dispute act 2 DeclinePreArb");
    let node = site.spawn("serve");
    wait_until("both escalations", || site.list("record list --status completed").len() == 2);
    node.stop();
    site.drain();
    let payloads: Vec<Value> = site.handler_calls().iter().map(|call| call["payload"].clone()).collect();
    assert_eq!(
        [fields(&payloads, "visa_case_number"), fields(&payloads, "passed")],
        [["1", "1"], ["goal", "deadline"]]
    );
    assert_says(&site.run("status").stdout, "ReviewPreArb");
}

on_both_databases!(
    every_move_leaves_in_order_for_its_dispute,
    a_dispute_past_its_deadline_escalates_once_and_needs_attention
);
