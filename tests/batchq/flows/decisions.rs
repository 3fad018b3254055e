//! Decision tables.

use serde_json::{Value, json};

use crate::support::{Site, assert_has, wait_until};

const FLOW: &str = "[flows.F]\nsteps = [{ decide = 't.csv' }]\n";

fn with_table(table: impl AsRef<[u8]>) -> Site {
    let site = Site::sqlite();
    site.configure(FLOW);
    site.write("t.csv", table);
    site
}

#[test]
fn each_kind_of_cell_holds_for_what_the_manual_says() {
    let site = with_table("");
    for (cell, yes, no) in [
        ("GB | ie", json!([" gb", "IE"]), json!(["G", "", null])),
        ("44*", json!(["4412", 4412]), json!(["144"])),
        ("5 | 7.50", json!([5, 7.5, "5"]), json!([6, "05"])),
        ("yes", json!([true, "Yes"]), json!([false])),
        ("> 100", json!([100.01, "101"]), json!([100, null, ""])),
        ("<= -1", json!([-1]), json!([0])),
        ("10..20", json!([10, 20]), json!([9.99, 21])),
        ("[10..20)", json!([10]), json!([20])),
        ("..5", json!([-9]), json!([6])),
        (">= 24 March 2026", json!(["2026-03-24", "2026-04-01T10:00:00Z"]), json!(["2026-03-23"])),
        ("24/03/2026", json!(["2026-03-24", "24.03.2026"]), json!(["2026-03-25"])),
        ("=> 10", json!([10]), json!([9])),
        ("empty | GB", json!([null, "gb"]), json!(["empty", "IE"])),
        ("is any", json!(["Any"]), json!(["other"])),
        ("contains any", json!(["many"]), json!(["few"])),
        (
            "contains refund | money back",
            json!(["My MONEY back!", "money\r\n back", "money\u{a0}back"]),
            json!(["money"]),
        ),
        ("matches ^a\\d+$", json!(["A12"]), json!(["a1b"])),
        ("empty", json!([null, " "]), json!([0, "x"])),
        ("not GB | IE", json!(["FR", null]), json!(["ie"])),
        ("is not known", json!(["Not known"]), json!(["other"])),
        ("any", json!([null, [1]]), json!([])),
    ] {
        site.write("t.csv", format!("if x,then hit\n\"{cell}\",true\n"));
        for (values, wanted) in [(yes, json!(true)), (no, Value::Null)] {
            for value in values.as_array().unwrap() {
                assert_eq!(site.one("F", json!({ "x": value }))["hit"], wanted, "{cell} for {value}");
            }
        }
    }
    for (cell, value, why) in [("> 5", json!("many"), "is not a number"), ("10/20", json!(15), "a range is 10..20")] {
        site.write("t.csv", format!("if x,then hit\n{cell},true\n"));
        assert_has(site.fails(1, ["flow", "run", "F", "--one", &json!({ "x": value }).to_string()]), &[why, "line 2"]);
    }
}

#[test]
fn the_manuals_analyser_finds_a_topic_and_a_case_number() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/flows.md")).unwrap();
    let site = with_table(page.split("```").filter_map(|block| block.strip_prefix("csv\n")).nth(1).unwrap());
    for (text, topic, number) in [
        ("Refund for Case no. 1000482003", "dispute", json!("1000482003")),
        ("I want my money back", "refund", Value::Null),
        ("Hi", "other", Value::Null),
    ] {
        assert_eq!(
            site.one("F", json!({ "text": text })),
            json!({ "text": text, "topic": topic, "case_number": number })
        );
    }
}

#[test]
fn money_is_no_group_of_a_pattern() {
    let site = with_table("if x,then y\nmatches (a+),$1: $10 or $0.50 or $1.50\n");
    assert_eq!(site.one("F", json!({ "x": "aa" }))["y"], "aa: $10 or $0.50 or $1.50");
}

