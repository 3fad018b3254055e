//! Threads that want the same thing at the same moment share one transaction for it. Nobody waits for company: those
//! who come while one is under way make up the next.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot::{self, error::TryRecvError};

type Waiting<Ask, Answer> = Vec<(Ask, oneshot::Sender<Answer>)>;

pub(super) struct Errand<Ask, Answer> {
    waiting: Mutex<Waiting<Ask, Answer>>,
    under_way: tokio::sync::Mutex<()>,
}

impl<Ask, Answer> Default for Errand<Ask, Answer> {
    fn default() -> Self {
        Self { waiting: Mutex::default(), under_way: tokio::sync::Mutex::default() }
    }
}

impl<Ask, Answer> Errand<Ask, Answer> {
    /// Whoever finds it free runs `serve` for all who wait, and that answers them in order. There is no answer if it
    /// gives too few, or is dropped.
    pub async fn ask<F>(&self, ask: Ask, serve: impl FnOnce(Vec<Ask>) -> F) -> Option<Answer>
    where
        F: Future<Output = Vec<Answer>>,
    {
        let (asker, mut answer) = oneshot::channel();
        self.waiting().push((ask, asker));
        let _ours = tokio::select! {
            biased;
            answer = &mut answer => return answer.ok(),
            turn = self.under_way.lock() => turn,
        };
        match answer.try_recv() {
            Err(TryRecvError::Empty) => {}
            answered => return answered.ok(),
        }
        let (asks, askers): (_, Vec<_>) = std::mem::take(&mut *self.waiting()).into_iter().unzip();
        for (asker, answer) in askers.into_iter().zip(serve(asks).await) {
            asker.send(answer).ok();
        }
        answer.await.ok()
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting<Ask, Answer>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, future::join_all};

    use super::*;

    #[tokio::test]
    async fn those_who_come_meanwhile_share_the_next_turn() {
        let errand = Errand::default();
        let serve = |asks: Vec<usize>| async move {
            tokio::task::yield_now().await;
            asks.iter().map(|ask| (*ask, asks.len())).collect()
        };
        let answers = join_all((0..4).map(|ask| errand.ask(ask, serve))).await;
        assert_eq!(answers, [(0, 1), (1, 3), (2, 3), (3, 3)].map(Some));
    }

    #[tokio::test]
    async fn one_that_is_dropped_leaves_nobody_waiting() {
        let errand = Errand::<(), ()>::default();
        let mut all = Vec::from_iter((0..3).map(|_| Box::pin(errand.ask((), |_| std::future::pending()))));
        while all.len() > 1 {
            assert!(all.iter_mut().all(|asking| asking.now_or_never().is_none()));
            drop(all.remove(0));
        }
        assert_eq!(all.remove(0).await, None);
    }
}
