//! Cases of users' own types: a list of steps over the engine.
//!
//! A case never learns what woke it. It looks at how the thing that it waits for now stands, so being woken twice, or
//! for nothing, does no harm.

mod api;
mod assignment;
mod attention;
mod awaiting;
mod calendars;
mod case;
mod case_type;
mod clocks;
mod context;
mod coverage;
mod crashes;
mod cycles;
mod data;
mod definitions;
mod due;
mod edit;
mod ending;
mod events;
mod mover;
mod needs;
mod operate;
mod repair;
mod retry;
pub mod search;
mod session;
mod steps;
mod stored;
mod subcases;
mod view;

pub use context::UserCases;
pub use repair::CaseOrder;
pub use session::Opened;
