//! The macros that instrument a program.

#[doc(hidden)]
#[macro_export]
macro_rules! __name {
    ($text:literal) => {
        $crate::__name!($text, ::core::option::Option::None)
    };
    ($text:literal, in function) => {{
        struct Here;
        $crate::__name!($text, ::core::option::Option::Some(::core::any::type_name::<Here>))
    }};
    ($text:literal, $inner_item:expr) => {{
        static SITE: $crate::__private::CallSite = $crate::__private::CallSite::new(
            ::core::option::Option::Some(&$crate::__private::Origin {
                text: $text,
                file: file!(),
                line: line!(),
                inner_item: $inner_item,
            }),
        );
        SITE.name()
    }};
    ($name:expr) => {
        $crate::Name::from($name)
    };
}

/// Times the rest of the block as one tick of a loop, with the tree of scopes inside it.
///
/// A tick is late if it takes longer than its `budget`, or starts more than half a `period` after
/// it was due. Both are optional [`Duration`](std::time::Duration)s.
///
/// ```
/// # use std::time::Duration;
/// for _ in 0..3 {
///     profmon_probe::tick!("frame", budget = Duration::from_millis(8), period = Duration::from_millis(16));
/// }
/// ```
#[macro_export]
macro_rules! tick {
    ($name:expr $(, $option:ident = $value:expr)* $(,)?) => {
        let _tick = $crate::__private::TickOptions::default()
            $(.$option($value))*
            .begin($crate::__name!($name));
    };
}

/// Times the rest of the block. Scopes nest, and count outside any tick too.
///
/// ```
/// fn plan() {
///     profmon_probe::scope!("plan");
/// }
/// ```
///
/// A scope stays on its thread, so it cannot be held over an `.await` in a task that may move. Use
/// [`interval!`](crate::interval) there.
///
/// ```compile_fail
/// fn spawn(_: impl Future + Send) {}
/// spawn(async {
///     profmon_probe::scope!("request");
///     async {}.await;
/// });
/// ```
#[macro_export]
macro_rules! scope {
    ($name:expr $(,)?) => {
        let _scope = $crate::__private::Scope::begin($crate::__name!($name));
    };
}

/// Starts an [`Interval`](crate::Interval): a free-standing measurement that may cross an
/// `.await` or a thread. With `parent = other`, it is a [child](crate::Interval::child) of another.
///
/// ```
/// let text = "a,b,c";
/// let parse = profmon_probe::interval!("parse");
/// let fields = text.split(',').count();
/// parse.end(text.len() as u64);
/// ```
#[macro_export]
macro_rules! interval {
    ($name:expr $(,)?) => {
        $crate::__private::interval($crate::__name!($name))
    };
    ($name:expr, parent = $parent:expr $(,)?) => {
        $crate::Interval::child(&$parent, $crate::__name!($name))
    };
}

/// A [`Counter`](crate::Counter): a total that only grows, shown with its rate.
///
/// ```
/// use profmon_probe::{Unit, counter};
///
/// counter!("frames").add(1);
/// counter!("sent", unit = Unit::Bytes).add(1500);
/// ```
#[macro_export]
macro_rules! counter {
    ($name:expr $(,)?) => {
        $crate::counter!($name, unit = $crate::Unit::Count)
    };
    ($name:expr, unit = $unit:expr $(,)?) => {
        $crate::__private::counter($crate::__name!($name), $unit)
    };
}

/// A [`Gauge`](crate::Gauge): a value that goes up and down.
///
/// ```
/// use profmon_probe::{Unit, gauge};
///
/// gauge!("temperature").set(21.5);
/// gauge!("cache", unit = Unit::Bytes).add(4096);
/// ```
#[macro_export]
macro_rules! gauge {
    ($name:expr $(,)?) => {
        $crate::gauge!($name, unit = $crate::Unit::Count)
    };
    ($name:expr, unit = $unit:expr $(,)?) => {
        $crate::__private::gauge($crate::__name!($name), $unit)
    };
}

/// Leaves a short note on the timeline and in the current tick. It formats as `format!` does,
/// without allocating, and is cut at 120 bytes.
///
/// ```
/// let map = "dock";
/// profmon_probe::mark!("loaded {map}");
/// ```
#[macro_export]
macro_rules! mark {
    ($($text:tt)+) => {
        $crate::__private::mark(::core::format_args!($($text)+))
    };
}
