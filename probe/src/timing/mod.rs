//! Timing without a monitor, for tuning one piece of code. None of it needs [`start`](crate::start).
//!
//! ```
//! use profmon_probe::timing::{ProcessMemory, time_repeated};
//! use std::hint::black_box;
//!
//! let numbers: Vec<u64> = (0..1000).collect();
//! let cost = time_repeated(|| black_box(&numbers).iter().sum::<u64>());
//! println!("{cost}"); // cpu/wall(s): 1.2e-07 1.2e-07
//! if let Ok(memory) = ProcessMemory::now() {
//!     println!("{memory}"); // virt/peak/res/peak(MB): 12.50 14.00 3.25 3.25
//! }
//! ```
//!
//! Where the probe is compiled out, closures still run and wall time is still measured. CPU time
//! and cycles are then NaN.

mod cost;
mod memory;
mod repeat;
mod stopwatch;

pub use cost::Cost;
pub use memory::ProcessMemory;
pub use repeat::{CostRange, sample, time_once, time_repeated};
pub use stopwatch::Stopwatch;
