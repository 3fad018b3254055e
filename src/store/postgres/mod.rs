//! Reaching PostgreSQL.

mod budget;
mod pool;
mod server;
mod tls;
mod turns;

pub use pool::{Pool, Pooled, Purpose};
pub use server::{HostOptions, Server};
