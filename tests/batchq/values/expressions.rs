//! Expressions and keys, in queues, flows and cases.
