//! What cannot be read is named, with its line.

use super::*;

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, line: Option<u64>, cause: &str) {
    let error = read(bytes).unwrap_err();
    assert!(error.reason.contains(cause) && error.line == line && error.row.is_none(), "{error:?}");
}

#[test]
fn a_broken_file_is_refused_by_name() {
    assert_refused("", None, "empty");
    assert_refused("\u{feff}<?xml version=\"1.0\"?>\n<customer_id>1</customer_id>", Some(1), "it is XML");
    assert_refused("name\nx\n", Some(1), "missing column `customer_id`");
    assert_refused("customer_id,x\"); DROP TABLE t\n", Some(1), "unknown column `x\"); DROP TABLE t`");
    assert_refused("{\"customer_id\":1}\n{\"customer_id\":1,\"age\":2}", Some(2), "unknown column `age`");
    assert_refused("customer_id,Name,name\n", Some(1), "twice");
    assert_refused("customer_id,name\n1,a\n2,\"b\n3,c\n", Some(3), "unclosed quote");
    assert_refused("customer_id,name\n1,\"a", Some(2), "unclosed quote");
    assert_refused("customer_id,name\n1,\"a\n2,\"b\n3,c\n", Some(2), "unclosed quote");
    assert_refused(b"customer_id,name\r\n1,a\r\n2,Zo\xeb\r\n", Some(3), "`encoding`");
    assert_refused([utf16("customer_id\n1\n"), vec![0, 0xd8, b'x', 0]].concat(), Some(3), "not valid UTF-16LE");
    assert_refused(&utf16("customer_id\n1\n")[2..], Some(1), "UTF-16");
    assert_refused("[{\"customer_id\":1},\n{\"customer_id\":2}", Some(2), "truncated");
    assert_refused("[{\"customer_id\":1}]\n[]", Some(2), "follows");
    assert_refused(zip(&[("a.csv", b"x"), ("b.csv", b"y")]), None, "several files");
    assert_refused(zip(&[("xl/workbook.xml", b"x")]), None, "Excel");
}

#[test]
fn an_archive_cut_anywhere_is_refused() {
    let text = "customer_id,name\n1,a\n2,b\n";
    for archive in [gzip(text), zip(&[("a.csv", text.as_bytes())])] {
        (4..archive.len()).for_each(|length| assert_refused(&archive[..length], None, "truncated"));
    }
}

#[test]
fn a_record_past_the_limit_is_refused() {
    let long = "x".repeat(9 << 20);
    assert_refused(format!("customer_id,name\n1,{long}\n"), Some(2), "limit of 8 MiB");
}

#[test]
fn an_archive_that_unpacks_past_the_limit_is_refused() {
    let bomb = saved(gzip(vec![b'\n'; 1 << 20]).repeat(1000));
    let error = digest(&Input::at(bomb.path())).unwrap_err();
    assert!(error.to_string().contains("unpacked size is past the limit"), "{error}");
}

#[test]
fn a_bad_row_is_masked_and_reading_goes_on() {
    for text in [
        "customer_id,name\n1,a,4111111111111111\n2,b\n",
        "customer_id,name\n4111111111111111\n2,b\n",
        "\n{\"customer_id\":4111111111111111,\n{\"customer_id\":2}\n",
        "[\n{\"name\":\"4111111111111111\"},{\"customer_id\":2}]",
    ] {
        let mut table = open(text).unwrap();
        let error = table.next().unwrap().err().unwrap();
        assert!(error.line == Some(2) && error.row.as_ref().unwrap().contains("1111"), "{error:?}");
        assert!(!format!("{error:?}").contains("4111111111111111"), "{error:?}");
        assert_eq!(table.next().unwrap().unwrap().get("customer_id"), Some("2"));
    }
}
