//! What the probe keeps in private memory: a `Session` for the process, a `Local` for each thread.

pub mod address_table;
pub mod early;
pub mod heap;
pub mod interval;
pub mod lane;
pub mod local;
pub mod lone;
pub mod request_pool;
pub mod sample_addresses;
pub mod sampler;
pub mod scope_stack;
pub mod session;
pub mod table;
pub mod thread_name;
pub mod tls;
pub mod tree;
