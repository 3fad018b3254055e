//! A step sees the value that its table gets, or its row is rejected. So is a value that a column would change.

use super::columns::{assert_tried, configure};
use crate::support::{Backend, Site, assert_has};

on_both_databases!(
    a_step_never_misreads_a_files_text,
    a_call_is_not_made_with_text_that_it_would_misread,
    a_decision_table_compares_numbers_and_flags_by_value,
    a_limit_with_a_thousands_mark_is_right_or_refused,
    a_column_changes_no_value,
    a_lookup_compares_times_as_times,
);

fn a_step_never_misreads_a_files_text(site: Site) {
    site.database.sql(
        "CREATE TABLE t (id TEXT PRIMARY KEY, v NUMERIC, day DATE, r TEXT);
         CREATE TABLE bands (k NUMERIC, r TEXT); INSERT INTO bands VALUES (0, 'low'), (1000, 'high')",
    );
    let band = "{ lookup = 'SELECT r FROM bands WHERE k <= $1 ORDER BY k DESC', params = ['v'] }";
    let (file, typed) = ("id;v\nA;1.250\nB;12,5", "types = { v = 'decimal' }");
    for (step, types, file, wanted) in [
        (band, "", file, "line 2: v `1.250` is still text*`types`* / line 3: v `12,5` is still text*"),
        (band, "", "id,v\nA,1250.5\nB,007", "A|1250.5|high / B|7|low"),
        (band, typed, file, "A|1250|high / B|12.5|low"),
        ("{ set = { r = 'number(v)' } }", "", file, "line 2: *may mark a thousand*`types`* / line 3: *"),
        ("{ set = { r = 'number(v)' } }", "", "id,v\nA,1.125", "A|1.125|1.125"),
        ("{ set = { r = 'number(v)' } }", typed, file, "A|1250|1250 / B|12.5|12.5"),
        ("{ lookup = \"SELECT $1 || '' AS r\", params = ['day'] }", "", "id,day\nA,24/03/2026", "line 2: *still text*"),
        (
            "{ lookup = \"SELECT $1 || '' AS r\", params = ['string(day)'] }",
            "",
            "id,day\nA,24/03/2026",
            "A|2026-03-24|24/03/2026",
        ),
    ] {
        configure(&site, &format!("{types}\nsteps = [{step}]"));
        assert_tried(&site, &[(file, "--flow F", wanted)]);
    }
}

fn a_call_is_not_made_with_text_that_it_would_misread(site: Site) {
    site.database.sql("CREATE TABLE t (id TEXT PRIMARY KEY); CREATE TABLE paid (id TEXT, n NUMERIC)");
    let call = "steps = [{ call = { sql = 'INSERT INTO paid VALUES ($1, $2)', params = ['id', 'n'] } }]";
    let file = "id;n\nA;7\nB;1.250\nC;12,5";
    configure(&site, call);
    assert_tried(
        &site,
        &[(file, "--flow F", "A* / line 3: n `1.250` is still text* / line 4: n `12,5` is still text*")],
    );
    site.write("in/a.csv", file);
    site.drain();
    assert_has(&site.json("case show IN-1")["error"], &["is still text"]);
    assert_eq!(site.database.column("SELECT count(*) FROM paid"), ["0"]);

    configure(&site, &format!("types = {{ n = 'decimal' }}\n{call}"));
    site.ok("case retry IN-1");
    site.drain();
    assert_eq!(site.database.column("SELECT n FROM paid ORDER BY id"), ["7", "1250", "12.5"]);
}

fn a_limit_with_a_thousands_mark_is_right_or_refused(site: Site) {
    site.database.sql("CREATE TABLE t (id TEXT PRIMARY KEY, n NUMERIC, r TEXT)");
    let (german, english) = ("id;n\nA;1.250,5\nB;12,5", "id,n\nA,1250.5\nB,12.5");
    let ambiguous = "refused: *is ambiguous*`decimal_mark`*";
    site.write("rules.csv", "if n,then r\n>= 1.000,high\n,low");
    for (settings, file, wanted) in [
        ("decimal_mark = 'comma'\nexclude = { n = '>= 1.000' }", german, "B|12.5"),
        ("decimal_mark = 'point'\nfilter = { n = '>= 1,000' }", english, "A|1250.5"),
        ("filter = { n = '>= 12.505' }\nexclude = { id = '<none>' }", english, "A|1250.5"),
        ("filter = { n = '>= 1,000' }", english, ambiguous),
        ("filter = { n = '>= 1.000' }", german, ambiguous),
        ("filter = { n = '20..10' }", english, "refused: *filter.n: `20..10` ends before it starts*"),
        ("steps = [{ decide = 'rules.csv' }]", german, ambiguous),
        ("decimal_mark = 'comma'\nsteps = [{ decide = 'rules.csv' }]", german, "A|1250.5|high / B|12.5|low"),
    ] {
        configure(&site, settings);
        assert_tried(&site, &[(file, "--flow F", wanted)]);
    }
}

