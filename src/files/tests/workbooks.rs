//! Workbooks, written as Excel writes them.

use super::*;

/// Each sheet is its name and its rows. Style 1 is a date, and 2 a time of day.
fn workbook(properties: &str, sheets: &[(&str, &str)]) -> Vec<u8> {
    const KINDS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let each = |part: &dyn Fn(usize, &str) -> String| {
        (1..).zip(sheets).map(|(at, (name, _))| part(at, name)).collect::<String>()
    };
    let listed = each(&|at, name| format!(r#"<sheet name="{name}" sheetId="{at}" r:id="r{at}"/>"#));
    let linked =
        each(&|at, _| format!(r#"<Relationship Id="r{at}" Type="{KINDS}/worksheet" Target="worksheets/{at}.xml"/>"#));
    let mut parts = vec![
        (
            "_rels/.rels".into(),
            format!(
                r#"<Relationships><Relationship Id="r" Type="{KINDS}/officeDocument" Target="xl/workbook.xml"/></Relationships>"#
            ),
        ),
        (
            "xl/workbook.xml".into(),
            format!(r#"<workbook xmlns:r="{KINDS}"><workbookPr {properties}/><sheets>{listed}</sheets></workbook>"#),
        ),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{linked}</Relationships>")),
        ("xl/sharedStrings.xml".into(), "<sst><si><t>customer_id</t></si><si><t>name</t></si></sst>".into()),
        (
            "xl/styles.xml".into(),
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="21"/></cellXfs></styleSheet>"#
                .into(),
        ),
    ];
    let header = r#"<row r="2"><c r="A2" t="s"><v>0</v></c><c r="B2" t="s"><v>1</v></c></row>"#;
    for (at, (_, rows)) in (1..).zip(sheets) {
        let header = if rows.is_empty() { "" } else { header };
        parts.push((
            format!("xl/worksheets/{at}.xml"),
            format!("<worksheet><sheetData>{header}{rows}</sheetData></worksheet>"),
        ));
    }
    zip(&Vec::from_iter(parts.iter().map(|(name, text): &(String, String)| (name.as_str(), text.as_bytes()))))
}

fn rows(names: &[&str]) -> String {
    names.iter().map(|name| format!("<row><c><v>7</v></c>{name}</row>")).collect()
}

#[test]
fn cells_become_the_text_that_csv_would_have() {
    let cells = rows(&[
        r#"<c s="1"><v>46105</v></c>"#,
        r#"<c s="1"><v>46105.378472222219</v></c>"#,
        r#"<c s="2"><v>0.5</v></c>"#,
        "<c><f>0.1+0.2</f><v>0.30000000000000004</v></c>",
        r#"<c t="inlineStr"><is><t>007</t></is></c>"#,
        "",
        "<c><f>1+1</f><v/></c>",
        r#"<c t="e"><v>#N/A</v></c>"#,
    ]);
    let wanted = [
        "*'2026-03-24'}",
        "*'2026-03-24 09:05:00'}",
        "*'12:00:00'}",
        "*'0.3'}",
        "*'007'}",
        "{'customer_id':'7','name':''}",
        "reject 9: *no saved value*",
        "reject 10: *#N/A*",
    ];
    let book = workbook("", &[("Empty", ""), ("Data", &cells)]);
    assert_gives(&book, "", &wanted);
    assert_gives(gzip(&book), "", &wanted);
    assert_gives(workbook(r#"date1904="1""#, &[("Data", &rows(&[r#"<c s="1"><v>44643</v></c>"#]))]), "", &wanted[..1]);
}

#[test]
fn one_of_several_sheets_must_be_named() {
    let book = workbook("", &[("Old", &rows(&["<c><v>1</v></c>"])), ("New ones", &rows(&["<c><v>2</v></c>"]))]);
    assert_gives(&book, "", &["refusal 0: *set `sheet` to one of `Old`, `New ones`"]);
    assert_gives(&book, "sheet = 'new ones'", &["*'2'}"]);
    assert_gives(&book, "sheet = 'Other'", &["refusal 0: *no sheet `Other`*"]);
}

#[test]
fn a_number_that_excel_has_cut_is_no_id() {
    let book = workbook(
        "",
        &[("Data", "<row><c><v>123456789012345</v></c></row><row><c><v>4.11111111111111E+15</v></c></row>")],
    );
    assert_gives(book, "", &["{'customer_id':'123456789012345'*", "reject 4: *digits may be lost*"]);
}

#[test]
fn what_cannot_be_read_is_named() {
    let container = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";
    assert_gives(container, "", &["refusal 0: *(.xls)*"]);
    assert_gives([&container[..], &utf16("EncryptedPackage")].concat(), "", &["refusal 0: *password-protected*"]);
    assert_gives(workbook("", &[("Bomb", &" ".repeat(34 << 20))]), "", &["refusal 0: *past the limit*"]);
    assert_gives(
        workbook("", &[("Wide", r#"<row><c r="XFD3"><v>1</v></c></row>"#)]),
        "",
        &["refusal 0: *2000 columns"],
    );
}
