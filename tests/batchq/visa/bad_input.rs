//! A bad configuration, decision table or dispute file is refused with its file and line, and changes nothing.

use super::*;

const HEADER: &str = "visa_case_number,role,condition,assignment";

on_both_databases!(a_bad_dispute_file_imports_nothing);

fn a_bad_dispute_file_imports_nothing(site: Site) {
    // The good rows fill more than one batch.
    let good: String = (1..=3000).map(|number| format!("{number},issuer,13.2,AwaitDisputeResponse\n")).collect();
    for (row, words) in [
        ("9001,merchant,13.2,AwaitDisputeResponse", ["merchant", "issuer"]),
        ("1.04E+09,issuer,13.2,AwaitDisputeResponse", ["1.04E+09", "spreadsheet"]),
        ("9001,issuer,13.2,AwaitNothing", ["AwaitNothing", "AwaitDisputeResponse"]),
    ] {
        site.write("disputes.csv", format!("{HEADER}\n{good}{row}\n"));
        let refusal = site.fails(1, "dispute import disputes.csv");
        assert_says(&refusal, &["disputes.csv", "line 3002"]);
        assert_says(&refusal, &words);
    }
    site.write("disputes.csv", "visa_case_number,condition,assignment\n1,13.2,AwaitDisputeResponse\n");
    assert_says(&site.fails(1, "dispute import disputes.csv"), &["disputes.csv", "role"]);
    assert_eq!(site.list("dispute list").len(), 0);
}

#[track_caller]
fn assert_refused(bank: &Bank, words: &[&str]) {
    assert_says(&bank.fails(2, "serve --until-idle"), words);
    let check = bank.run("check");
    assert_eq!(check.code, Some(2));
    assert_says(&(check.stdout + &check.stderr), words);
    assert_eq!(bank.visa.count("marks"), 0);
    assert_eq!(bank.database.number("SELECT count(*) FROM bq_cases"), 0);
}

#[test]
fn a_bad_connection_is_refused_with_its_line() {
    let bank = Bank::with_three_pages(Site::sqlite());
    let next_line = format!("line {}", bank.read("batchq.toml").lines().count() + 1);
    for (setting, word) in
        [("evry = \"4h\"", "every"), ("every = \"soon\"", "length of time"), ("cron = \"61 * * * *\"", "cron")]
    {
        bank.settings(setting);
        assert_refused(&bank, &["batchq.toml", &next_line, word]);
    }
    bank.configure(&bank.connection().replace("VISA_PASSWORD", "NOT_SET"));
    assert_says(&bank.fails(2, "serve --until-idle"), &["NOT_SET"]);
}

#[test]
fn a_bad_decision_table_is_refused_with_its_line() {
    let bank = Bank::with_three_pages(Site::sqlite());
    bank.settings("[decision_tables]\nresume = \"resume.csv\"\n");
    assert_refused(&bank, &["resume.csv"]);

    let table = include_str!("../../../assets/resume.csv");
    let line = table.lines().position(|row| row.starts_with("acquirer")).unwrap() + 1;
    bank.write("resume.csv", table.replacen("\nacquirer", "\nmerchant", 1));
    assert_refused(&bank, &["resume.csv", &format!("line {line}"), "merchant", "issuer"]);
}

#[test]
fn a_running_node_takes_up_a_mended_table() {
    let bank = Bank::with_waiting_disputes(Site::sqlite(), "");
    let table = include_str!("../../../assets/resume.csv");
    bank.write("resume.csv", table);
    bank.settings("[decision_tables]\nresume = \"resume.csv\"\n");
    bank.offer(DISPUTES, 501, 1, "Contested");
    let _node = bank.spawn("serve");
    crate::support::wait_until("the failure", || bank.standing() == ["1 Error - Retry limit exceeded/Yes"]);
    assert_eq!(bank.json("failures")["cause"], "no-resume-rule");

    bank.write("resume.csv", table.replace("declined", "contested"));
    bank.ok("record retry --cause no-resume-rule --yes");
    crate::support::wait_until("the requeue", || bank.standing() == ["1 Completed/Yes"]);
    assert_eq!(bank.moves(1), ["501 RecordResponse"]);
}
