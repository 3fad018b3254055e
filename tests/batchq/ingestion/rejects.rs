//! One bad value rejects its row, whoever finds it; and rejects can be mended and sent again.

use super::*;
use crate::support::{Backend, assert_has};

on_both_databases!(
    each_bad_value_rejects_its_own_row,
    typed_values_are_read_by_us,
    rejects_are_mended_and_sent_again,
    a_trailer_is_checked
);

const UUID: &str = "6f1c1b0e-8a57-4c4e-9d0a-0d2f5a7b9c11";

fn each_bad_value_rejects_its_own_row(site: Site) {
    let state = match site.database.backend {
        Backend::Sqlite => "TEXT CHECK (state IN ('open', 'shut'))",
        Backend::Postgres => {
            site.database.sql("CREATE TYPE state AS ENUM ('open', 'shut')");
            "state"
        }
    };
    site.database.sql("CREATE TABLE banks (id BIGINT PRIMARY KEY); INSERT INTO banks VALUES (7)");
    let deferred = if site.database.backend == Backend::Postgres { "DEFERRABLE INITIALLY DEFERRED" } else { "" };
    let columns = format!(
        "id BIGINT PRIMARY KEY, n BIGINT CHECK (n <> 13), at TIME, state {state}, uid UUID, doc JSON, bank BIGINT REFERENCES banks {deferred}"
    );
    let bad = [(1, "99999999999999999999"), (1, "13"), (2, "25:61"), (3, "ajar"), (4, "6f1c"), (5, "{x"), (6, "8")];
    let mut file = String::from("id,n,at,state,uid,doc,bank\n");
    for id in 0..3000_usize {
        let mut row = [&id.to_string(), "1", "9:05 pm", "open", UUID, "[1]", "7"];
        bad.get(id / 400).filter(|_| id % 400 == 0).inspect(|(column, value)| row[*column] = value);
        file += &(row.join(",") + "\n");
    }
    for (name, more) in [("plain", ""), ("direct", "staging = false"), ("stepped", "steps = [{ filter = 'true' }]")] {
        loading(&site, &columns, "duplicates = 'accept'", &format!("table = 't'\nkey = 'id'\ntolerance = 6\n{more}"));
        site.database.sql("DELETE FROM t");
        send(&site, name, &file);
        let case = failed(&site, name, "the tolerance is 6");
        assert_eq!((rejects(&case).len(), site.database.number("SELECT count(*) FROM t")), (7, 0), "{case}");

        loading(&site, &columns, "duplicates = 'accept'", &format!("table = 't'\nkey = 'id'\ntolerance = 7\n{more}"));
        site.ok(["case", "retry", id(&case)]);
        site.drain();
        let case = completed(&site, name);
        assert_eq!(
            Vec::from_iter(rejects(&case).iter().map(|(line, _)| *line)),
            Vec::from_iter((0..7).map(|at| at * 400 + 2)),
            "{name}"
        );
        assert_has(rejects(&case)[6].1.to_lowercase(), &["foreign key", "2400"]);
        assert_eq!(rows(&site, "SELECT count(*), min(at) FROM t"), ["2993|21:05:00"]);
        assert_eq!(
            case["stages"].as_array().unwrap().iter().map(|run| run["rejected"].as_i64().unwrap()).sum::<i64>(),
            7
        );
    }
    site.ok("verify");
}

