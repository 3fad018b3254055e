//! Styles. Text keeps the terminal's own colours, so that it reads on dark and on light; colour only adds emphasis,
//! and every tone has a symbol of its own.

use ratatui::style::{Color, Style};

use crate::model::{Activity, CaseStatus, Mark, Severity, Status};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const MUTED: Style = Style::new().dim();
pub const ACCENT: Style = Style::new().fg(Color::Cyan);
pub const KEY: Style = ACCENT.bold();
pub const RULE: Style = Style::new().fg(Color::DarkGray);
pub const SELECTED: Style = Style::new().fg(Color::Black).bg(Color::Cyan);
pub const SELECTED_BAR: Style = SELECTED.fg(Color::Blue);
pub const MARKED: Style = Style::new().fg(Color::Magenta).bold();
pub const BADGE: Style = Style::new().reversed().bold();
pub const CAUTION: Style = Style::new().fg(Color::Black).bg(Color::Yellow);
pub const ALARM: Style = BADGE.fg(Color::Red);
/// Stands on each side of a production environment's name. Nothing else has this ground, so it is never taken for an
/// alarm. The name itself is in the terminal's own two colours, which read on any palette.
pub const PRODUCTION: Style = Style::new().bg(Color::Magenta);
/// An id that `Enter` opens.
pub const LINK: Style = Style::new().underlined();

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter)]
pub enum Tone {
    Bad,
    Warning,
    Stopped,
    Busy,
    Idle,
    Good,
}

impl Tone {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Bad => "✖",
            Self::Warning => "▲",
            Self::Stopped => "■",
            Self::Busy => "●",
            Self::Idle => "○",
            Self::Good => "✔",
        }
    }

    pub fn style(self) -> Style {
        match self {
            Self::Bad => PLAIN.fg(Color::Red),
            Self::Warning | Self::Stopped => PLAIN.fg(Color::Yellow),
            Self::Busy => ACCENT,
            Self::Idle => MUTED,
            Self::Good => PLAIN.fg(Color::Green),
        }
    }

    /// For the words after the symbol. Yellow words cannot be read on white.
    pub fn words(self) -> Style {
        match self {
            Self::Bad => self.style(),
            Self::Warning | Self::Stopped => STRONG,
            Self::Busy | Self::Idle | Self::Good => PLAIN,
        }
    }
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Critical => Self::Bad,
            Severity::Warning => Self::Warning,
        }
    }
}

impl From<CaseStatus> for Tone {
    fn from(status: CaseStatus) -> Self {
        match status {
            CaseStatus::Draft
            | CaseStatus::PendingActivation
            | CaseStatus::PendingWait
            | CaseStatus::PendingAssignment
            | CaseStatus::Cancelled => Self::Idle,
            CaseStatus::Active => Self::Busy,
            CaseStatus::Stopped => Self::Stopped,
            CaseStatus::PendingCompletion | CaseStatus::Completed => Self::Good,
            CaseStatus::Failed => Self::Bad,
        }
    }
}

impl From<Status> for Tone {
    fn from(status: Status) -> Self {
        match status {
            Status::New | Status::Queued | Status::Skipped | Status::Dismissed | Status::Cancelled => Self::Idle,
            Status::InProgress => Self::Busy,
            Status::Completed => Self::Good,
            Status::Error | Status::Investigate => Self::Warning,
            Status::RetryLimitExceeded | Status::Failed => Self::Bad,
            Status::Held => Self::Stopped,
        }
    }
}

impl From<Activity> for Tone {
    fn from(activity: Activity) -> Self {
        match activity {
            Activity::Active => Self::Busy,
            Activity::Stopped => Self::Stopped,
            Activity::OffHours => Self::Idle,
            Activity::Paused | Activity::Unserved => Self::Warning,
        }
    }
}

impl From<Mark> for Tone {
    fn from(mark: Mark) -> Self {
        match mark {
            Mark::No => Self::Idle,
            Mark::Yes => Self::Good,
            Mark::Failed => Self::Bad,
        }
    }
}
