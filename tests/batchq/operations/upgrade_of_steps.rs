//! Open cases of format 5, whose stored steps have expressions that are now errors.
//!
//! `tests/fixtures/v5/steps` was written by this test, with that release's binary in `BATCHQ_TEST_RELEASE`.

use super::{
    upgrade::{fixtures, load, save},
    *,
};

on_both_databases!(an_open_case_whose_steps_meet_an_error_stays_and_needs_attention);

/// Each is the step after an assignment, with the words of its error.
const STEPS: [(&str, &str); 5] = [
    (r#"when = "teir == 'VIP'", resolve = 'vip'"#, "did you mean `tier`?"),
    ("set = { fee = 'fee ?? id * 0.015' }", "needs brackets"),
    ("wait_until = 'string(rand(5))'", "there is no function rand()"),
    (r#"when = "'1' in blocked", resolve = 'blocked'"#, "cannot compare"),
    ("run = 'work'", "there is no `ammount`"),
];
const QUEUES: &str = "retention = '100y'\nqueues.work.handler = { sql = 'SELECT $1', params = ['ammount'] }\n";

fn case_type(number: usize, step: &str) -> String {
    format!(
        "cases.c{number} = {{ prefix = '{}', key = 'id', steps = [
            {{ assign = 'clerks', actions = {{ go = 'next' }} }}, {{ name = 'next', on_failed = 'failed', {step} }},
            {{ resolve = 'done' }}, {{ name = 'failed', resolve = 'failed' }}] }}\n",
        prefix(number)
    )
    .replace(",\n", ",")
    .replace("[\n", "[")
}

fn prefix(number: usize) -> String {
    format!("X{}", char::from(b'A' + number as u8))
}

fn write_fixture(site: &Site, folder: &std::path::Path) {
    let steps = STEPS.map(|(step, _)| step).into_iter().chain(["wait = '15M'"]).enumerate();
    let types: String = steps.clone().map(|(number, step)| case_type(number, step)).collect();
    site.configure(&(QUEUES.to_owned() + &types));
    for (number, _) in steps {
        site.ok(["case", "open", &format!("c{number}"), r#"{"id":42.0,"tier":"VIP","blocked":[1]}"#]);
    }
    for id in ["7", "7.0", r#""1.10""#] {
        site.ok(["case", "open", "c5", &format!(r#"{{"id":{id}}}"#)]);
    }
    site.database.sql("UPDATE bq_cases SET created_by = 'operator'; UPDATE bq_audit SET actor = 'operator'");
    std::fs::create_dir_all(folder).unwrap();
    save(site, folder);
}

fn an_open_case_whose_steps_meet_an_error_stays_and_needs_attention(mut site: Site) {
    let folder = fixtures().join("v5/steps");
    if let Ok(release) = std::env::var("BATCHQ_TEST_RELEASE") {
        site.binary = release;
        return write_fixture(&site, &folder);
    }
    load(&site, &folder);
    site.configure(&(QUEUES.to_owned() + &case_type(5, "run = 'work'")));
    site.drain();
    let keys = ["XF-1", "XF-2", "XF-3", "XF-4"].map(|case| site.shown(case)["key"].clone());
    assert_eq!(keys, ["42", "7", "7.0", "1.10"]);
    assert_eq!(site.json(["case", "open", "c5", r#"{"id":42}"#])["id"], "XF-1");

    for number in 0..=STEPS.len() {
        site.ok(format!("case act {}-1 go", prefix(number)));
    }
    site.ok(["case", "open", "c5", r#"{"id":8}"#]);
    site.ok("case act XF-5 go");
    site.drain();
    for (number, (_, words)) in STEPS.into_iter().enumerate() {
        site.needs_attention(&[&format!("{}-1 (c{number}) cannot go on from next", prefix(number)), words]);
    }
    assert_eq!(site.shown("XF-1")["status"], "Pending-Wait");
    assert_eq!(site.shown("XF-5")["outcome"], "failed", "a new case follows on_failed");
    site.ok("verify");
}
