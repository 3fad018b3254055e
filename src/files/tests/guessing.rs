//! Where the evidence is weak, the reader refuses and names a setting; and the setting then reads the file.

use super::*;

const ANN: &str = "{'id':'1','name':'Ann'}";
const BOB: &str = "{'id':'2','name':'Bob'}";

#[test]
fn a_stray_quote_changes_no_value() {
    let shop = "id,name\n1,\"The \"Best\" Shop\"\n2,Bob\n";
    assert_gives(shop, "", &["reject 2: *`quoting`*", BOB]);
    assert_gives(shop, "quoting = 'loose'", &[r"{'id':'1','name':'The \'Best\' Shop'}", BOB]);
    let hi = "id,name\n1,\"say \\\"hi\\\"\"\n2,Bob\n";
    assert_gives(hi, "", &["reject 2: *backslash*", BOB]);
    assert_gives(hi, "quoting = 'backslash'", &[r"{'id':'1','name':'say \'hi\''}", BOB]);
    assert_gives("id,name\n1,\"Best\n2,Bob\n", "quoting = 'none'", &[r"{'id':'1','name':'\'Best'}", BOB]);
    assert_gives(
        "id,name\n=\"00123\",5\" nail\n\"=\"\"07\"\"\",\"C:\\\"\n",
        "",
        &[r"{'id':'00123','name':'5\' nail'}", r"{'id':'07','name':'C:\\'}"],
    );
}

#[test]
fn the_header_is_found_or_asked_for() {
    assert_gives("id,tags\n1,a;b;c\n2,d;e;f", "", &["{'id':'1','tags':'a;b;c'}", "{'id':'2','tags':'d;e;f'}"]);
    assert_gives("id,name,\n1,Ann,x\n2,Bob,", "", &["{'id':'1','name':'Ann','column_3':'x'}", "*'Bob','column_3':''}"]);
    assert_gives(",id,name\n0,1,Ann", "", &["{'column_1':'0','id':'1','name':'Ann'}"]);
    for top in ["Account:,12345\nPeriod:,March\nType:,Current\n\n", "[2026-03-24] export\n", "sep=,\n", "Report,\n"] {
        assert_gives(format!("{top}id,name\n1,Ann"), "", &[ANN]);
    }
    assert_gives("\u{feff}id,name\n1,Ann\n\u{feff}id,name\n2,Bob\n\x1a", "", &[ANN, BOB]);
    assert_gives("\u{feff}id\n1\n\u{feff}id\n2\x1a", "", &["{'id':'1'}", "{'id':'2'}"]);
    assert_gives("id,name\n1,Ann\nA3,Lee, Cy\n2,Bob\n", "", &[ANN, "reject 3: the row has 3 values*", BOB]);
    for bare in [
        "1,Ann\n2,Bob",
        "C001,Ann\nC002,Bob",
        "Ann,5\nBob,6",
        "00000001Ann\n00000002Bob",
        "1001\n1002",
        "AB   Ann\nCD   Bob",
    ] {
        assert_gives(bare, "", &["refusal 1: *`header`*"]);
    }
    for text in ["1,Ann\n2,Bob", "ID;Name\n1;Ann\n2;Bob"] {
        assert_gives(text, "header = ['id', 'name']", &[ANN, BOB]);
    }
    for title in ["Export, March 2026", "HDR,CLAIMS", "Report,Daily claims"] {
        assert_gives(format!("{title}\nid,name\n1,Ann"), "", &["refusal 1: *`skip_first`*"]);
        assert_gives(format!("{title}\nid,name\n1,Ann"), "skip_first = 1", &[ANN]);
    }
    let unlabelled = "Period,March\nType,Current\n\nid,name,\n1,Ann,\n".replace("name,", "name,note");
    assert_gives(&unlabelled, "", &["refusal 1: *`skip_first`*"]);
    assert_gives(&unlabelled, "skip_first = 2", &["{'id':'1','name':'Ann','note':''}"]);
    assert_gives("a,b;c\n1,2;3", "", &["refusal 1: *`delimiter`"]);
    assert_gives("id~|~name\n1~|~Ann", "delimiter = '~|~'", &[ANN]);
    assert_gives("id,name\n1,N/A", "nulls = ['N/A']", &["{'id':'1','name':null}"]);
}

#[test]
fn a_total_is_never_silently_data() {
    let top = "id,amount\n1,10.00\n2,20.00\n";
    let rows = ["*10.00'}", "*20.00'}"];
    for last in ["TRL,2,30.00", "Total,30.00", "Grand total:,£30.00", ",30.00", "EOF", "Total records: 2"] {
        assert_gives(format!("{top}{last}\n"), "", &[rows[0], rows[1], "reject 4: *`trailer`*`skip_last`*"]);
        assert_gives(format!("{top}{last}\n"), "skip_last = 1", &rows);
    }
    for last in ["Total,GBP,30.00", "TRAILER,CLAIMS.CSV,2", "T,2,30.00"] {
        assert_gives(format!("id,name,amount\nA1,x,10.00\n{last}"), "", &[rows[0], "reject 3: *`trailer`*"]);
    }
    assert_gives(
        format!("{top}Total,30\nEnd of report"),
        "",
        &[rows[0], rows[1], "reject 4: *`summary_rows`*", "reject 5: *"],
    );
    assert_gives(
        "id,amount\n1,10.00\nTRL,10\n".repeat(2),
        "",
        &[rows[0], "reject 3: *`summary_rows`*", rows[0], "reject 6: *`trailer`*"],
    );
    assert_gives("shop,amount\nTotal,30", "skip_last = 0", &["{'shop':'Total','amount':'30'}"]);
    assert_gives("shop,amount\nTotal,1\nTotal,30", "summary_rows = 'read'", &["*'1'}", "*'30'}"]);
    assert_gives("id,amount\nA1,1\nEND-7,2\nTotally,3", "", &["*'1'}", "*'2'}", "*'3'}"]);
    let trailer = "trailer = { starts = 'TRL', count = 2, sum = { Amount = 3 } }";
    for (rest, more) in
        [("TRL,2,30\n\n", ""), ("TRL,2,30.00", "\nskip_last = 1"), ("TRL,2,30.00\nEOF", "\nskip_last = 1")]
    {
        assert_gives(format!("{top}{rest}"), &format!("{trailer}{more}"), &rows);
    }
    assert_gives(format!("{top}TRL,4"), "trailer = { count = 2, also_counts = 2 }", &rows);
    assert_gives(format!("{top}TRL,2,30.01"), trailer, &[rows[0], rows[1], "refusal 4: sum mismatch*"]);
    assert_gives(format!("{top}TRL,2"), trailer, &[rows[0], rows[1], "refusal 4: the trailer has `` where*"]);
    assert_gives("id,amount\n", trailer, &["refusal 0: *truncated*"]);
    assert_gives("{\"id\":1}", trailer, &["refusal 1: it is JSON*"]);
}

