//! Running nodes, and the judging of dead ones.

use super::*;
use crate::engine::cluster::nodes::Streak;

const TIMEOUT: Duration = Duration::from_secs(30);

async fn start(db: &Db, script: &Arc<Script>) -> RunningNode {
    RunningNode::start(db, workloads(ONCE, script), Vec::new(), TIMEOUT, true).await.unwrap()
}

async fn keys_keep_their_order_while_records_arrive_on_several_nodes(db: Db) {
    let script = Arc::default();
    let nodes = [start(&db, &script).await, start(&db, &script).await];
    let produce = async || {
        for _ in 0..40 {
            add(&db, &["a", "b", "c"].map(|key| (Some(key), "ok"))).await;
        }
    };
    tokio::join!(produce(), produce());
    nodes[0].until_idle().await;

    let tickets = tickets(&db).await;
    let calls = script.calls.lock().unwrap().clone();
    assert_eq!((calls.len(), effects(&db).await), (240, 240));
    for key in ["a", "b", "c"] {
        let own: Vec<_> =
            tickets.iter().filter(|ticket| ticket.key.as_deref() == Some(key)).map(|ticket| ticket.id).collect();
        assert_eq!(calls.iter().copied().filter(|id| own.contains(id)).collect::<Vec<_>>(), own);
    }
}

async fn a_node_that_stops_hands_its_work_back_uncharged(db: Db) {
    add(&db, &[(Some("a"), "ok")]).await;
    let node = start(&db, &Arc::new(Script { hangs: true, ..Script::default() })).await;
    node.in_flight().wait_for(|count| *count == 1).await.unwrap();
    node.shut_down(Duration::ZERO).await.unwrap();
    let ticket = tickets(&db).await.remove(0);
    assert_eq!((ticket.state, ticket.attempts, ticket.crashes), (State::Ready, 0, 0));
    assert!(crate::engine::cluster::nodes::list(&mut db.read().await.unwrap()).await.unwrap().is_empty());
}

async fn a_dead_node_is_judged_only_after_a_whole_timeout_of_our_own_beats(db: Db) {
    add(&db, &[(Some("a"), "ok")]).await;
    let register = || Identity::register(&db, Vec::new(), Default::default(), TIMEOUT);
    let dead = Arc::new(register().await.unwrap());
    let judge = register().await.unwrap();
    let mut streak = Streak::default();
    take(&db, &lane(ONCE, &Arc::default()), dead.hold_claim().number, 1, false).await;
    let mut beat_after = async |pause: Duration| {
        db.advance_clock(pause);
        let now = judge.beat(&db).await.unwrap();
        judge.judge(streak.beat(now, TIMEOUT), now).await.unwrap();
        tickets(&db).await.remove(0)
    };

    beat_after(Duration::ZERO).await;
    let outage = TIMEOUT * 10;
    for pause in [outage, TIMEOUT / 3, TIMEOUT / 3] {
        assert_eq!(beat_after(pause).await.state, State::Running);
    }
    let ticket = beat_after(TIMEOUT * 2 / 5).await;
    assert_eq!((ticket.state, ticket.attempts, ticket.crashes), (State::Ready, 0, 1));
}

async fn a_node_that_has_waited_for_the_write_lock_since_it_was_alive_is_not_dead(db: Db) {
    add(&db, &[(Some("a"), "ok")]).await;
    let register = || Identity::register(&db, Vec::new(), Default::default(), TIMEOUT);
    let late = Arc::new(register().await.unwrap());
    let judge = register().await.unwrap();
    take(&db, &lane(ONCE, &Arc::default()), late.hold_claim().number, 1, false).await;
    let start = db.now();
    db.advance_clock(TIMEOUT * 2);
    for (waiting_since, state) in [(start, State::Running), (db.now(), State::Ready)] {
        // PostgreSQL has no such lock.
        let Some(_sign) = db.announce(crate::store::LockState::Locked, waiting_since) else { return };
        judge.judge(start, judge.beat(&db).await.unwrap()).await.unwrap();
        assert_eq!(tickets(&db).await[0].state, state);
    }
}

on_both_databases!(
    a_node_that_has_waited_for_the_write_lock_since_it_was_alive_is_not_dead,
    keys_keep_their_order_while_records_arrive_on_several_nodes,
    a_node_that_stops_hands_its_work_back_uncharged,
    a_dead_node_is_judged_only_after_a_whole_timeout_of_our_own_beats,
);
