//! Text is decoded by its label, and written as it is.
