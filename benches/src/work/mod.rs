//! The work that is timed. Every contestant compiles it from the same source.

pub mod heap;
mod scopes;

/// Does `event` about `times` times. The loop is unrolled eight times, so that it hardly counts.
#[macro_export]
macro_rules! repeat {
    ($event:expr) => {
        &|times: u64| {
            for _ in 0..times.div_ceil(8) {
                for _ in 0..8 {
                    $event;
                }
            }
            times.next_multiple_of(8)
        }
    };
}
