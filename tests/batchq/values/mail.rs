//! Mail keeps all its text and all its files.
