//! A workbook is what its author sees.
