//! Time zones, and schedules in words.

use super::*;
use crate::support::{assert_has, pgbouncer};

#[test]
fn statements_selects_and_loads_run_in_the_groups_zone_through_pgbouncer_too() {
    let direct = Site::postgres();
    let (_pooler, pooled) = pgbouncer(&direct);
    let site = Site::on(pooled);
    site.database.sql("CREATE TABLE zones (zone TEXT); CREATE TABLE events (id INT, at TIMESTAMPTZ)");
    let note = "handler = { sql = \"INSERT INTO zones VALUES ($1 || ' ' || current_setting('TimeZone'))\" }";
    site.configure(&format!(
        "timezone = 'Asia/Tokyo'\n[access_groups.us]\ntimezone = 'America/New_York'\ndatabase = '{}'
         [queues.home]\n{note}\n[queues.us]\naccess_group = 'us'\n{note}
         [jobs.fix]\nselect = \"SELECT current_setting('TimeZone')\"\n{note}
         [listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\n[flows.Events]\ntable = 'events'\nkey = 'id'",
        direct.database.url
    ));
    site.write("drop/a.csv", "id,at\n1,2026-03-24 09:00");
    site.write("drop/a.xml", crate::ingestion::manifest("Events", &[("a.csv", 1)]));
    site.ok("queue add home --key home {}");
    site.ok("queue add us --key us {}");
    site.create_job("fix --activate");
    site.drain();
    let zones = site.database.column("SELECT zone FROM zones ORDER BY zone");
    assert_eq!(zones, ["Asia/Tokyo Asia/Tokyo", "home Asia/Tokyo", "us America/New_York"]);
    assert_eq!(site.database.column("SELECT at AT TIME ZONE 'UTC' FROM events"), ["2026-03-24 00:00:00"]);
}

/// A TZif file of version 1 with one fixed offset.
#[test]
fn the_zone_data_is_the_systems() {
    let mut site = Site::sqlite();
    let counts = [0_u32, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    site.write("zones/Asia/Tokyo", [&b"TZif"[..], &[0; 16], &counts, &7200_i32.to_be_bytes(), b"\0\0NEW\0"].concat());
    site.environment.push(("TZDIR".into(), site.path("zones").into()));
    site.configure(&format!("timezone = 'Asia/Tokyo'\n[schedules.noon]\ncron = '0 12 * * *'\n{LOG}"));
    assert_has(&site.json("schedule list")["next_run"], &["T10:00:00"]);
}

#[test]
fn a_schedule_is_given_in_words_with_its_next_three_times() {
    let site = Site::sqlite();
    site.configure(&format!(
        "timezone = 'UTC'\n[schedules.quartz]\ncron = '0 0 6 ? * 2'\n{LOG}\n[schedules.uneven]\ncron = '*/90 * * * *'\n{LOG}"
    ));
    let checked = site.ok("check");
    let line = |name| checked.lines().find(|line| line.contains(name)).unwrap();
    assert_has(line("schedule quartz: At"), &["06:00", "Monday"]);
    assert_eq!(line("schedule quartz: At").matches("Mon ").count(), 3, "{checked}");
    assert_has(line("schedule uneven: warning"), &["*/90", "uneven"]);

    // An earlier release stored the Tuesday.
    site.drain();
    let monday = site.json("schedule show quartz")["next_run"].clone();
    site.database.sql("UPDATE bq_schedules SET next_at = next_at + 86400000 WHERE name = 'quartz'");
    site.drain();
    assert_eq!(site.json("schedule show quartz")["next_runs"][0], monday);

    let mut console = crate::console::pty::Console::open(&site, "--attach", 150, 42);
    console.press("6").shows("Monday").shows("Then").press("j").shows("is uneven");
}
