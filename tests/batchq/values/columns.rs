//! A column has one decimal mark, one date order and one currency.

use serde_json::Value;

use crate::support::{Site, assert_has};

on_both_databases!(a_column_is_read_one_way_or_its_file_is_refused, a_contradiction_loads_nothing);

const TABLE: &str = "CREATE TABLE t (id TEXT PRIMARY KEY, n BIGINT, a NUMERIC, b NUMERIC, day DATE, note TEXT)";
const STEP: &str = "steps = [{ filter = 'true' }]";

/// What `file try` makes of a file: each row's values, then each reject, then any refusal.
pub(super) fn tried(site: &Site, file: impl AsRef<[u8]>, options: &str) -> String {
    site.write("tried", file);
    let output = site.run(format!("file try tried --json {options}").trim());
    let Ok(trial) = serde_json::from_str::<Value>(&output.stdout) else { return format!("refused: {}", output.stderr) };
    let list = |name: &str| trial[name].as_array().cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let values = |row: Value| Vec::from_iter(row.as_object().unwrap().values().map(text)).join("|");
    let rejects = list("rejects")
        .into_iter()
        .map(|it| format!("line {}: {}", it["line"], text(&it["reason"]).split(" (row: ").next().unwrap()));
    let refusal = trial["error"].as_str().map(|error| format!("refused: {error}"));
    Vec::from_iter(list("rows").into_iter().map(values).chain(rejects).chain(refusal)).join(" / ")
}