fn typed_values_are_read_by_us(site: Site) {
    let flow =
        "table = 't'\nkey = 'id'\ntolerance = 9\nnulls = ['NULL', '\\N']\ncredit = 'negative'\nignore = ['filler']";
    loading(&site, "id BIGINT PRIMARY KEY, n BIGINT, cash MONEY, at TIMESTAMP, zoned TIMESTAMPTZ", "", flow);
    site.write("batchq.toml", format!("timezone = 'UTC'\n{}", site.read("batchq.toml")));
    let file = ",id,n,cash,at,zoned,filler,filler\n\
                0,1,NULL,\"12,50\",3/24/2026 1:05 PM,2026-03-24 09:05:00 UTC+02:00,,\n\
                1,2,5-,\"100,00 CR\",20260324090500,\\N,,\n\
                2,3,1.23457E+15,,,,,\n\
                3,4,,,2026-03-24 25:61,,,\n";
    send(&site, "a.csv", file);
    let select = match site.database.backend {
        Backend::Sqlite => "SELECT n, printf('%.2f', cash), at, datetime(zoned) FROM t ORDER BY id",
        Backend::Postgres => "SELECT n, cash::numeric, at, zoned AT TIME ZONE 'UTC' FROM t ORDER BY id",
    };
    assert_eq!(
        rows(&site, select),
        ["NULL|12.50|2026-03-24 13:05:00|2026-03-24 07:05:00", "-5|-100.00|2026-03-24 09:05:00|NULL"]
    );
    assert_has(
        format!("{:?}", rejects(&completed(&site, "a.csv"))),
        &["(4, \"n `1.23457E+15` has lost digits", "(5, \"at `2026-03-24 25:61` has no time of day"],
    );
}

fn rejects_are_mended_and_sent_again(site: Site) {
    loading(
        &site,
        "id BIGINT PRIMARY KEY, card TEXT, note TEXT, amount NUMERIC",
        "skip_first = 2",
        "table = 't'\nkey = 'id'\ntolerance = '75%'",
    );
    let file = format!(
        "HDR;1\n\nid;card;note;amount\n1;{CARD};ok;1,50\n2;{CARD};=1+1;two\n3;{CARD};\"a;\nb\";3;extra\n4;;\"x\"y;4\n"
    );
    send(&site, "a.csv.gz", gzip(&file));
    let case = completed(&site, "a.csv.gz");
    assert!(!case.to_string().contains(CARD));
    assert_has(site.ok(["case", "rejects", id(&case)]), &["Wrote 3 rejected rows to", "IN-1-a.rejects.csv"]);
    let exported = site.read("IN-1-a.rejects.csv");
    assert_eq!(
        exported,
        format!(
            "\u{feff}HDR;1\n\nid;card;note;amount\n2;{CARD};\"=\"\"=1+1\"\"\";two\n3;{CARD};\"a;\nb\";3;extra\n4;;\"x\"y;4\n"
        )
    );
    assert_has(site.fails(1, "case rejects IN-1"), &["File exists"]);
    assert_has(site.ok("audit"), &["case rejects"]);

    send(&site, "b.csv", exported.replace("two", "2").replace(";extra", "").replace("\"x\"y", "xy"));
    assert_eq!(
        rows(&site, "SELECT note, card FROM t WHERE id > 1 ORDER BY id"),
        [format!("=1+1|{CARD}"), format!("a;\nb|{CARD}"), "xy|NULL".into()]
    );
    assert_has(site.fails(1, "case rejects IN-2"), &["has rejected no rows"]);
}

fn a_trailer_is_checked(site: Site) {
    let layout = "fixed_width = { id = '1-4', amount = { at = '5-12', decimals = 2 } }\nskip_first = 1\n\
                  trailer = { starts = 'TRL', count = '4-6', sum = { amount = '7-15' } }";
    loading(&site, "id BIGINT PRIMARY KEY, amount NUMERIC", layout, "table = 't'\nkey = 'id'");
    let file = "HDR20260324\r\n000100001050\r\n00020000025}\r\nTRL002000000800\r\n\x1a";
    for (name, bytes, cause) in [
        (
            "count",
            file.replace("TRL002", "TRL003"),
            "line 4: count mismatch: the file holds 2 records, and its trailer says 3",
        ),
        ("sum", file.replace("1050", "1051"), "sum mismatch: amount adds up to 8.01, and the trailer says 8.00"),
        ("cut", file[..file.find("TRL").unwrap()].into(), "may be truncated"),
    ] {
        send(&site, name, bytes);
        failed(&site, name, cause);
        assert_eq!(site.database.number("SELECT count(*) FROM t"), 0);
    }
    send(&site, "whole", file);
    assert_eq!(rows(&site, "SELECT id, CAST(amount * 100 AS BIGINT) FROM t ORDER BY id"), ["1|1050", "2|-250"]);
}
