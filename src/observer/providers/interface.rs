//! What the observer asks of each provider.

use super::outlet::Outlet;
use crate::events::Wishes;

pub trait Provider {
    /// Passes on what has gathered since the last round. It must not take long.
    fn collect(&mut self, _out: &mut Outlet) {}

    /// Does what it can for the wishes, and passes on what it learns. The providers take turns, the
    /// best first, and each may take out the wishes that it has fulfilled or shorten the pause.
    fn obey(&mut self, wishes: &mut Wishes, out: &mut Outlet);
}
