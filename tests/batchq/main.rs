//! Tests that drive the real binary. They share one test program, because each one links separately.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[macro_use]
mod support;

mod bounds;
mod cards;
mod cases;
mod console;
mod contracts;
mod desk;
mod faults;
mod flows;
mod handlers;
mod ingestion;
mod jobs;
mod listeners;
mod mixed;
mod operations;
mod present;
mod records;
mod scenarios;
mod simulator;
mod structure;
mod values;
mod visa;
