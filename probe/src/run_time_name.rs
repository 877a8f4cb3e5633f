//! Makes a [`Name`] from text at run time.

use crate::{Name, live};

impl Name {
    /// The handle for `text`. It works before [`start`](crate::start), too.
    #[inline]
    pub fn new(text: &str) -> Self {
        live::run_time_name(text)
    }
}

impl<Text: AsRef<str> + ?Sized> From<&Text> for Name {
    #[inline]
    fn from(text: &Text) -> Self {
        Self::new(text.as_ref())
    }
}

impl From<String> for Name {
    #[inline]
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}
