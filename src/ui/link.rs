//! Where Enter on a row leads. A link is plain data, so that tables need not know the screens.

use crate::report::sentences::Pointer;
use profmon_units::Time;
use profmon_update::{ALL_THREADS, Kind, NameId, OwnerKey, SeriesId, SiteId, Tick, Track};

pub enum Link {
    /// To the lane's worst tick under the cursor, or in the window if there is no cursor.
    Lane(SeriesId),
    /// To this tick of this lane.
    Tick(SeriesId, Tick),
    /// To the ticks view, with the cursor at this time.
    Moment(Time),
    /// To the process with this index among the feed's candidates.
    Process(usize),
    /// To something in the process with this index.
    InProcess(usize, Box<Link>),
    /// To the evidence of a finding.
    Finding(Pointer),
    /// To the histogram of a scope, an interval or a lane.
    Histogram(SeriesId),
    /// To the waterfall of the request of this interval that began at this time.
    Request(NameId, Time),
    /// To the figures and the call stack of a site.
    Site(SiteId),
    /// To what an owner in the latest census holds.
    Owner(OwnerKey),
    /// To the large chart of a counter, a gauge or a region.
    Track(Track),
    /// To the totals and the stack of the thread with this id.
    Thread(u32),
}

impl Link {
    /// Leads to the histogram of a scope on all threads together.
    pub fn to_scope(name: NameId) -> Self {
        Self::Histogram(SeriesId { kind: Kind::Scope, name, thread: ALL_THREADS })
    }
}
