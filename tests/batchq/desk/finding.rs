//! Finding by whatever a caller reads out, and sorting.

use serde_json::json;

use super::*;
use crate::support::{Site, Visa, assert_has, wait_until};

fn whatever_a_caller_reads_out_finds_the_dispute(site: Site) {
    let visa = Visa::start(&site, "--items 0");
    let connection = visa.connection("issuer");
    site.configure(&format!("{connection}{BROKEN}[listeners.drop]\nkind = 'file'\nfolder = 'drop'\nqueue = 'work'\nkey = 'claim'\nsettle = '1ms'"));
    import(
        &site,
        &[
            "7001,AwaitDisputeResponse,,1234.50,840,Café MÜLLER".into(),
            "7002,AwaitDisputeResponse,,42.00,840,Streamly.com".into(),
        ],
    );
    let item = json!({
        "BatchQueueItemSID": 501, "VisaCaseNumber": 7002, "CaseStatus": "Declined", "MemberCaseNumber": "MC-2026-77",
        "ARN": "74123456789012345678901", "RetrievalReferenceNumber": "612345678901", "AccountNumber": "4111111111111111",
    });
    visa.offer("issuer", &["AWAITING_ACTION_BQ_DISPUTE"], item);
    site.write("drop/Claims_March.csv", "claim\nC-17\n");
    wait_until("the file's record", || {
        site.drain();
        site.list("record list --queue work").len() == 1
    });
    let record = format!("record {}", text(&site.json("record list --queue work")["id"]));
    for listed in [true, false] {
        if !listed {
            site.ok("verify");
            site.database.sql("DELETE FROM bq_dispute_words");
            assert_has(site.run("verify").stdout, &["7002 cannot be found"]);
            site.database.sql("UPDATE bq_disputes SET listed = 0");
        }
        for (found, texts) in [
            ("dispute 7001", &["1234.5", "$1,234.50", "1.234,50", "müller", "CAFÉ", "1234.50 müll", "7001"][..]),
            (
                "dispute 7002",
                &[
                    "42",
                    "42.00",
                    "stream",
                    "mc-2026-77",
                    "7412 3456 7890 1234 5678 901",
                    "612345678901",
                    "1111",
                    "4111 1111 1111 1111",
                    "501",
                ],
            ),
            (&record, &["C-17"]),
            ("case IN-1", &["claims_march.csv", "IN-1"]),
        ] {
            texts.iter().for_each(|text| assert_eq!(lines(&site.list(["find", text]), "kind id"), [found], "{text}"));
        }
        for text in ["42.01", "42 müller", "%", "4000056655665556"] {
            assert!(!site.fails(1, ["find", text]).contains("40000566"), "{text}");
        }
    }
    assert_eq!(site.json("find 7002")["disputes"][0]["last_four"], "1111");
    import(&site, &["7001,AwaitDisputeResponse,,42.0,840,".into()]);
    assert_eq!(lines(&site.list("find 42"), "id matched"), ["7002 amount", "7001 amount"]);
    site.fails(1, "find 1234.50");
}

fn disputes_are_sorted_by_amount_deadline_and_age_across_pages(site: Site) {
    let row = |n: i64| {
        format!(
            "{n},AwaitPreArb,{},{}.5,840,A",
            if n == 1 { String::new() } else { in_days(10 + n % 7) },
            n * 37 % 1009
        )
    };
    import(&site, &Vec::from_iter((1..=1200).map(row)));
    import(&site, &["0,AwaitPreArb,,,,".into()]);
    let amounts = Vec::from_iter(
        site.list("dispute list --sort amount --reverse").iter().map(|one| text(&one["amount"]).parse().unwrap_or(0.0)),
    );
    assert!(amounts.len() == 1201 && amounts.is_sorted_by(|a: &f64, b| a >= b) && amounts[0] == 1008.5);
    let dates = lines(&site.list("dispute list --sort deadline"), "respond_by");
    assert!(dates.len() == 1201 && dates.is_sorted() && dates[1199] == "null");
    let by_age = site.list("dispute list --sort age");
    assert!(by_age.len() == 1201 && by_age[1200]["visa_case_number"] == "0");
}

fn a_list_of_disputes_comes_back_as_it_went(site: Site) {
    import(&site, &["1,AwaitPreArb,,-5.00,840,@Home".into()]);
    let other = Site::sqlite();
    other.write("d.csv", site.ok("dispute list --csv"));
    other.ok("dispute import d.csv");
    assert_eq!(lines(&other.list("dispute list"), "amount merchant"), ["-5.00 @Home"]);
}

on_both_databases!(
    whatever_a_caller_reads_out_finds_the_dispute,
    disputes_are_sorted_by_amount_deadline_and_age_across_pages,
    a_list_of_disputes_comes_back_as_it_went
);
