//! Decision tables and filters.

use serde_json::{Value, json};

use crate::{
    ingestion::manifest,
    support::{Site, Visa, assert_has},
};

on_both_databases!(a_filter_compares_as_a_table_does, an_assignment_is_the_same_in_any_letter_case);

const FLOW: &str = "[flows.F]\nsteps = [{ decide = 't.csv' }]\n";
const DISPUTES: &str = "AWAITING_ACTION_BQ_DISPUTE";

fn quoted(cell: &str) -> String {
    format!("\"{}\"", cell.replace('"', "\"\""))
}

fn decided(site: &Site, row: Value) -> Value {
    serde_json::from_str(&site.ok(["flow", "run", "F", "--one", &row.to_string()])).unwrap()
}

#[test]
fn a_cell_that_looks_like_a_test_is_one() {
    let site = Site::sqlite();
    site.configure(FLOW);
    for (cell, yes, no) in [
        ("null", json!([null, "", "NULL"]), json!(["x", 0])),
        ("not null", json!(["x", 0]), json!([null, " "])),
        ("!= null", json!(["x"]), json!([null])),
        ("empty | > 100", json!([null, 101, "100.5"]), json!([100])),
        ("< 0 | 5 | 10..20", json!([-1, 5, 15]), json!([6, null])),
        ("> 100 | n/a", json!(["N/A", 101]), json!([7])),
        ("GB | contains land", json!(["gb", "Poland"]), json!(["FR"])),
        ("GB | matches ^(a|b)$", json!(["gb", "B"]), json!(["ab"])),
        ("not empty | GB", json!(["FR"]), json!([null, "GB"])),
        ("not\u{a0}GB", json!(["FR"]), json!(["GB"])),
        ("'GB' | “IE”", json!(["gb", "ie"]), json!(["FR"])),
        ("\"Smith, John\" | \"a|b\" | \"A*\"", json!(["smith, john", "a|b", "a*"]), json!(["Smith", "a", "AB"])),
        ("is 10-20", json!(["10-20"]), json!(["15"])),
        ("contains \"yes, please\"", json!(["Yes, please do"]), json!(["yes"])),
        ("In progress", json!(["in progress"]), json!(["progress"])),
        ("Lost or stolen | Over limit | 12-34-56 | 2026-03", json!(["lost or stolen", "12-34-56"]), json!(["lost"])),
        ("ΟΔΟΣ", json!(["οδος", "οδοσ"]), json!(["οδο"])),
    ] {
        site.write("t.csv", format!("if x,then hit\n{},true\n", quoted(cell)));
        for (values, wanted) in [(yes, json!(true)), (no, Value::Null)] {
            for value in values.as_array().unwrap() {
                assert_eq!(decided(&site, json!({ "x": value }))["hit"], wanted, "{cell} for {value}");
            }
        }
    }
}

#[test]
fn a_test_in_another_notation_is_refused_with_its_line() {
    let site = Site::sqlite();
    site.configure(FLOW);
    for (cells, advice) in [
        (
            &["GB, IE", "GB; IE", "GB or IE", "5411,5412", "100,200", "not in GB | IE", "in (GB)", "in GB"][..],
            "GB | IE",
        ),
        (&["10-20", "10 – 20", "-5-5", "10 to 20", "between 10 and 20", "GB | 1-5"], "10..20"),
        (&["2026-01-01 - 2026-03-31", "2026-01-01 to 2026-03-31"], "10..20"),
        (&["100+", "over 100", "100 or more", "before 2026-03-24"], "> 100"),
        (&["*land", "starts with 44", "like '44%'", "does not contain x"], "44* for a start"),
        (&["GB | not IE", "not GB | not IE", "!GB", "not(GB)"], "one `not`"),
        (&["Not On The High Street"], "write not On The High Street"),
        (&["is null", "is not null", "= null", "is empty", "contains a | empty"], "start the cell with empty"),
        (&["contains refund, chargeback"], "refund | money back"),
        (&["contains a | > 5"], "before the words"),
        (&["> 10 and < 20"], "is not a number"),
        (&["not any"], "holds for nothing"),
        (&["otherwise"], "write any"),
    ] {
        for cell in cells {
            site.write("t.csv", format!("if x,then y\n1,a\n{},b\n", quoted(cell)));
            assert_has(site.fails(2, "check"), &["t.csv, line 3", cell, advice]);
        }
    }
}

#[test]
fn a_column_of_results_is_judged_whole() {
    let site = Site::sqlite();
    site.configure(FLOW);
    site.write("t.csv", "if x,then y\n1,03/04/2026\n2,24/03/2026\n");
    assert_eq!(decided(&site, json!({ "x": 1 }))["y"], "2026-04-03");
    for (first, second, setting) in [("24/03/2026", "03/25/2026", "date_order"), ("£12", "€12", "mixed_currencies")]
    {
        site.write("t.csv", format!("if x,then y\n1,{first}\n2,{second}\n"));
        assert_has(site.fails(2, "check"), &["t.csv", setting]);
    }
}

