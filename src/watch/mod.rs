//! The black box: coarse history all the time, and full detail around each incident.
//!
//! ```text
//! update ─┬─► detector, rules ─► episodes ─► storms ─┬─► keeper ─► store, announcer
//!         ├─► detail ───────────────┘                │
//!         └─► history ───────────────────────────────┘
//! ```

mod announcer;
mod blind_spots;
mod describe;
mod detail;
mod detector;
mod episodes;
mod event;
mod history;
mod keeper;
mod pages;
mod rules;
mod sink;
mod store;
mod storms;
mod triggers;
mod watched;

pub use announcer::{Announcer, Notice};
pub use sink::{Settings, Watch};
pub use triggers::Triggers;
