//! Threads that want the same thing at the same moment share one transaction for it. Nobody waits for company: those
//! who come while others are under way make up the next.

use std::sync::Mutex;

use tokio::sync::{Semaphore, oneshot};

use crate::model::locked;

pub(super) struct Errand<Ask, Answer> {
    next: Mutex<Party<Ask, Answer>>,
    under_way: Semaphore,
}

struct Party<Ask, Answer> {
    number: u64,
    waiting: Vec<(Ask, oneshot::Sender<Answer>)>,
}

impl<Ask, Answer> Errand<Ask, Answer> {
    pub fn new(at_once: usize) -> Self {
        Self { next: Mutex::new(Party { number: 0, waiting: Vec::new() }), under_way: Semaphore::new(at_once) }
    }

    /// The first caller to get a turn calls `serve` once, with the requests of all who are waiting. `serve` must answer
    /// them in the same order. A caller gets `None` if `serve` gives too few answers, or is dropped.
    pub async fn ask<F>(&self, ask: Ask, serve: impl FnOnce(Vec<Ask>) -> F) -> Option<Answer>
    where
        F: Future<Output = Vec<Answer>>,
    {
        let (asker, mut answer) = oneshot::channel();
        let party = self.join(ask, asker);
        let turn = tokio::select! {
            biased;
            answer = &mut answer => return answer.ok(),
            turn = self.under_way.acquire() => turn,
        };
        if let Some(waiting) = self.set_out(party) {
            let (asks, askers): (_, Vec<_>) = waiting.into_iter().unzip();
            for (asker, answer) in askers.into_iter().zip(serve(asks).await) {
                asker.send(answer).ok();
            }
        }
        drop(turn);
        answer.await.ok()
    }

    fn join(&self, ask: Ask, asker: oneshot::Sender<Answer>) -> u64 {
        let mut next = locked(&self.next);
        next.waiting.push((ask, asker));
        next.number
    }

    /// `None` if another has set out with this party.
    fn set_out(&self, party: u64) -> Option<Vec<(Ask, oneshot::Sender<Answer>)>> {
        let mut next = locked(&self.next);
        (next.number == party)
            .then(|| std::mem::replace(&mut *next, Party { number: party + 1, waiting: Vec::new() }).waiting)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, future::join_all};

    use super::*;

    #[tokio::test]
    async fn those_who_come_meanwhile_share_the_next_turn() {
        let serve = |asks: Vec<usize>| async move {
            tokio::task::yield_now().await;
            asks.iter().map(|ask| (*ask, asks.len())).collect()
        };
        for (at_once, parties) in [(1, [1, 3, 3, 3]), (2, [1, 1, 2, 2])] {
            let errand = Errand::new(at_once);
            let answers = join_all((0..4).map(|ask| errand.ask(ask, serve))).await;
            assert_eq!(answers, Vec::from_iter(parties.into_iter().enumerate().map(Some)));
        }
    }

    #[tokio::test]
    async fn one_that_is_dropped_leaves_nobody_waiting() {
        let errand = Errand::<(), ()>::new(1);
        let mut all = Vec::from_iter((0..3).map(|_| Box::pin(errand.ask((), |_| std::future::pending()))));
        while all.len() > 1 {
            assert!(all.iter_mut().all(|asking| asking.now_or_never().is_none()));
            drop(all.remove(0));
        }
        assert_eq!(all.remove(0).await, None);
    }
}
