//! What every listener, case type and database driver must do. A new kind joins with one type and one line.

/// Runs each `fn name<K: Kind>(site)` for each kind, on both databases.
macro_rules! for_each_kind {
    ([$($module:ident: $kind:ty),+ $(,)?], $tests:tt) => {$(for_each_kind!(@one $module, $kind, $tests);)+};
    (@one $module:ident, $kind:ty, [$($test:ident),+ $(,)?]) => {
        mod $module {
            use super::*;
            $(fn $test(site: Site) {
                super::$test::<$kind>(site);
            })+
            on_both_databases!($($test),+);
        }
    };
}

mod case_kinds;
mod cases;
mod drivers;
pub mod listener_kinds;
pub mod listeners;
pub mod record_kinds;
