//! Files as people save them give the same rows as a clean one.

use super::*;

const CLEAN: &str = "customer_id,name\n007,\"Müller, Zoë\"\n12345678901234567890,李雷\n";

#[test]
fn every_form_gives_the_same_rows() {
    let texts = [
        CLEAN,
        CLEAN.trim_end(),
        &format!("\u{feff}{CLEAN}"),
        &CLEAN.replace('\n', "\r\n"),
        &CLEAN.replace('\n', "\r"),
        &format!("Customers, March 2026\n\n{CLEAN}"),
        &format!("[Internal],\n,\n{CLEAN},\n  \n\n"),
        &format!("sep=,\n{CLEAN}customer_id,name\n"),
        "customer_id;name\n007;Müller, Zoë\n12345678901234567890;李雷\n",
        "NAME \tCustomer-ID\t\nMüller, Zoë\t007\t\n\t\t\n李雷\t12345678901234567890\t\n",
        "Customer Id, name\n007,\"Müller, Zoë\"\n12345678901234567890, \"李雷\"\n",
        "{\"customer_id\":\"007\",\"name\":\"Müller, Zoë\"}\r\n \n{\"Name\":\"李雷\",\"customerId\":12345678901234567890}",
        "[\n {\"customer_id\": \"007\",\n \"name\": \"Müller, Zoë\"},\n {\"customer_id\": 12345678901234567890, \"name\": \"李雷\"}\n]",
    ];
    let (start, end) = CLEAN.as_bytes().split_at(24);
    let packed = [
        utf16(CLEAN),
        [gzip(start), gzip(end)].concat(),
        zip(&[("__MACOSX/._c.csv", b"\0\x05"), ("drop/.DS_Store", b"\0"), ("drop/c.csv", CLEAN.as_bytes())]),
    ];
    for form in texts.iter().map(|text| text.as_bytes().to_vec()).chain(packed) {
        let rows = read(&form).map_err(|error| error.to_string());
        let wanted = [["007", "Müller, Zoë"], ["12345678901234567890", "李雷"]].map(|row| row.map(String::from));
        assert_eq!(rows, Ok(wanted.to_vec()), "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn a_row_knows_the_line_it_starts_on() {
    for end in ["\n", "\r\n", "\r"] {
        for (text, lines) in [
            ("Title\n\ncustomer_id,name\n1,\"a\n\nb\"\n\n2,c\n3,d", [4, 8, 9]),
            ("[{\"customer_id\":1},\n\n{\n\"customer_id\":2},\n{\"customer_id\":3}]", [1, 3, 5]),
            ("{\"customer_id\":1}\n\n{\"customer_id\":2}\n{\"customer_id\":3}", [1, 3, 4]),
        ] {
            let found: Vec<_> = open(text.replace('\n', end)).unwrap().map(|row| row.unwrap().line()).collect();
            assert_eq!(found, lines, "{text:?} with {end:?}");
        }
    }
}

#[test]
fn the_encoding_setting_decodes_other_code_pages() {
    let format = FileFormat { encoding: Some("windows-1252".into()), ..FileFormat::default() };
    let mut table = FileTable::open(saved(b"customer_id,name\n1,Zo\xeb\n").path(), &format, &COLUMNS).unwrap();
    assert_eq!(table.next().unwrap().unwrap().get("name"), Some("Zoë"));
}

#[test]
fn a_table_of_unknown_columns_is_found_under_its_title() {
    for text in ["a,b\n1,\"x;y\"\n2,z\n", "Report\n\na;b\n1;\"x;y\"\n2;z\n", "Report\t\na\tb\n1\tx;y\n2\tz\n"] {
        let row = FileTable::embedded("t", text, &Columns::ANY).unwrap().next().unwrap().unwrap();
        assert_eq!(serde_json::Value::from(row.to_object()), serde_json::json!({"a": "1", "b": "x;y"}), "{text}");
    }
}

#[test]
fn keys_are_read_with_or_without_a_header() {
    let read = |text| read_keys(text, "");
    for text in [
        "01\n2\n",
        "Key\n01\n2",
        "account_id\r\n01\r\n\r\n2\r\n",
        "Accounts to mend\nkey\n01\n2\n",
        "note;key\na;01\nb;2\n",
        "[\"01\", 2]",
        "{\"key\":\"01\"}\n{\"key\":2}\n",
    ] {
        assert_eq!(read(text).unwrap(), ["01", "2"], "{text}");
    }
    assert_eq!(read("alice\nbob\n").unwrap(), ["alice", "bob"]);
    for text in ["Konto\n1\n2\n", "lock\nkey\ndoor\n", "name\nalice\nbob\n", "Export of 2026\n1\n2\n"] {
        assert!(read(text).unwrap_err().reason.contains("ambiguous"), "{text}");
    }
    assert!(read("a,b\n1,2\n").unwrap_err().reason.contains("missing column `key`"));
}
