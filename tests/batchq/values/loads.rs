//! One way from a file to a table, and the values that the table gets.
