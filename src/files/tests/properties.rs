use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

fn rows() -> impl Strategy<Value = Vec<[String; 2]>> {
    prop::collection::vec(("[0-9]{1,22}", "[a-cé李😀 ,;|\t\"\r\n]{0,12}").prop_map(<[String; 2]>::from), 0..12)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_is_written_is_read_back(
        rows in rows(),
        separator in select(&b",;\t|"[..]),
        end in select(vec![csv::Terminator::CRLF, csv::Terminator::Any(b'\n')]),
        title in select(vec!["", "Customers; all, 2026\n\n"]),
        json in 0..6,
        wide: bool,
        packing in 0..3,
    ) {
        let objects = || rows.iter().map(|[id, name]| serde_json::json!({"customer_id": id, "name": name}));
        let text = match json {
            0 => format!("{:#}", serde_json::Value::from_iter(objects())),
            1 if !rows.is_empty() => objects().map(|object| object.to_string() + "\n").collect(),
            _ => {
                let mut writer = csv::WriterBuilder::new().delimiter(separator).terminator(end).from_writer(Vec::from(title));
                writer.write_record(["customer_id", "name"]).unwrap();
                rows.iter().for_each(|row| writer.write_record(row).unwrap());
                String::from_utf8(writer.into_inner().unwrap()).unwrap()
            }
        };
        let bytes = if wide { utf16(&text) } else { text.into_bytes() };
        let bytes = match packing {
            0 => bytes,
            1 => bytes.chunks(40).flat_map(gzip).collect(),
            _ => zip(&[("t", &bytes)]),
        };
        prop_assert_eq!(read(bytes).unwrap(), rows);
    }

    #[test]
    fn any_bytes_end_in_rows_or_an_error_within_the_file(
        start in select(vec![&b""[..], b"customer_id,name\n", b"[{\"customer_id\":", b"{\"customer_id\":1}\n", b"\x1f\x8b", b"PK\x03\x04"]),
        rest in prop::collection::vec(prop_oneof![9 => select(&b"1a,;\"\r\n{}[]:.e- "[..]), 1 => any::<u8>()], 0..60),
    ) {
        let bytes = [start, &rest].concat();
        let lines = 1 + bytes.iter().filter(|byte| b"\r\n".contains(byte)).count() as u64;
        let results = open(&bytes).map_or_else(|error| vec![Err(error)], |table| table.take(100).collect());
        prop_assert!(results.len() <= bytes.len().max(1));
        for result in results {
            let error = result.and_then(|row| row.decimal("name").and(row.date("name")).and(Err::<(), _>(row.error("read"))));
            prop_assert!(error.unwrap_err().line.is_none_or(|line| line <= lines));
        }
    }
}
