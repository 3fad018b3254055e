//! A value is right or refused: inputs that are easily misread, each with its right result.

mod clocks;
mod columns;
mod expressions;
mod loads;
mod mail;
mod parameters;
mod retries;
mod rows;
mod rules;
mod steps;
mod text;
mod untyped;
mod workbooks;