/// Each case is a file, the options, and what is wanted, in which `*` stands for any text.
#[track_caller]
pub(super) fn assert_tried(site: &Site, cases: &[(impl AsRef<[u8]>, &str, &str)]) {
    let wrong = cases.iter().filter_map(|(file, options, wanted)| {
        let got = tried(site, file, options);
        let pattern = regex::Regex::new(&format!("(?s)^{}$", regex::escape(wanted).replace(r"\*", ".*"))).unwrap();
        (!pattern.is_match(&got)).then(|| {
            format!("{:.60} {options}\n  wanted {wanted}\n  got {got:.400}", file.as_ref().escape_ascii().to_string())
        })
    });
    let wrong = Vec::from_iter(wrong);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The flow `F` loads the table `t`, and the listener `in` feeds it.
pub(super) fn configure(site: &Site, flow: &str) {
    site.configure(&format!(
        "[listeners.in]\nkind = 'file'\nfolder = 'in'\nflow = 'F'\nsettle = '10ms'\npoll = '100ms'
         [flows.F]\ntable = 't'\nkey = 'id'\n{flow}"
    ));
    std::fs::create_dir_all(site.path("in")).unwrap();
}

fn a_column_is_read_one_way_or_its_file_is_refused(site: Site) {
    site.database.sql(TABLE);
    let late_comma = format!("id\ta\n{}2\t12,50", "1\t1.250\n".repeat(3000));
    let cases = [
        ("id\tn\n1\t1.000\n2\t25.000", "--flow F", "refused: *line 2: n `1.000` is ambiguous*`decimal_mark`*"),
        ("id,n\n1,1.000\n2,25.000", "--flow F", "refused: *`decimal_mark`*"),
        ("id\tn\n1\t1.000\n2\t25.000", "--flow F --decimal-mark comma", "1|1000 / 2|25000"),
        ("id\ta\tb\n1\t1.250\t12,50", "--flow F", "1|1250|12.5*"),
        ("id,a,b\n1,1.250,\"12,50\"", "--flow F", "1|1250|12.5*"),
        (&late_comma, "--flow F", "1|1250 / *"),
        ("id;a\n1;1,234\n2;0.5", "--flow F", "1|1234 / 2|0.5"),
        ("id;a;b\n1;1.5;2,5", "--flow F", "1|1.5|2.5"),
        ("id;a;b\n1;1.5;2,5\n2;1.250;", "--flow F", "*refused: *a `1.250` is ambiguous*"),
        ("id;a\n1;1.5\n2;2,5", "--flow F", "*refused: *line 3: a has `2,5` here and `1.5` on line 2*`decimal_mark`*"),
        (
            "id;a\n1;1.250\n2;2,5",
            "--flow F --decimal-mark point",
            "*refused: *`decimal_mark` (--decimal-mark) says point*",
        ),
        (
            "id,a,note,memo\n1,1.234,v1.100,v1.100\n2,1.105,\"1,2\",\"lines 1,2\"",
            "--flow F",
            "1|1.234|v1.100 / 2|1.105|1,2",
        ),
        ("id,a\n1,£12.00\n2,€12.00", "--flow F", "*refused: *one currency*`mixed_currencies`*"),
        ("id,a\n1,US$1.25\n2,USD 2.25\n3,C$3.25", "--flow F", "*refused: *`C$3.25` here and `US$1.25`*"),
        ("id,a\n1,$5.25\n2,R$6.25", "--flow F", "*refused: *one currency*"),
        ("id;a\n1;25.-\n2;Fr. 1'200.–\n3;CHF -7.--\n4;7.25-", "--flow F", "1|25 / 2|1200 / 3|-7 / 4|-7.25"),
        ("id;a\n1;25,- €\n2;1.200,-", "--flow F", "1|25 / 2|1200"),
        ("id;a\n1;Rs. 500/-\n2;₹1,00,000.25", "--flow F", "1|500 / 2|100000.25"),
        ("id,a\n1,£12.25\n2,€12.25", "--flow F --mixed-currencies", "1|12.25 / 2|12.25"),
        ("id,a\n1,US$5.25\n2,USD6.25\n3,-7.25 USD", "--flow F", "1|5.25 / 2|6.25 / 3|-7.25"),
        // A row that is left out says nothing of its columns.
        ("id,a\n1,£12.25\nout,€12.25", "--flow F", "1|12.25"),
        ("id,day\n1,03/04/2026\n2,24/03/2026", "--flow F", "1|2026-04-03 / 2|2026-03-24"),
        ("id,day\n1,03/04/2026\n2,03/25/2026", "--flow F", "1|2026-03-04 / 2|2026-03-25"),
        ("id,day\n1,03/04/2026", "--flow F", "refused: *ambiguous*`date_order`*"),
        ("id,day\n1,24/03/2026\n2,03/25/2026", "--flow F", "*refused: *one date order*`date_order`*"),
        ("id,day\n1,03/04/2026\n2,03/25/2026", "--flow F --date-order day-first", "*refused: *says day-first*"),
        ("id,day\n1,2026-03-04\n2,24/03/2026", "--flow F", "*refused: *swaps their day and month*`date_order`*"),
        ("id,day\n1,2026-03-04\n2,24/03/2026", "--flow F --date-order day-first", "1|2026-03-04 / 2|2026-03-24"),
        ("id,day\n1,03/04/26\n2,03/25/26", "--flow F --date-format DD/MM/YY", "*refused: *other way round*"),
        ("id,day\n1,10126\n2,010126", "--flow F --date-format DDMMYY", "2|2026-01-01 / line 2: *`date_format`*"),
        ("id,day\n1,2026/3/2\n2,2026-03-2", "--flow F", "1|2026-03-02 / line 3: *is not a date*"),
        (
            "id,day\n1,24/03/26\n2,1/4/26\n3,24/03/2",
            "--flow F --date-format dd/mm/yy",
            "1|2026-03-24 / 2|2026-04-01 / line 4: *",
        ),
    ];
    for steps in ["", STEP] {
        configure(&site, &format!("ignore = ['memo']\nexclude = {{ id = ['out'] }}\n{steps}"));
        assert_tried(&site, &cases);
    }
}

fn a_contradiction_loads_nothing(site: Site) {
    site.database.sql(TABLE);
    let rows: String = (1..3000).map(|id| format!("{id};1.250;03/04/2026\n")).collect();
    for (name, flow) in [("plain", ""), ("steps", STEP), ("typed", "types = { a = 'decimal', day = 'date' }")] {
        configure(&site, &format!("tolerance = 5\n{flow}"));
        site.database.sql("DELETE FROM t");
        site.write(
            &format!("in/{name}-bad.csv"),
            format!("id;a;day\n{rows}{name}1;2,5;24/03/2026\n{name}2;2,5;03/25/2026"),
        );
        site.drain();
        assert_has(&site.list("case list --kind ingest")[0]["error"], &["line 3002", "one date order"]);
        assert_eq!(site.database.number("SELECT count(*) FROM t"), 0);
        site.write(&format!("in/{name}-good.csv"), format!("id;a;day\n{rows}{name}1;2,5;24/03/2026"));
        site.drain();
        assert_eq!(site.database.number("SELECT count(*) FROM t WHERE a = 1250 AND day = '2026-04-03'"), 2999);
    }
}

#[test]
fn a_date_format_keeps_the_time_or_is_refused() {
    let site = Site::sqlite();
    site.database.sql("CREATE TABLE t (id TEXT PRIMARY KEY, at TIMESTAMP)");
    configure(&site, "date_format = 'DD/MM/YYYY HH:MM'");
    assert_has(site.fails(2, "check"), &["month twice", "HH:mm"]);
    for (format, wanted) in
        [("dd/mm/yyyy hh:mm", "1|2026-03-24*13:03:00*"), ("%d/%m/%Y %H:%m", "line 2: *only in part")]
    {
        configure(&site, &format!("date_format = '{format}'"));
        assert_tried(&site, &[("id,at\n1,24/03/2026 13:03", "--flow F", wanted)]);
    }
}

#[test]
fn an_import_judges_its_columns_and_its_card_digits() {
    let site = Site::sqlite();
    let import = |rows: [&str; 2]| {
        let rows = (1..).zip(rows).map(|(id, row)| format!("100000000{id};issuer;13.2;AwaitDisputeResponse;{row}\n"));
        let header = "visa_case_number;role;condition;assignment;amount;last_four\n";
        site.write("d.csv", header.to_owned() + &rows.collect::<String>());
        site.run("dispute import d.csv").stderr
    };
    assert_has(import(["1,50;4.11111E+15", "2,50;1111"]), &["line 2", "last_four", "digits may be lost"]);
    assert_has(import(["1,50;1111", "2.50;1111"]), &["line 3", "--decimal-mark"]);
    assert!(site.list("dispute list").is_empty());
    import(["1.250;1111", "2,50;1111"]);
    assert_has(site.ok("dispute list --csv"), &[",1250", ",2.50"]);
}

#[test]
fn a_line_that_is_padded_by_bytes_is_named() {
    let site = Site::sqlite();
    site.configure(
        "[listeners.in]\nkind = 'file'\nfolder = 'in'\nqueue = 'q'
         fixed_width = { name = '1-5', amount = { at = '6-11', decimals = 2 }, note = '12-14' }
         [queues.q]\nhandler = { command = ['true'] }",
    );
    assert_tried(
        &site,
        &[
            ("Zoë  001250007", "--listener in", "Zoë|12.50|007"),
            ("Zoë 001250007", "--listener in", "line 1: the line is short*padded by characters"),
            ("Zoë 001250007", "--listener in --short-rows", "line 1: the line is short*"),
            ("Ann  001250007..\nZoë 001250007..", "--listener in", "Ann|12.50|007 / line 2: the line is short*"),
            ("Zoë  001250x", "--listener in", "line 1: the line is short*`short_rows`*"),
            ("Zoë  001250x", "--listener in --short-rows", "Zoë|12.50|x"),
            ("Ann  001250é", "--listener in", "Ann|12.50|é"),
        ],
    );
}

#[test]
fn an_amount_of_fixed_width_that_is_no_number_is_rejected() {
    let site = Site::sqlite();
    let layout = "nulls = ['N/A']\nfixed_width = { kind = '1-1', amount = { at = '2-5', decimals = 2 } }";
    site.configure(&format!(
        "[listeners.in]\nkind = 'file'\nfolder = 'in'\nqueue = 'q'\nsettle = '10ms'\n{layout}
         [flows.F]\nfilter = {{ kind = 'A' }}\nto = [{{ queue = 'q' }}]\n{layout}
         [queues.q]\nhandler = {{ command = ['true'] }}"
    ));
    let file = "A1250\nA12X0\nA N/A\nA    \nBtext\nA0100\n";
    let wanted = "A|12.50 / A|null / A| / A|1.00 / line 2: amount `12X0` is not a number, and has `decimals`; mend it, \
                  or list it in `nulls`";
    assert_tried(
        &site,
        &[(file, "--flow F", wanted), (file, "--listener in", &format!("{wanted} / line 5: *`text`*"))],
    );

    site.write("in/a.txt", file);
    site.drain();
    assert_eq!(site.list("record list --queue q").len(), 4);
    assert_has(site.ok("case show IN-1"), &["12X0"]);
}
