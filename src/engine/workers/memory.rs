//! The node's budget of memory for the work that it has in hand, counted in [weights](crate::model::JsonSize::weight).
//!
//! Light work needs no share of it, so nothing can keep that waiting. A batch is made as large as there is room for.
//! Only what is heavy by itself waits.

use std::time::Duration;

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

/// What each thread may hold without a share.
pub const LIGHT: usize = 64 << 10;
/// The heaviest batch.
const MAX_BATCH: usize = 16 << 20;
const POOL: usize = 3 * MAX_BATCH;
/// Heavy work that takes longer is waiting for something outside, and holds little meanwhile.
const MAX_TURN: Duration = Duration::from_secs(5);

static BATCHES: Semaphore = Semaphore::const_new(POOL);
/// For what is heavier than any batch, which would otherwise hold the batches up. The heaviest has it to itself.
static HEAVY: Semaphore = Semaphore::const_new(POOL);
/// An answer's record has a share of another pool already, so waiting in that one could deadlock.
static ANSWERS: Semaphore = Semaphore::const_new(POOL);

/// It is given back when it is dropped.
#[derive(Default)]
pub struct Reservation {
    weight: usize,
    _permit: Option<SemaphorePermit<'static>>,
}

impl Reservation {
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// Whether it is enough for this weight, or could be made so without waiting.
    pub fn cover(&mut self, weight: usize) -> bool {
        if weight <= self.weight.max(LIGHT) {
            self.weight = self.weight.max(weight);
            return true;
        }
        let permit = pool_for(weight).try_acquire_many(permits(weight));
        permit.map(|permit| *self = Self { weight, _permit: Some(permit) }).is_ok()
    }
}

pub fn is_heavy(weight: usize) -> bool {
    weight > MAX_BATCH
}

fn pool_for(weight: usize) -> &'static Semaphore {
    if is_heavy(weight) { &HEAVY } else { &BATCHES }
}

fn permits(weight: usize) -> u32 {
    weight.min(POOL) as u32
}

/// What a batch may weigh now. It leaves most of the pool to others.
pub fn room() -> usize {
    (BATCHES.available_permits() / 3).max(LIGHT)
}

/// How many of the first of these make a batch of at most `room`, and what they weigh. The first always does.
pub fn fitting(weights: impl IntoIterator<Item = usize>, room: usize) -> (usize, usize) {
    let mut count = 0;
    let mut total = 0;
    for weight in weights {
        if count > 0 && total + weight > room {
            break;
        }
        count += 1;
        total += weight;
    }
    (count, total)
}

/// As much of `wanted` as there is room for, without waiting.
pub fn up_to(wanted: usize) -> Reservation {
    let mut reservation = Reservation::default();
    if !reservation.cover(wanted.min(room())) {
        reservation.cover(LIGHT);
    }
    reservation
}

/// Call it with no transaction open and no other share in hand.
pub async fn reserve(weight: usize) -> Reservation {
    wait_in(pool_for(weight), weight).await
}

/// For work that must not wait for long, since others depend on it: if it is heavy, it lets heavy work finish first.
pub async fn give_way(weight: usize) -> Reservation {
    if is_heavy(weight) { timeout(MAX_TURN, reserve(weight)).await.unwrap_or_default() } else { Reservation::default() }
}

pub(super) async fn reserve_for_answer(weight: usize) -> Reservation {
    wait_in(&ANSWERS, weight).await
}

async fn wait_in(pool: &'static Semaphore, weight: usize) -> Reservation {
    let permit = if weight > LIGHT { pool.acquire_many(permits(weight)).await.ok() } else { None };
    Reservation { weight, _permit: permit }
}
