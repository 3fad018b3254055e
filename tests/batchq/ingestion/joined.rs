//! Archives that are joined end to end.

use super::*;
use crate::support::assert_has;

fn zip(name: &str, text: &str, is_zip64: bool) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    writer.start_file(name, zip::write::SimpleFileOptions::default().large_file(is_zip64)).unwrap();
    writer.write_all(text.as_bytes()).unwrap();
    writer.set_comment("daily").unwrap();
    if is_zip64 {
        writer.set_raw_zip64_extensible_data_sector(Box::default());
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn a_zip_is_read_only_if_it_is_all_that_its_file_holds() {
    let site = Site::sqlite();
    let (small, wide, long) = (zip("a.csv", TWO, false), zip("a.csv", TWO, true), many_customers(20_000));
    let (large, workbook) = (zip("b.csv", &long, false), zip("xl/workbook.xml", "x", false));
    for sound in [&small, &wide, &[&small[..], &[0; 500], b"\r\n"].concat()] {
        site.write("file", sound);
        assert_has(site.ok("file try file"), &["Ada"]);
    }
    for (first, second) in [
        (&small[..], &small[..]),
        (&small, &large),
        (&large, &small),
        (&wide, &wide),
        (&workbook, &workbook),
        (&small, &large[..large.len() / 2]),
        (&large[..large.len() / 2], &small),
        (&small, TWO.as_bytes()),
        (&small, &gzip(TWO)),
    ] {
        site.write("file", [first, second].concat());
        assert_has(site.fails(1, "file try file"), &["several zips"]);
    }
    site.write("file", [gzip(TWO), small].concat());
    assert_has(site.fails(1, "file try file"), &["damaged"]);
}
