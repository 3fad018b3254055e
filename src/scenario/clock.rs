//! Moving a scenario's clock.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::play::Player;
use crate::{
    model::{DAY, Time, span, thousands},
    sandbox,
};

/// How soon after some work the clock stops to look for alerts, where notices of them are sent.
const FIRST_LOOK: Duration = Duration::from_secs(60);

impl Player<'_> {
    /// The clock stops at each timer. It also stops daily, for whatever a node only polls.
    pub(super) async fn advance(&mut self, text: &str) -> Result<()> {
        let db = self.service.db.clone();
        let end = Time::typed(text, db.now(), self.service.config.timezone)?;
        ensure!(end >= db.now(), "the clock is at {} already, and cannot go back", db.now());
        let mut idle_since = db.now();
        while db.now() < end {
            let now = db.now();
            let idle = now.since(idle_since);
            let pause =
                if self.service.config.attention.has_listeners() { (idle * 3).clamp(FIRST_LOOK, DAY) } else { DAY };
            let timers = [self.node.timers().await?, self.service.timers().await?].concat();
            self.deliverer.collect_files();
            sandbox::set_time(timers.into_iter().filter(|time| *time > now).fold(end.min(now + pause), Ord::min));
            self.stops += 1;
            if self.settle().await? {
                idle_since = db.now();
            }
        }
        Ok(())
    }

    /// Why a step has taken longer than it may.
    pub(super) fn too_long(&self) -> String {
        let limit = span(self.args.timeout);
        match self.stops {
            0 | 1 => format!(
                "the engine did not come to rest in {limit}; look for work that goes round in a circle, or raise --timeout"
            ),
            stops => format!(
                "the clock reached only {} in {limit}, after {} stops; stop a frequent schedule, end a failure that is tried for ever, or raise --timeout",
                self.service.db.now(),
                thousands(stops)
            ),
        }
    }
}
