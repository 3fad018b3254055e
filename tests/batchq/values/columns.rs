//! A column has one decimal mark, one date order and one currency.
