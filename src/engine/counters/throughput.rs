//! How many records have finished lately.

use std::time::Duration;

use crate::{
    model::{QueueName, Time},
    store::{self, Tx, sql},
};

/// The length of one span of throughput.
pub const SPAN: Duration = Duration::from_secs(5);

/// How many records finished in each of the last spans.
pub struct Throughput {
    now: Time,
    rows: Vec<(Time, QueueName, i64, i64)>,
}

impl Throughput {
    pub const SPANS: u32 = 24;

    pub async fn read(tx: &mut Tx) -> store::Result<Self> {
        let now = tx.now();
        let select = "SELECT at, queue, lane, finished FROM bq_throughput WHERE at >= $1";
        Ok(Self { now, rows: tx.all(sql!(select, now.floor(SPAN) - SPAN * (Self::SPANS - 1))).await? })
    }

    /// Oldest first, for a whole queue or one lane. The last span is still running.
    pub fn spans(&self, queue: &QueueName, lane: Option<i64>) -> Vec<i64> {
        let finished = |start: Time| {
            let own = self
                .rows
                .iter()
                .filter(|(at, of, number, _)| *at == start && of == queue && lane.is_none_or(|lane| lane == *number));
            own.map(|(.., finished)| finished).sum::<i64>()
        };
        (0..Self::SPANS).rev().map(|back| finished(self.now.floor(SPAN) - SPAN * back)).collect()
    }

    /// Records a second over the last `spans` spans, leaving out those before the work began.
    pub fn rate(&self, queue: &QueueName, lane: Option<i64>, spans: usize) -> f64 {
        let all = self.spans(queue, lane);
        let busy: Vec<i64> =
            all[all.len().saturating_sub(spans)..].iter().copied().skip_while(|count| *count == 0).collect();
        let time = SPAN * busy.len().saturating_sub(1) as u32 + self.now.since(self.now.floor(SPAN));
        busy.iter().sum::<i64>() as f64 / time.as_secs_f64().max(1.0)
    }

    /// The same for a forecast, or 0 while it is too early to say. It leaves out the first busy span too, since the work
    /// may have begun at its very end, and all from before it was tuned.
    pub fn pace(&self, queue: &QueueName, lane: Option<i64>, spans: usize, tuned_at: Option<Time>) -> f64 {
        let since_tuned = tuned_at.map(|at| (self.now.since(at.floor(SPAN)).as_secs() / SPAN.as_secs()) as usize);
        let spans = since_tuned.map_or(spans, |since| spans.min(since));
        let all = self.spans(queue, lane);
        let since_start = all[all.len().saturating_sub(spans + 1)..].iter().skip_while(|count| **count == 0).skip(1);
        let counts = Vec::from_iter(since_start.copied());
        let time = SPAN * counts.len().saturating_sub(1) as u32 + self.now.since(self.now.floor(SPAN));
        if time < SPAN / 2 { 0.0 } else { counts.iter().sum::<i64>() as f64 / time.as_secs_f64() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pace_is_right_from_the_start_wherever_in_a_span_the_work_began() {
        let queue = QueueName::jobs();
        let start = Time(1_000_000);
        // Ten a second, from half a second before a span's end.
        let rows = vec![(start - SPAN, queue.clone(), 0, 5), (start, queue.clone(), 0, 30)];
        let after = |seconds| Throughput { now: start + Duration::from_secs(seconds), rows: rows.clone() };
        assert_eq!(after(3).pace(&queue, None, 12, None), 10.0);
        assert_eq!(after(1).pace(&queue, None, 12, None), 0.0);
    }

    #[test]
    fn the_pace_from_before_a_tuning_is_left_out() {
        let queue = QueueName::jobs();
        let start = Time(1_000_000);
        let rows =
            [5, 5, 5, 20, 30].into_iter().zip(0..).map(|(count, at)| (start + SPAN * at, queue.clone(), 0, count));
        let throughput = Throughput { now: start + SPAN * 4 + Duration::from_secs(3), rows: rows.collect() };
        let pace = |tuned_in| throughput.pace(&queue, None, 12, Some(start + SPAN * tuned_in + Duration::from_secs(1)));
        assert_eq!([pace(3), pace(4)], [10.0, 0.0]);
    }
}
