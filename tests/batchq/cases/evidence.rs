//! What is kept of a case, and reading it with SQL.

use super::*;
use crate::cards::card;

on_both_databases!(
    a_types_retention_keeps_its_cases_and_their_records,
    a_types_retention_may_be_shorter,
    the_view_has_valid_json_and_no_card_number,
);

fn a_types_retention_keeps_its_cases_and_their_records(site: Site) {
    let queues = format!(
        "retention = '1s'\n{}on_completed = 'tell'\n{}on_completed = 'file'\n{}",
        effect("pay"),
        effect("tell"),
        effect("file")
    );
    let others = "[cases.part]\nprefix = 'P'\nsteps = [{ run = 'file' }]\n";
    let own = with_steps("{ await = { go = 'pay' } }, { run = 'pay' }, { open = 'part' }");
    let configure = |more: &str| site.configure(&format!("{queues}{others}{more}"));
    configure(&format!("[queues.open]\nhandler = {{ case = 'c' }}\n{}{own}retention = '2y'", acts("go", "")));
    site.ok(r#"queue add open {"id":1}"#);
    site.ok("queue add go --key 1 {}");
    site.drains_to("C-1", "Resolved-Completed completed");
    // The type's retention holds without the type.
    configure("");
    let unneeded = site.open("part", json!({}));
    let node = site.serve();
    wait_until("a pruning", || site.run(["case", "show", &unneeded]).code != Some(0));
    assert_eq!((site.list("case list").len(), site.list("record list").len()), (2, 6));
    site.ok("verify");
    node.stop();

    site.database.sql("DELETE FROM bq_case_definitions");
    assert_has(site.run("verify").stdout, &["the steps of C-1 are not stored"]);
    configure(&own);
    let _node = site.serve();
    wait_until("all to go", || {
        site.database.number("SELECT (SELECT count(*) FROM bq_cases) + count(*) FROM bq_records") == 0
    });
}

fn a_types_retention_may_be_shorter(site: Site) {
    let others = "[cases.other]\nprefix = 'O'\nsteps = [{ run = 'pay' }]";
    site.configure(&format!("{}{}retention = '1s'\n{others}", effect("pay"), with_steps("{ run = 'pay' }")));
    site.drains_to(&site.open("other", json!({})), "Resolved-Completed completed");
    site.open("c", json!({"id": 1}));
    let _node = site.serve();
    wait_until("a pruning", || site.list("case list").len() == 1);
    assert_eq!(site.json("record list")["case"], "O-1");
}

fn the_view_has_valid_json_and_no_card_number(site: Site) {
    site.configure(&with_steps("{ name = 'wait', wait = '9d', when = 'id == 1' }").replace("cases.c", "cases.claim"));
    let number: i64 = card(1).parse().unwrap();
    let data = json!({
        "id": 1, "cents": 250, "text": format!(r#"a "b\" :{},\"#, card(0)), "all": [number, {"card": number}], "odd": "<sealed x",
    });
    site.open("claim", data);
    site.open("claim", json!({"id": 2, "cents": 5, "nul": "\0"}));
    let masks = [0, 1].map(|number| format!("****{}", &card(number)[12..]));
    let shown: Value =
        serde_json::from_str(&site.database.column("SELECT data FROM batchq_cases WHERE id = 'C-1'")[0]).unwrap();
    let text = format!(r#"a "b\" :{},\"#, masks[0]);
    assert_eq!(
        shown,
        json!({"id": 1, "cents": 250, "text": text, "all": [masks[1], {"card": masks[1]}], "odd": "<sealed x"})
    );

    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/cases.md")).unwrap();
    let query = page.split("```").find_map(|block| block.strip_prefix("sql\n")).unwrap();
    assert_eq!(site.database.sql(query), [["wait", "1", "250"]]);
    let ended =
        "SELECT id, type, key, status, outcome, data ->> 'cents' FROM batchq_cases WHERE resolved_at >= opened_at";
    assert_eq!(site.database.sql(ended), [["C-2", "claim", "2", "Resolved-Completed", "completed", "5"]]);
}