#[test]
fn a_field_may_be_absent_only_where_the_table_tests_for_empty() {
    let site = Site::sqlite();
    site.configure(FLOW);
    site.write("t.csv", "if teir,then y\nVIP,a\n,b\n");
    assert_has(
        site.fails(1, ["flow", "run", "F", "--one", r#"{"tier":"VIP"}"#]),
        &["teir", "nearest is tier", "`empty`"],
    );
    assert_eq!(decided(&site, json!({ "teir": null }))["y"], "b");
    site.write("t.csv", "if tier,then y\nVIP,a\nempty,b\n");
    assert_eq!(decided(&site, json!({ "id": 1 }))["y"], "b");
}

fn a_filter_compares_as_a_table_does(site: Site) {
    site.database.sql("CREATE TABLE kept (id INTEGER PRIMARY KEY, country TEXT)");
    let settings = [
        ("filter = { country = ['GB'] }", "1 2 3"),
        ("exclude = { country = ['gb', ''] }", "4 6"),
        ("filter = { country = ['not known', 'F*', 'any'] }", "4 6"),
        ("filter = { id = ['> 4', '1'] }", "1 5 6"),
    ];
    for (at, (setting, wanted)) in settings.into_iter().enumerate() {
        site.configure(&format!(
            "[listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\npoll = '50ms'\n\
             [flows.F{at}]\ntable = 'kept'\nkey = 'id'\noperation = 'replace'\nmay_delete = '100%'\n{setting}"
        ));
        let file = format!("{at}.csv");
        site.write(&format!("drop/{file}"), format!("id,country\n1,GB\n2,gb\n3, Gb\n4,FR{at}\n5,\n6,Not  known\n"));
        site.write(&format!("drop/{at}.xml"), manifest(&format!("F{at}"), &[(&file, 6)]));
        site.drain();
        assert_eq!(site.database.column("SELECT id FROM kept ORDER BY id").join(" "), wanted, "{setting}");
    }
}

/// An issuer with the disputes 1 to 3, and these rows before those of the built-in resume table.
fn issuer(site: &Site, rows: &str) -> Visa {
    let visa = Visa::start(site, &format!("--roles issuer --queues {DISPUTES} --items 0"));
    let connection = visa.connection("issuer");
    site.configure(&format!("{connection}queues = ['{DISPUTES}']\n[decision_tables]\nresume = 'resume.csv'"));
    resume_with(site, rows);
    let disputes: String = (1..=3).map(|number| format!("{number},issuer,13.2,AwaitDisputeResponse\n")).collect();
    site.write("waiting.csv", format!("visa_case_number,role,condition,assignment\n{disputes}"));
    site.ok("dispute import waiting.csv");
    visa
}

fn resume_with(site: &Site, rows: &str) {
    let (header, built_in) = include_str!("../../../assets/resume.csv").split_once('\n').unwrap();
    site.write("resume.csv", format!("{header}\n{rows}\n{built_in}"));
}

/// Sends one item to each dispute, and gives the assignments that they reach.
fn after_items(site: &Site, visa: &Visa, statuses: [&str; 3]) -> Vec<String> {
    for (status, number) in statuses.into_iter().zip(1..) {
        let item = json!({ "BatchQueueItemSID": 500 + number, "VisaCaseNumber": number, "CaseStatus": status });
        visa.offer("issuer", &[DISPUTES], item);
    }
    site.drain();
    (1..=3).map(|number| site.json(format!("dispute show {number}"))["assignment"].as_str().unwrap().into()).collect()
}

fn an_assignment_is_the_same_in_any_letter_case(site: Site) {
    let rows = "any,any,any,one,,any,Win,resolved-won,30,\nany,any,any,two,,any,Park,Parked,,\nany,any,any,three,,any,Park,PARKED,,";
    let visa = issuer(&site, rows);
    assert_eq!(after_items(&site, &visa, ["one", "two", "three"]), ["Resolved-Won", "Parked", "Parked"]);
    assert_eq!(site.json("dispute show 1")["respond_by"], Value::Null);
    // As an earlier release stored it.
    let figures = || site.json("report")["disputes"].clone();
    let before = figures();
    assert_has(&before, &["won"]);
    site.database.sql("UPDATE bq_disputes SET assignment = 'resolved-won' WHERE visa_case_number = 1");
    assert_eq!(figures(), before);
}

#[test]
fn visas_tables_have_the_cells_of_a_flows() {
    let site = Site::sqlite();
    let rows = "issuer | acquirer,-,not INCOMING_*,money back,,not Resolved-*,Refund,Refunded,,\n\
                not acquirer,A | C,any,matches ^case \\d+$,-,any,Number,Numbered,,\n\
                any,any,any,empty,,any,Wait,Blank,,";
    let visa = issuer(&site, rows);
    assert_eq!(after_items(&site, &visa, ["MONEY\u{a0} back", "Case 12", ""]), ["Refunded", "Numbered", "Blank"]);
    for (row, advice) in [
        ("any,any,\"A, B\",any,,any", "GB | IE"),
        ("any,any,any,\"declined, partial\",,any", "refund | money back"),
        ("any,any,any,not accepted,,any", "not contains accepted"),
        ("any,any,> 5,any,,any", "holds names"),
        ("any,B,any,any,,any", "A, C or any"),
        ("any,any,any,any,,empty", "write none"),
    ] {
        resume_with(&site, &format!("{row},Act,Next,,"));
        assert_has(site.fails(2, "check"), &["resume.csv, line 2", advice]);
    }
}

#[test]
fn an_outcome_has_null_for_a_field_that_no_item_has_given() {
    let site = Site::sqlite();
    let visa = issuer(&site, "any,any,any,any,,any,Attach,unchanged,,");
    let more = "outcomes = 'moves'\nfields = { network = 'NetworkID ?? null' }\n\
                [queues.moves]\nhandler = { sql = 'SELECT 1' }\n[decision_tables]";
    site.write("batchq.toml", site.read("batchq.toml").replace("[decision_tables]", more));
    after_items(&site, &visa, ["a", "b", "c"]);
    let first = site.list("record list --queue moves").remove(0);
    let record = site.json(["record", "show", first["id"].as_str().unwrap()]);
    assert_eq!(record["payload"]["dispute"]["fields"], json!({ "network": null }));
}
