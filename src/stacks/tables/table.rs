//! The rules of one module, wherever they come from.

use super::derived::derive;
use super::frames::Frames;
use super::rule::Rule;
use foldhash::HashMap;
use std::sync::Arc;

const RULES_CACHED: usize = 20_000;

#[derive(Clone)]
pub struct Table {
    sections: Arc<[Frames]>,
    /// Whether the module's code keeps to the platform's calling convention.
    may_derive: bool,
    /// A rule is looked up by an address, and derived by an address and whether a call precedes it.
    cache: HashMap<(u64, Option<bool>), Option<Arc<Rule>>>,
}

impl Table {
    /// `eh_frame` comes with that section's address.
    pub fn new(
        eh_frame: Option<(Vec<u8>, u64)>,
        debug_frame: Option<Vec<u8>>,
        may_derive: bool,
    ) -> Self {
        let loaded = eh_frame.map(|(bytes, address)| Frames::new(bytes, Some(address)));
        let sections = loaded.into_iter().chain(debug_frame.map(|it| Frames::new(it, None)));
        let may_derive = may_derive && cfg!(target_arch = "x86_64");
        Self { sections: sections.collect(), may_derive, cache: HashMap::default() }
    }

    /// `address` is as the module's file counts them.
    pub fn rule_at(&mut self, address: u64) -> Option<Arc<Rule>> {
        self.cached((address, None), |all| all.iter().find_map(|it| it.rule_at(address)))
    }

    /// For code without a table. `address` is the next instruction, and `read` gives the code there.
    pub fn derive_rule(
        &mut self,
        address: u64,
        is_after_call: bool,
        read: impl Fn(u64, &mut [u8]) -> bool,
    ) -> Option<Arc<Rule>> {
        self.may_derive.then_some(())?;
        self.cached((address, Some(is_after_call)), |_| {
            let (frame_address, saved) = derive(address, is_after_call, read)?;
            Some(Rule {
                function_start: None,
                is_signal_frame: false,
                frame_address,
                saved,
                return_address: gimli::X86_64::RA,
                expressions: None,
            })
        })
    }

    fn cached(
        &mut self,
        key: (u64, Option<bool>),
        find: impl FnOnce(&[Frames]) -> Option<Rule>,
    ) -> Option<Arc<Rule>> {
        if self.cache.len() >= RULES_CACHED {
            self.cache.clear();
        }
        self.cache.entry(key).or_insert_with(|| find(&self.sections).map(Arc::new)).clone()
    }
}
