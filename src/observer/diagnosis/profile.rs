//! Gathers rows of time and growth by stack, and adds them to an update about once a second.

use super::accounts::Row;
use super::scopes;
use super::settings::Settings;
use super::stack_ids::{Purpose, StackIds};
use profmon_units::{Nanos, SECOND, Time};
use profmon_update::{Profile, ProfileKey, Spent, Update};

/// The first stacks are shown at once. After that, fewer and larger parts keep a recording small.
const EAGER_FOR: Nanos = SECOND.times(2);
/// Times are rounded to multiples of this, which packs better and is far below what samples can tell.
const GRAIN_NS: u64 = 1 << 14;

#[derive(Default)]
pub struct PendingProfile {
    /// Rows that wait for their ticks to end.
    early: Vec<Row>,
    pending: Profile,
    first_written_at: Option<Time>,
    written_at: Time,
}

impl PendingProfile {
    pub fn add_to(
        &mut self,
        update: &mut Update,
        rows: Vec<Row>,
        ids: &mut StackIds,
        (settings, is_last): (&Settings, bool),
    ) {
        for row in std::mem::take(&mut self.early).into_iter().chain(rows) {
            let open_at =
                |(tid, at)| scopes::open_at(tid, settings.since_origin(at), update, is_last);
            let Some(scopes) = row.seen.map_or(Some(Vec::new()), open_at) else {
                self.early.push(row);
                continue;
            };
            let stack = row.stack.and_then(|stack| ids.id(&stack, Purpose::Profile));
            self.pending.add(
                ProfileKey { thread: row.thread, spent: row.spent, stack, scopes },
                row.amount,
            );
        }
        let is_eager =
            update.at_ns - *self.first_written_at.get_or_insert(update.at_ns) < EAGER_FOR;
        if is_last || is_eager || update.at_ns - self.written_at >= SECOND {
            (update.profile, self.written_at) = (std::mem::take(&mut self.pending), update.at_ns);
            update.profile.0.retain(|key, amount| {
                if key.spent != Spent::Growth {
                    *amount = (*amount + GRAIN_NS / 2) / GRAIN_NS * GRAIN_NS;
                }
                *amount > 0
            });
        }
    }
}