fn a_decision_table_compares_numbers_and_flags_by_value(site: Site) {
    site.database.sql(
        "CREATE TABLE t (id TEXT PRIMARY KEY, r TEXT); CREATE TABLE flags (v BOOLEAN); INSERT INTO flags VALUES (true)",
    );
    let flags = "if v,then r\ntrue,blocked\n,ok";
    for (table, before, file, wanted) in [
        ("if v,then r\n0,waived\n> 0,charged", "", "id,v\nA,0.00\nB,0.01", "A|waived / B|charged"),
        ("if v,then r\n007,agent\n,other", "", "id,v\nA,007\nB,7", "A|agent / B|other"),
        ("if v,then r\nA12,named\n100..200,ranged", "", "id,v\nA,A12\nB,150", "A|named / B|ranged"),
        (flags, "", "id,v\nA,Y\nB,N\nC,TRUE", "A|blocked / B|ok / C|blocked"),
        (flags, "{ lookup = 'SELECT v FROM flags' },", "id\nA", "A|blocked"),
    ] {
        site.write("rules.csv", table);
        configure(&site, &format!("steps = [{before} {{ decide = 'rules.csv' }}]"));
        assert_tried(&site, &[(file, "--flow F", wanted)]);
    }
}

fn a_column_changes_no_value(site: Site) {
    site.database.sql("CREATE TABLE t (id TEXT PRIMARY KEY, at TIMESTAMP(0), zoned TIMESTAMPTZ, a NUMERIC(12, 2))");
    site.configure(
        "timezone = 'Europe/London'
        flows.F = { table = 't', key = 'id', nulls = ['N/A'] }
        flows.Fixed = { table = 't', key = 'id', credit = 'positive', fixed_width = { id = '1-1', a = { at = '2-9', decimals = 2 } } }",
    );
    assert_tried(
        &site,
        &[
            ("id,at\nA,2026-03-31 23:59:59.7\nB,2026-03-31 23:59:59.0", "--flow F", "B|*23:59:59 / line 2: *rounded*"),
            (
                "id,zoned\nA,2026-03-29 01:30\nB,2026-03-29 01:30Z",
                "--flow F",
                "B|*01:30:00+00:00 / line 2: *clocks skip*",
            ),
            ("id,zoned\nA,2026-07-01 13:05:00.123456", "--flow F", "A|2026-07-01 12:05:00.123456+00:00"),
            (r#"{"id":"A","a":true}"#, "--flow F", "line 1: *is not a number*"),
            ("A00012345\nB012345DR\nC  12 345\n", "--flow Fixed", "A|123.45 / B|-123.45 / line 3: *`decimals`*"),
        ],
    );
    site.ok(r#"flow run F --one {"id":"A","a":"N/A"}"#);
    assert_eq!(site.database.column("SELECT id FROM t WHERE a IS NULL"), ["A"]);
}

fn a_lookup_compares_times_as_times(site: Site) {
    site.database.sql(
        "CREATE TABLE t (id TEXT PRIMARY KEY, r TEXT); CREATE TABLE rates (k TIMESTAMP, r TEXT);
         INSERT INTO rates VALUES ('2026-07-01 09:00:00', 'early'), ('2026-07-01 16:00:00', 'late')",
    );
    let lookup = |param: &str| {
        let select = "SELECT r FROM rates WHERE k <= $1 ORDER BY k DESC";
        let steps = format!("{{ set = {{ made = 'd(v)' }} }}, {{ lookup = '{select}', params = [\"{param}\"] }}");
        configure(&site, &format!("types = {{ v = 'timestamp' }}\nsteps = [{steps}]"));
    };
    let file = "id,v\nA,2026-07-01 10:00";
    for param in ["v", "made", "d(v).add(1, 'hour')"] {
        lookup(param);
        if site.database.backend == Backend::Sqlite {
            let check = site.run("check");
            assert_has(check.stdout + &check.stderr, &["SQLite would compare the parameter", "format('%F %T')"]);
        } else {
            assert_tried(&site, &[(file, "--flow F", "A|early")]);
        }
    }
    lookup("d(v).format('%F %T')");
    assert_tried(&site, &[(file, "--flow F", "A|early")]);
}
