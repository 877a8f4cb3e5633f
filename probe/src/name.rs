//! A literal name is stored at its call site. A name made at run time is stored in the probe's
//! table.

use std::sync::atomic::{AtomicU32, Ordering};

/// A name made at run time, which every macro takes in place of a literal.
///
/// Making one looks its text up, so keep the handle where that matters. The macros also take a
/// `&str` and look it up on each use. A process has up to 4,096 run-time names; further ones, and
/// those that would crowd out the names in the source, share the name `(other names)`. Text is cut
/// at 200 bytes.
///
/// ```
/// use profmon_probe::{Name, counter, scope};
///
/// let stage = Name::new(&format!("stage-{}", 2));
/// scope!(stage);
/// counter!(stage).add(1);
/// ```
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(live), allow(dead_code))]
pub struct Name(pub(crate) &'static CallSite);

/// A fixed name and where it stands in the source.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Origin {
    pub text: &'static str,
    pub file: &'static str,
    pub line: u32,
    /// For `#[profile]`: gives the path of an item inside the function, as `rover::Map::new::Here`.
    pub inner_item: Option<fn() -> &'static str>,
}

impl Origin {
    /// The module or type that holds the function, as `rover::Map`. Empty for any other name.
    #[cfg_attr(not(live), allow(dead_code))]
    pub(crate) fn path(&self) -> &'static str {
        let item = self.inner_item.map_or("", |path_of| path_of());
        let function = item.trim_end_matches("::Here").trim_end_matches("::{{closure}}");
        function.rsplit_once("::").map_or("", |(holder, _)| holder)
    }
}

/// Remembers the number of a name, so that only its first use looks it up.
#[derive(Debug)]
#[cfg_attr(not(live), allow(dead_code))]
pub struct CallSite {
    /// The name's number. It is zero until the first use.
    pub(crate) id: AtomicU32,
    /// This is `None` for a name made at run time, whose `id` is set from the start.
    pub(crate) origin: Option<&'static Origin>,
}

impl CallSite {
    /// A call site that has not been used yet.
    pub const fn new(origin: Option<&'static Origin>) -> Self {
        Self { id: AtomicU32::new(0), origin }
    }

    /// The name at this call site.
    #[inline]
    pub const fn name(&'static self) -> Name {
        Name(self)
    }

    #[inline]
    #[cfg_attr(not(live), allow(dead_code))]
    pub(crate) fn cached_id(&self) -> u32 {
        // Relaxed: it is only an index into tables, whose entries have their own ordering.
        self.id.load(Ordering::Relaxed)
    }
}
