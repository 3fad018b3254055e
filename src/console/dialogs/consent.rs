//! Telling a confirmation's keys, `y` and `d`, from the first letters of a reason.
//!
//! They are held until the next key shows which they were. No pause can show it, since a person may type at any speed.

use std::time::Duration;

/// After a finished reason `y` is expected, and only waits this long for a letter that would make it text.
const GRACE: Duration = Duration::from_millis(600);
/// A `d` that has stood for this long was meant as a key. Nothing but a letter of the reason depends on it.
const DRY_RUN_MEANT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Consent {
    held: String,
    /// The uptime at the last of them.
    at: Duration,
    /// `y` was pressed with the plan on the screen.
    is_given: bool,
    needs_enter: bool,
}

impl Consent {
    pub fn hold_d(&mut self, now: Duration) {
        self.hold('d', now);
        self.is_given = false;
    }

    pub fn hold_y(&mut self, now: Duration, is_plan_shown: bool, has_reason: bool) {
        self.hold('y', now);
        self.is_given = is_plan_shown;
        self.needs_enter = !has_reason;
    }

    fn hold(&mut self, letter: char, now: Duration) {
        self.held = self.letters(now);
        self.held.push(letter);
        self.at = now;
    }

    /// What was typed, if it turns out to be text.
    pub fn letters(&self, now: Duration) -> String {
        if self.held.contains('y') || now < self.at + DRY_RUN_MEANT { self.held.clone() } else { String::new() }
    }

    pub fn is_given(&self) -> bool {
        self.is_given
    }

    pub fn needs_enter(&self) -> bool {
        self.is_given && self.needs_enter
    }

    /// The uptime at which it counts without `Enter`.
    pub fn due(&self) -> Option<Duration> {
        (self.is_given && !self.needs_enter).then_some(self.at + GRACE)
    }

    /// The plan has changed, or has left the screen.
    pub fn withdraw(&mut self) {
        self.is_given = false;
    }
}