#[test]
fn fixed_width_has_implied_decimals_and_shows_a_cut_line() {
    let layout = "fixed_width = { amount = { at = '8-12', decimals = 2 }, id = '1-3', name = '4-7' }";
    let text = "HDR0324\n001Zoë 01050\n002Bob 0005-\n003Cy\n004Di  010\nTRL  4\n";
    let rows = [
        "{'id':'001','name':'Zoë','amount':'10.50'}",
        "*'-0.05'}",
        "*'amount':''}",
        "reject 5: the line ends inside amount*",
    ];
    assert_gives("001Zoë 01050002Bob 00050", layout, &["reject 1: the file has no line end*"]);
    assert_gives("001Zoë 01050\n999999901050\n", layout, &[rows[0], "reject 2: *`trailer`*"]);
    assert_gives(text, layout, &[&["reject 1: *`skip_first`*"], &rows[..], &["reject 6: *`trailer`*"]].concat());
    assert_gives(text, &format!("{layout}\nskip_first = 1\ntrailer = {{ starts = 'TRL', count = 2 }}"), &rows);
}

#[test]
fn a_header_does_not_run_as_a_key() {
    for text in ["Column1\n1001\n1002", "sku\nABC", "Column1\nItem2"] {
        assert!(read_keys(text, "").unwrap_err().reason.contains("ambiguous"), "{text}");
        assert_eq!(read_keys(text, "skip_first = 1").unwrap(), Vec::from_iter(text.lines().skip(1)));
        assert_eq!(read_keys(text, "header = ['key']").unwrap(), Vec::from_iter(text.lines()));
    }
    assert_eq!(read_keys("sep=,\n1001\n1002", "").unwrap(), ["1001", "1002"]);
}

#[test]
fn values_are_read_as_people_write_them() {
    let spelling = |settings| Spelling { is_delimited: true, ..Spelling::of(&toml::from_str(settings).unwrap()) };
    let number = |text, settings| {
        WrittenValue { text, spelling: &spelling(settings) }.decimal().map_or_else(String::from, String::from)
    };
    for (text, wanted) in [
        ("123.45-", "-123.45"),
        ("£12.00", "12.00"),
        ("12,00 €", "12.00"),
        ("(£1,234.50)", "-1234.50"),
        ("EUR -5", "-5"),
        ("'-5.00", "-5.00"),
    ] {
        assert_eq!(number(text, ""), wanted);
    }
    assert_eq!(["100.00 CR", "5DR"].map(|text| number(text, "credit = 'positive'")), ["100.00", "-5"]);
    for (text, cause) in [
        ("100.00 CR", "`credit`"),
        ("-5-", "not a number"),
        ("N/A", "`nulls`"),
        ("1.23457E+15", "lost digits"),
        ("CR", "not a number"),
    ] {
        assert!(number(text, "").contains(cause), "{text}");
    }
    let moment = |text, settings| {
        WrittenValue { text, spelling: &spelling(settings) }.iso().map_or_else(String::from, String::from)
    };
    for text in ["24-Mar-26", "Tuesday, March 24, 2026", "24th March 2026", "Mar. 24, 2026", "24MAR2026"] {
        assert_eq!(moment(text, ""), "2026-03-24", "{text}");
    }
    for (text, settings, wanted) in [
        ("24 Sept 2026", "", "2026-09-24"),
        ("20260324090500", "", "2026-03-24 09:05:00"),
        ("2026-03-24T09:05:00.5Z", "", "2026-03-24T09:05:00.5Z"),
        ("2026-03-24 9:05", "", "2026-03-24 09:05:00"),
        ("2026-03-24 12:05 am GMT-5", "", "2026-03-24 00:05:00-05:00"),
        ("2026-07-24 09:05 Europe/London", "", "2026-07-24 09:05:00+01:00"),
        ("240326", "date_format = 'DDMMYY'", "2026-03-24"),
        ("03|04|2026 09h05", "date_format = '%d|%m|%Y %Hh%M'", "2026-04-03 09:05:00"),
    ] {
        assert_eq!(moment(text, settings), wanted);
    }
    for (text, cause) in
        [("24-Mar-55", "`date_format`"), ("2026-03-24 13:05 PM", "time of day"), ("2026-03-24 09:05 IST", "time zone")]
    {
        assert!(moment(text, "").contains(cause), "{text}");
    }
}
