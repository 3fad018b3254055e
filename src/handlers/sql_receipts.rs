//! The receipts of an `sql` handler's records, or of a flow's calls.
