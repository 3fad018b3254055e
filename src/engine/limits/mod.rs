//! Rates and `max_running`, which hold over all nodes together.
//!
//! Whoever starts work under a limit takes [`Permit`]s for it. Each [`Permits`] counts its own in memory, and stores that
//! count whenever it asks for more. So giving one back costs no transaction, and a lost write mends itself.

mod calls;
mod named;
mod pace;
mod permits;
mod usage;

pub use calls::{CALLS, CallGate};
pub use named::{GroupLimits, NamedLimits};
pub(in crate::engine) use pace::Pace;
pub(in crate::engine) use permits::Allowance;
pub use permits::{Permit, Permits, all_given_back};
pub use usage::{Usage, forget};
