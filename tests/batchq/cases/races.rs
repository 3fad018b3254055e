//! Events that come just as their cases start to wait.

use super::*;

on_both_databases!(none_is_missed_and_none_is_taken_twice);

fn none_is_missed_and_none_is_taken_twice(site: Site) {
    const CASES: i64 = 300;
    site.database.sql("CREATE TABLE done (id BIGINT)");
    site.configure(
        "[queues.open]\nthreads = 2\nrate = 150\nhandler = { case = 'c' }
         [queues.answers]\nthreads = 2\nrate = 150\nhandler = { case = 'c', act = 'go' }
         [queues.finish]\nthreads = 2\nhandler = { sql = 'INSERT INTO done VALUES ($1)', params = ['id'] }
         [jobs.j]\nselect = 'SELECT 1'\nhandler = { sql = 'SELECT 1' }
         [cases.child]\nprefix = 'K'\nsteps = [{ wait = '1ms' }]
         [cases.c]\nprefix = 'C'\nkey = 'id'\nsteps = [
           { when = 'id % 3 == 0', open = 'child' }, { when = 'id % 50 == 0', job = 'j' },
           { assign = 'x', actions = { go = 'finish' } }, { run = 'finish' }]",
    );
    let lines: String = (0..CASES).map(|id| format!("{{\"id\":{id}}}\n")).collect();
    for queue in ["open", "answers"] {
        site.add_lines(&format!("{queue} --key-field id"), &lines).wait();
    }
    let _nodes = [site.serve(), site.serve()];
    wait_until("every case", || site.list("case list --type c --status Resolved-Completed").len() == CASES as usize);
    assert_eq!(
        site.database.sql("SELECT count(*), count(DISTINCT id) FROM done"),
        [[CASES.to_string(), CASES.to_string()]]
    );
    site.ok("verify");
    site.comes_right();
}
