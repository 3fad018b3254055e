//! A workbook is what its author sees.

use std::io::Write;

use super::columns::{assert_tried, configure};
use crate::support::{Site, assert_has};

on_both_databases!(a_load_gets_what_the_author_sees);

/// A cell's style is its format's place here, from 1.
const FORMATS: [&str; 15] = [
    "000000",
    "0.00",
    "yyyy-mm-dd",
    r"00\-00\-00",
    "&quot;£&quot;#,##0.00",
    r"#,##0.00\ [$€-407]",
    "0.00 &quot;Dr&quot;",
    "0.00 &quot;Cr&quot;",
    r"\(0.00\)",
    "#,##0.00 &quot;Dr&quot;;#,##0.00 &quot;Cr&quot;",
    r"0.00\-",
    "0.00&quot; S&quot;",
    "&quot;Fr.&quot; #,##0.-",
    "[$Fr.-807] 0.00",
    "_-* #,##0.00_-;-* #,##0.00_-",
];

/// Each row is its attributes and its cells. A cell that starts with `<` is given as it is stored, and any other is text.
fn workbook(rows: &[(&str, &[&str])], after_rows: &str, after_sheets: &str) -> Vec<u8> {
    const KINDS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |kind, to| {
        format!(r#"<Relationships><Relationship Id="r" Type="{KINDS}/{kind}" Target="{to}"/></Relationships>"#)
    };
    let cell = |cell: &&str| match *cell {
        stored if stored.starts_with('<') => stored.into(),
        text => format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#),
    };
    let rows: String = rows
        .iter()
        .map(|(own, cells)| format!("<row {own}>{}</row>", cells.iter().map(cell).collect::<String>()))
        .collect();
    let formats: String =
        (164..).zip(FORMATS).map(|(id, code)| format!(r#"<numFmt numFmtId="{id}" formatCode="{code}"/>"#)).collect();
    let styles: String = (164..).zip(FORMATS).map(|(id, _)| format!(r#"<xf numFmtId="{id}"/>"#)).collect();
    let sheets = r#"<sheets><sheet name="S" sheetId="1" r:id="r"/></sheets>"#;
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in [
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", format!(r#"<workbook xmlns:r="{KINDS}">{sheets}{after_sheets}</workbook>"#)),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/1.xml")),
        (
            "xl/styles.xml",
            format!(
                r#"<styleSheet><numFmts>{formats}</numFmts><cellXfs><xf numFmtId="0"/>{styles}</cellXfs></styleSheet>"#
            ),
        ),
        ("xl/worksheets/1.xml", format!("<worksheet><sheetData>{rows}</sheetData>{after_rows}</worksheet>")),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn plain(rows: &[&[&str]]) -> Vec<u8> {
    workbook(&Vec::from_iter(rows.iter().map(|row| ("", *row))), "", "")
}

#[test]
fn a_job_does_not_run_on_hidden_rows_unless_told_to() {
    let site = Site::sqlite();
    site.configure("[jobs.fix]\nhandler = { command = ['true'] }");
    site.write(
        "keys.xlsx",
        workbook(&[("", &["key"]), ("", &["A1"]), (r#"hidden="1""#, &["A2"]), ("", &["A3"])], "", ""),
    );
    assert_has(site.fails(1, "job create fix --source keys.xlsx"), &["row 3 is hidden", "--hidden-rows"]);
    for (policy, count) in [("skip", 2), ("read", 3)] {
        assert_eq!(
            site.json(format!("job create fix --dry-run --source keys.xlsx --hidden-rows {policy}"))["count"],
            count
        );
    }
}

#[test]
fn merges_and_formulas_are_honoured_or_named() {
    let merged = workbook(
        &[
            ("", &["Report"]),
            ("", &["branch", "who"]),
            ("", &["Leeds", "Ann"]),
            ("", &["<c/>", "Bob"]),
            ("", &["York", "Cy"]),
        ],
        r#"<mergeCells><mergeCell ref="A1:B1"/><mergeCell ref="A3:A4"/></mergeCells>"#,
        "",
    );
    let sums = |calculation| {
        let [zero, five] = ["<c><f>1-1</f><v>0</v></c>", "<c><f>2+3</f><v>5</v></c>"];
        workbook(
            &[("", &["id", "n"]), ("", &["A1", zero]), ("", &["A2", five]), ("", &["A3", "<c><v>0</v></c>"])],
            "",
            calculation,
        )
    };
    assert_tried(
        &Site::sqlite(),
        &[
            (merged.clone(), "", "Leeds|Ann / York|Cy / line 4: branch is merged*`fill_merged`*"),
            (workbook(&[("", &["id", "n"]), ("", &["A1", "<c/>"])], "<extLst><f>B1</f></extLst>", ""), "", "A1|"),
            (merged, "--fill-merged", "Leeds|Ann / Leeds|Bob / York|Cy"),
            (sums(r#"<calcPr fullCalcOnLoad="1"/>"#), "", "A2|5 / A3|0 / line 2: n has a formula with no saved value*"),
            (
                plain(&[&["who", "n"], &["Ann", "1"], &["Bob", "2"], &["Both", "<c><f>SUM(B2:B3)</f><v>3</v></c>"]]),
                "",
                "Ann|1 / Bob|2 / line 4: *`skip_last`*",
            ),
            (sums(r#"<calcPr calcId="1"/>"#), "", "A1|0 / A2|5 / A3|0"),
            (
                plain(&[&["code"], &[r#"<c s="4"><v>90128</v></c>"#], &[r#"<c s="1"><v>12345678</v></c>"#]]),
                "",
                "09-01-28 / 12345678",
            ),
        ],
    );
}

fn a_load_gets_what_the_author_sees(site: Site) {
    site.database.sql("CREATE TABLE t (id TEXT PRIMARY KEY, a DECIMAL(12,2), rate NUMERIC, day DATE, note TEXT)");
    let (error, long) = (r#"<c t="e"><v>#N/A</v></c>"#, "<c><v>4000123456789010</v></c>");
    let turned = plain(&[&["id", "day"], &["A1", r#"<c s="3"><v>46085</v></c>"#], &["A2", "24/03/2026"]]);
    let ledger = plain(&[&["id", "rate"], &["A1", r#"<c s="7"><v>1.5</v></c>"#], &["A2", r#"<c s="8"><v>2</v></c>"#]]);
    let cases = [
        (ledger.clone(), "--flow F", "line 2: *`credit`* / line 3: *`credit`*"),
        (ledger, "--flow F --credit positive", "A1|-1.5 / A2|2"),
        (plain(&[&["id", "rate"], &["A1", r#"<c s="9"><v>4</v></c>"#]]), "--flow F", "line 2: *shows it as negative*"),
        (plain(&[&["id", "note"], &["A1", long]]), "--flow F", "line 2: note *over 15 digits*"),
        (plain(&[&["id", "memo"], &["A1", error], &["A2", long]]), "--flow F", "A1 / A2"),
        (plain(&[&["id", "note"], &["A1", error]]), "--flow F", "line 2: note holds the error #N/A*`nulls`"),
        (turned.clone(), "--flow F", "*refused: *`2026-03-04` on line 2 and `24/03/2026` on line 3*"),
        (turned, "--flow F --date-order day-first", "*refused: *swaps their day and month*"),
        (plain(&[&["id", "rate"], &["A1", r#"<c s="2"><v>1.125</v></c>"#]]), "--flow F", "A1|1.125"),
        (plain(&[&["id", "rate"], &["A1", "<c><v>0.33333333333333331</v></c>"]]), "--flow F", "A1|0.333333333333333"),
        (plain(&[&["id", "rate", "a"], &["A1", "<c><v>1.125</v></c>", "2,25"]]), "--flow F", "A1|*1.125*"),
        (
            plain(&[&["id", "rate"], &["A1", "<c><v>1.5</v></c>"], &["A2", "1.125"]]),
            "--flow F",
            "*refused: *`decimal_mark`*",
        ),
    ];
    for (round, steps) in ["", "steps = [{ filter = 'true' }]"].into_iter().enumerate() {
        configure(&site, &format!("ignore = ['memo']\n{steps}"));
        assert_tried(&site, &cases);
        site.database.sql("DELETE FROM t");
        let cent = |style| format!(r#"<c s="{style}"><f>1000.01-1000</f><v>9.9999999999909051E-3</v></c>"#);
        let row = [r#"<c s="1"><v>123</v></c>"#, &cent(2), &cent(0), &round.to_string()];
        site.write(&format!("in/{round}.xlsx"), plain(&[&["id", "a", "rate", "memo"], &row]));
        site.drain();
        assert_eq!(site.database.sql("SELECT id, a, rate FROM t"), [["000123", "0.01", "0.01"]]);
    }
}

#[test]
fn a_number_has_the_sign_that_its_format_shows() {
    let site = Site::sqlite();
    site.database.sql("CREATE TABLE t (id TEXT PRIMARY KEY, amount NUMERIC)");
    configure(&site, "");
    let book = |cells: [(u8, i8); 2]| {
        let [a, b] = cells.map(|(style, value)| format!(r#"<c s="{style}"><v>{value}</v></c>"#));
        plain(&[&["id", "amount"], &["A1", &a], &["A2", &b]])
    };
    assert_tried(
        &site,
        &[
            (book([(10, 100), (10, -40)]), "--flow F --credit positive", "A1|-100 / A2|40"),
            (book([(10, 100), (10, -40)]), "--flow F", "line 2: *`credit`* / line 3: *`credit`*"),
            (book([(11, 100), (12, 5)]), "--flow F --credit positive", "A2|-5 / line 2: *shows it as negative*"),
            (book([(13, 100), (14, 5)]), "--flow F", "A1|100 / A2|5"),
            (book([(15, 100), (15, -5)]), "--flow F", "A1|100 / A2|-5"),
            (book([(13, 100), (6, 5)]), "--flow F", "*in € and CHF, and a column has one currency*"),
            (book([(14, 100), (6, 5)]), "--flow F", "*in € and CHF, and a column has one currency*"),
            (b"id;amount\nA1;12,50 S\nA2;3,00 H".into(), "--flow F --credit positive", "A1|-12.50 / A2|3.00"),
            (b"id;amount\nA1;12,50 S\nA2;3H".into(), "--flow F", "line 2: *`credit`* / line 3: *not a number*"),
        ],
    );
}

#[test]
fn a_column_has_one_currency_by_its_formats() {
    let site = Site::sqlite();
    site.database.sql("CREATE TABLE t (id BIGINT, amount NUMERIC)");
    site.configure("[flows.F]\ntable = 't'\nkey = ['id']");
    let [pounds, euros] = [r#"<c s="5"><v>12</v></c>"#, r#"<c s="6"><v>12.5</v></c>"#];
    site.write("one.xlsx", plain(&[&["id", "amount"], &["1", euros], &["2", euros]]));
    assert_has(site.ok("file try one.xlsx --flow F"), &["12.5"]);
    site.write("two.xlsx", plain(&[&["id", "amount"], &["1", pounds], &["2", euros]]));
    let refused = site.run("file try two.xlsx --flow F");
    assert_has(refused.stdout + &refused.stderr, &["a column has one currency"]);
    site.ok("file try two.xlsx --flow F --mixed-currencies");
}
