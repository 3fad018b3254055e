//! Sparing the compiler its slowest work. It proves `Send` and `Sync` field by field, and anew for each `async_trait`
//! method, so a type that reaches a database driver or the whole configuration is proved thousands of times.

/// `proved_once!(Db: Send + Sync { pools, clock })` implements the traits outright, after one proof for each field.
macro_rules! proved_once {
    ($type:ident: $first:ident $(+ $more:ident)* { $($field:tt),+ $(,)? }) => {
        const _: fn(&$type) = |value| {
            fn proved<T: $first $(+ $more)*>(_: &T) {}
            let $type { $($field: _),+ } = value;
            $(proved(&value.$field);)+
        };
        // SAFETY: the pattern above compiles only if it names every field, and the calls only if each has the traits.
        #[expect(unsafe_code)]
        unsafe impl $first for $type {}
        $(
            #[expect(unsafe_code)]
            unsafe impl $more for $type {}
        )*
    };
}
pub(crate) use proved_once;
