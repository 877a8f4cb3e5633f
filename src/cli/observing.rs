//! The option of every command that follows a living process with the observer.

use crate::follow::Followed;
use crate::recording::Recorder;

#[derive(clap::Args, Clone, Copy)]
pub struct Observing {
    /// Read only the probe's data and the process's totals: no stacks, waits or holders for slow
    /// ticks
    #[arg(long)]
    no_observe: bool,
}

impl Observing {
    pub fn followed(self, recorder: Option<Recorder>) -> Followed {
        let mut followed = Followed::new(recorder);
        followed.is_observed = !self.no_observe;
        followed
    }
}
