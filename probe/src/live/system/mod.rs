//! What the probe needs from the kernel, the C library and the environment.

pub mod calibration;
pub mod errno;
pub mod hash;
pub mod pages;
pub mod resource_usage;
pub mod role;
pub mod settings;
pub mod signal;
pub mod spare_stack;
pub mod wait;
