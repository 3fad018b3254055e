//! Group commit: threads that claim or settle at the same moment share one transaction. No thread waits for a group to
//! fill. Requests that arrive while a transaction runs make up the next group.

use std::sync::Mutex;

use tokio::sync::{Semaphore, oneshot};

use crate::model::locked;

pub(in crate::engine) struct GroupCommit<Request, Answer> {
    next: Mutex<CommitGroup<Request, Answer>>,
    permits: Semaphore,
}

struct CommitGroup<Request, Answer> {
    number: u64,
    waiting: Vec<(Request, oneshot::Sender<Answer>)>,
}

impl<Request, Answer> GroupCommit<Request, Answer> {
    pub fn new(at_once: usize) -> Self {
        Self { next: Mutex::new(CommitGroup { number: 0, waiting: Vec::new() }), permits: Semaphore::new(at_once) }
    }

    /// The first caller to get a permit calls `serve` once, with the requests of all who are waiting. `serve` must answer
    /// them in the same order. A caller gets `None` if `serve` gives too few answers, or is dropped.
    pub async fn ask<F>(&self, request: Request, serve: impl FnOnce(Vec<Request>) -> F) -> Option<Answer>
    where
        F: Future<Output = Vec<Answer>>,
    {
        let (sender, mut answer) = oneshot::channel();
        let group = self.join(request, sender);
        let permit = tokio::select! {
            biased;
            answer = &mut answer => return answer.ok(),
            permit = self.permits.acquire() => permit,
        };
        if let Some(waiting) = self.take_group(group) {
            let (requests, senders): (_, Vec<_>) = waiting.into_iter().unzip();
            for (sender, answer) in senders.into_iter().zip(serve(requests).await) {
                sender.send(answer).ok();
            }
        }
        drop(permit);
        answer.await.ok()
    }

    fn join(&self, request: Request, sender: oneshot::Sender<Answer>) -> u64 {
        let mut next = locked(&self.next);
        next.waiting.push((request, sender));
        next.number
    }

    /// `None` if another caller has taken this group.
    fn take_group(&self, group: u64) -> Option<Vec<(Request, oneshot::Sender<Answer>)>> {
        let mut next = locked(&self.next);
        (next.number == group)
            .then(|| std::mem::replace(&mut *next, CommitGroup { number: group + 1, waiting: Vec::new() }).waiting)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, future::join_all};

    use super::*;

    #[tokio::test]
    async fn those_who_come_meanwhile_share_the_next_turn() {
        let serve = |requests: Vec<usize>| async move {
            tokio::task::yield_now().await;
            requests.iter().map(|request| (*request, requests.len())).collect()
        };
        for (at_once, sizes) in [(1, [1, 3, 3, 3]), (2, [1, 1, 2, 2])] {
            let commits = GroupCommit::new(at_once);
            let answers = join_all((0..4).map(|request| commits.ask(request, serve))).await;
            assert_eq!(answers, Vec::from_iter(sizes.into_iter().enumerate().map(Some)));
        }
    }

    #[tokio::test]
    async fn one_that_is_dropped_leaves_nobody_waiting() {
        let commits = GroupCommit::<(), ()>::new(1);
        let mut all = Vec::from_iter((0..3).map(|_| Box::pin(commits.ask((), |_| std::future::pending()))));
        while all.len() > 1 {
            assert!(all.iter_mut().all(|asking| asking.now_or_never().is_none()));
            drop(all.remove(0));
        }
        assert_eq!(all.remove(0).await, None);
    }
}
