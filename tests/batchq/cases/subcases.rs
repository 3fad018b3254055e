//! Cases that wait for other cases.

use super::*;

on_both_databases!(
    a_parent_goes_on_when_its_job_has_done_its_work,
    a_subcases_end_reaches_its_parent_and_a_parents_its_subcases,
    a_case_waits_for_another_to_reach_a_step,
);

fn a_parent_goes_on_when_its_job_has_done_its_work(site: Site) {
    site.database.sql(
        "CREATE TABLE t (id INT, day TEXT); INSERT INTO t VALUES (1, 'good'), (2, 'good'), (3, 'bad'), (4, 'bad')",
    );
    site.configure(
        "[jobs.j]\nselect = 'SELECT id FROM t WHERE day = $1'\nparameters = ['day']
         handler = { command = ['sh', '-c', 'test $0 != 4 -o -e mended'], args = ['{{ id }}'] }
         [cases.caught]\nprefix = 'C'\nsteps = [{ job = 'j', on_failed = 'bad' }, { resolve = 'good' }, { name = 'bad', resolve = 'bad' }]
         [cases.held]\nprefix = 'H'\nsteps = [{ job = 'j', data = \"{ day: 'bad' }\" }]",
    );
    let [good, bad] = ["good", "bad"].map(|day| site.open("caught", json!({ "day": day })));
    let held = site.open("held", json!({}));
    site.drains_to(&good, "Resolved-Completed good");
    let counts = json!({"case": "BJ-1", "status": "Pending-Completion", "completed": 2, "skipped": 0, "failed": 0, "investigate": 0});
    assert_eq!(
        (&site.shown(&good)["data"]["j"], &site.shown("BJ-1")["status"]),
        (&counts, &json!("Pending-Completion"))
    );
    assert_eq!(
        (site.standing(&bad), &site.shown(&bad)["data"]["j"]["failed"]),
        ("Resolved-Completed bad".into(), &json!(1))
    );

    site.needs_attention(&["H-1 (held) cannot go on from j: BJ-3 had 1 failed"]);
    site.write("mended", "");
    site.ok("case retry BJ-3");
    site.drains_to(&held, "Resolved-Completed completed");

    let (ended, robbed) = (site.open("caught", json!({"day": "good"})), site.open("caught", json!({"day": "good"})));
    site.ok(["case", "cancel", &ended]);
    assert_eq!(site.shown(&ended)["subcases"], json!([{"id": "BJ-4", "name": "j", "status": "Resolved-Cancelled"}]));
    site.ok("case cancel BJ-5");
    site.drains_to(&robbed, "Resolved-Completed bad");
}

fn a_subcases_end_reaches_its_parent_and_a_parents_its_subcases(site: Site) {
    site.configure(&format!(
        "{WORK}[cases.top]\nprefix = 'T'\nsteps = [{{ open = 'middle' }}]\n[cases.middle]\nprefix = 'M'\nsteps = [{{ open = 'low' }}, {{ resolve = 'fine' }}]
         [cases.low]\nprefix = 'L'\nsteps = [{{ run = 'work' }}]\n[cases.endless]\nprefix = 'E'\nsteps = [{{ open = 'endless' }}]"
    ));
    site.ok("queue stop work");
    site.drains_to(&site.open("top", json!({})), "Pending-Wait middle");
    site.ok("case cancel T-1");
    assert_eq!(
        (site.standing("L-1"), site.outcomes()),
        ("Resolved-Cancelled cancelled".into(), vec!["Cancelled - 0".into()])
    );

    site.ok("queue reactivate work");
    site.write("mended", "");
    site.drains_to(&site.open("top", json!({"n": 1})), "Resolved-Completed completed");
    let middle = &site.shown("T-2")["data"]["middle"];
    assert_eq!((&middle["outcome"], &middle["data"]["low"]["data"]), (&json!("fine"), &json!({"n": 1, "work": 7})));

    site.drains_to(&site.open("endless", json!({})), "Pending-Wait endless");
    site.needs_attention(&["E-21", "nested 20 deep"]);
}

fn a_case_waits_for_another_to_reach_a_step(site: Site) {
    site.configure(
        "[cases.a]\nprefix = 'A'\nsteps = [{ wait = '1h' }, { name = 'brief', set = { n = '1' } }, { wait = '1h' }]
         [cases.b]\nprefix = 'B'\nsteps = [{ name = 'w', wait_for = { case = 'other', step = 'brief' }, on_failed = 'never' }, { resolve = 'seen' }, { name = 'never', resolve = 'never' }]",
    );
    let waiter = |other: &str| site.open("b", json!({ "other": other }));
    let [passes, ends] = [(); 2].map(|()| site.open("a", json!({})));
    let (first, second) = (waiter(&passes), waiter(&ends));
    site.drains_to(&first, "Pending-Wait w");
    site.ok(["case", "run-now", &passes]);
    site.ok(["case", "cancel", &ends]);
    site.drains_to(&first, "Resolved-Completed seen");
    let standings = [second, waiter(&passes), waiter("A-99")].map(|case| site.standing(&case));
    assert_eq!(standings, ["never", "seen", "never"].map(|outcome| format!("Resolved-Completed {outcome}")));
}
