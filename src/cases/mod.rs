//! Cases of users' own types: a list of steps over the engine.
//!
//! A case never learns what woke it. It looks at how the thing that it waits for now stands, so being woken twice, or
//! for nothing, does no harm.

mod assignment;
mod attention;
mod case;
mod case_type;
mod definitions;
pub mod demo;
mod desk;
mod early;
mod mover;
mod operate;
mod session;
mod steps;
mod view;

pub use case_type::UserCases;