#[test]
fn a_table_as_a_spreadsheet_saves_it_gives_the_same_result() {
    let wanted = r#"{"card_type":"Gold","amount":1500,"rate":1.5,"code":"007","fee":15.00,"since":"2026-03-24"}"#;
    for table in [
        "if card_type,if amount,then rate,then code,then fee,then since,Remarks\ngold,> 1000.5,1.5,007,{{ amount * 0.01 }},2026-03-24,x\n,,2E+00,12,0,,\n",
        "\u{feff}Rates;;;;;\r\n\r\nIf Card Type;IF AMOUNT;Then Rate;THEN CODE;Then fee;then since\r\n GOLD ;>1.000,5;1,5;007;{{ amount * 0.01 }};24.03.2026\r\n;;;;;\r\n-;-;2;12;0;\r\n",
    ] {
        assert_eq!(with_table(table).one("F", json!({ "card_type": "Gold", "amount": 1500 })).to_string(), wanted);
    }
}

#[test]
fn a_bad_table_is_refused_by_its_line() {
    for (table, words) in [
        ("if x,then y\n1,a\n> ten,b\n", &["t.csv, line 3", "if x `> ten` is not a number"][..]),
        ("if x,then y\n20..10,a\n", &["line 2", "ends before it starts"]),
        ("if x,then y\nmatches (,a\n", &["line 2", "is not a pattern"]),
        ("if x,then y\nmatches a,$1\n", &["line 2", "no such group"]),
        ("if x,then y\n1,{{ 1 + }}\n", &["line 2", "not an expression"]),
        ("if x,then y\n03/04/2026,a\n", &["line 2", "date_order"]),
        ("if x,then y\n0...5,a\n", &["line 2", "three dots"]),
        ("if x,then y\n|,a\n", &["line 2", "names no value"]),
        ("if x,then y\n#NAME?,a\n", &["line 2", "a spreadsheet's error"]),
        ("iff x,then y\n1,a\n", &["`iff x` is none of"]),
        ("if x,if y\n1,a\n", &["no column `then FIELD`"]),
        ("if x,then y\n", &["rows under its header"]),
    ] {
        assert_has(with_table(table).fails(2, "check"), words);
    }
    assert_has(with_table("if x,then y\n,a\n1,b\n").ok("check"), &["warning", "line 2 matches everything"]);
}

#[test]
fn an_edit_is_read_at_once_and_a_bad_one_changes_nothing() {
    let site = with_table("if x,then y\n1,old\n");
    site.configure(&format!("{FLOW}[queues.q]\nhandler = {{ flow = 'F' }}"));
    let _node = site.serve();
    let decided = || {
        let id = site.json(r#"queue add q {"x":1}"#)["id"].as_str().unwrap().to_owned();
        wait_until("the record", || site.json(["record", "show", &id])["status"] == "Completed");
        site.json(["record", "show", &id])["result"]["y"].clone()
    };
    assert_eq!(decided(), "old");
    site.write("t.csv", "if x,then y\n1,new\n");
    assert_eq!(decided(), "new");
    site.write("t.csv", "if x,then y\n> x,bad\n");
    assert_eq!(decided(), "new");
    site.needs_attention(&["decision-table", "flow F", "line 2"]);
    site.write("t.csv", "if x,then y\n1,mended\n");
    site.comes_right();
}

#[test]
fn a_long_table_of_patterns_takes_little_memory_and_only_nodes_read_it() {
    let rules = String::from_iter((0..20_000).map(|n| format!("matches ^Shop {n} no (\\d+),$1 at {n}\n")));
    let site = with_table(format!("if x,then y\n{rules}matches (,bad\n"));
    site.configure(&format!("node_timeout = '6s'\n{FLOW}[queues.q]\nhandler = {{ flow = 'F' }}"));
    assert!(!site.attention().concat().contains("decision-table"));
    let node = site.serve();
    site.needs_attention(&["decision-table", "flow F", "line 20002"]);
    site.write("t.csv", format!("if x,then y\n{rules}"));
    site.comes_right();
    site.ok(["queue", "add", "q", r#"{"x":"SHOP 19999 No 42"}"#]);
    site.wait_for_records(1, "Completed");
    assert_eq!(site.json("record show 1")["result"]["y"], "42 at 19999");
    assert!(node.peak_memory_mib().is_none_or(|peak| peak < 200), "{:?} MiB", node.peak_memory_mib());
}

#[test]
fn patterns_without_a_fixed_text_have_a_limit() {
    let rules = String::from_iter((0..5001).map(|n| format!("matches {n}|-,a\n")));
    assert_has(
        with_table(format!("if x,then y\n{rules}")).fails(2, "check"),
        &["line 5002", "limit of 5,000 patterns"],
    );
}
