//! `file try`.

use serde_json::json;

use super::*;
use crate::support::assert_has;

on_both_databases!(it_shows_what_a_load_would_do_and_loads_nothing);

fn it_shows_what_a_load_would_do_and_loads_nothing(site: Site) {
    site.write("a.gz", gzip(&format!("Export\nID;Card;Amount\n1;{CARD};12,50\n2;;lots\n3;;-1\nTRL;3\n")));
    for (more, counts) in
        [("", [3, 1, 0]), ("types = { amount = 'decimal' }\nsteps = [{ filter = 'amount > 0' }]", [3, 1, 1])]
    {
        let flow = format!("table = 't'\nkey = 'id'\n{more}");
        loading(&site, "id BIGINT, card TEXT, amount NUMERIC", "trailer = { starts = 'TRL', count = 2 }", &flow);
        let trial = site.json("file try a.gz --listener in");
        assert_eq!([&trial["read"], &trial["rejected"], &trial["left_out"]], counts, "{trial}");
        assert_has(&trial["rows"][0], &["12.50", "****1111"]);
        assert_has(&trial["rejects"][0], &["\"line\":4", "`lots` is not a number"]);
        assert_has(
            site.ok("file try a.gz --listener in"),
            &["packing  gzip", "`;` between", "header   on line 2", "confirms 3 records"],
        );
    }
    assert_has(site.ok("file try a.gz --flow Load"), &["line 6: the last row looks like a total or a trailer"]);
    assert_eq!((site.database.number("SELECT count(*) FROM t"), cases(&site).len()), (0, 0));

    site.write("bare.csv", "1,Ann\n2,Bob\n");
    assert_has(site.fails(1, "file try bare.csv"), &["bare.csv, line 1", "`header`"]);
    assert_eq!(site.json("file try bare.csv --header id,name")["rows"][0], json!({ "id": "1", "name": "Ann" }));
}

#[test]
fn a_bad_setting_is_refused_by_its_line() {
    let site = Site::sqlite();
    for (keys, words) in [
        ("delimiter = 'x'", "a delimiter is such as"),
        ("date_format = 'soon'", "a year, a month and a day"),
        ("fixed_width = { a = '1-4', b = '4-6' }", "overlap"),
        ("fixed_width = { a = '0-4' }", "count from 1"),
        ("trailer = { start = 'T' }", "unknown field `start`"),
        ("repository = 'none'", "there is no [repositories.none]"),
        ("decrypt = {}", "needs key_file or signed_by"),
    ] {
        loading(&site, "id BIGINT", keys, "table = 't'\nkey = 'id'");
        assert_has(site.fails(2, "check"), &["line 9", words]);
    }
    for (keys, words) in [
        ("url = 'sftp://u:hunter2@h/x'", "password_env"),
        ("url = 'sftp://u@h/x'", "needs key_file or password_env"),
        ("url = 's3://b'", "needs key_id_env and secret_env"),
        ("url = 's3://b'\nendpoint = 'http://s3.bank.example'\nkey_id_env = 'K'\nsecret_env = 'S'", "loopback only"),
    ] {
        site.configure(&format!("[repositories.r]\n{keys}"));
        let error = site.fails(2, "queue list");
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}
