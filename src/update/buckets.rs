//! A histogram's counts, in the probe's buckets.

use super::Merge;
use profmon_probe::segment::buckets;
use profmon_units::Cycles;

/// No sum over all buckets overflows with counts up to this, which is years of events.
const MAX_COUNT: u64 = 1 << 52;
/// A varint below this is its own byte. Most are, and reading them is most of the monitor's work.
const ONE_BYTE: u8 = 128;
const END: usize = usize::MAX;

/// For each bucket in use, its distance from the one before and its count, as varints. A model holds
/// very many of these, at about two bytes a bucket.
#[derive(Clone, Debug, Default)]
pub struct Buckets(Box<[u8]>);

impl Buckets {
    /// Any bytes will do, since reading stops at the first bucket that makes no sense.
    pub fn from_packed(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    /// Recordings store these bytes, so their layout never changes.
    pub fn packed(&self) -> &[u8] {
        &self.0
    }
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each bucket's index and count, in ascending order.
    pub fn counts(&self) -> impl Iterator<Item = (usize, u64)> {
        let mut reader = Reader::new(self);
        std::iter::from_fn(move || (reader.index != END).then(|| reader.take()))
    }

    /// Raises each bucket to at least its count in `counts`, which are in ascending order. Returns
    /// what that has added.
    pub fn raise_to(&mut self, counts: &[(usize, u64)]) -> Self {
        let mut own = Reader::new(self);
        let (mut raised, mut added) = (Writer::new(self.0.len()), Writer::new(0));
        for &(index, count) in counts {
            while own.index < index {
                raised.push(own.take());
            }
            let known = if own.index == index { own.take().1 } else { 0 };
            raised.push((index, count.max(known)));
            if count > known {
                added.push((index, count - known));
            }
        }
        *self = raised.finish_with(own);
        added.finish()
    }

    /// Each bucket's lowest value, highest value and count.
    pub fn ranges(&self) -> impl Iterator<Item = (Cycles, Cycles, u64)> {
        self.counts().map(|(index, count)| {
            let (low, high) = buckets::bounds(index);
            (Cycles(low), Cycles(high), count)
        })
    }
}

/// From indexes in ascending order, with counts above zero.
impl FromIterator<(usize, u64)> for Buckets {
    fn from_iter<I: IntoIterator<Item = (usize, u64)>>(counts: I) -> Self {
        let mut writer = Writer::new(0);
        counts.into_iter().for_each(|bucket| writer.push(bucket));
        writer.finish()
    }
}

impl Merge for Buckets {
    fn merge(&mut self, later: &Self) {
        if self.is_empty() {
            return self.clone_from(later);
        }
        let (mut own, mut sum) = (Reader::new(self), Writer::new(self.0.len() + later.0.len()));
        for (index, count) in later.counts() {
            while own.index < index {
                sum.push(own.take());
            }
            sum.push((index, count + if own.index == index { own.take().1 } else { 0 }));
        }
        *self = sum.finish_with(own);
    }
}

/// Stands on one bucket. It ends at the first that makes no sense.
struct Reader<'a> {
    index: usize,
    count: u64,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    fn new(buckets: &'a Buckets) -> Self {
        let mut reader = Self { index: END, count: 0, rest: &buckets.0 };
        reader.take();
        reader
    }

    /// Gives the bucket, and moves to the next.
    #[inline]
    fn take(&mut self) -> (usize, u64) {
        let bucket = (self.index, self.count);
        let ((gap, count), rest) = match *self.rest {
            [gap @ ..ONE_BYTE, count @ ..ONE_BYTE, ref rest @ ..] => {
                ((gap.into(), count.into()), rest)
            }
            _ => postcard::take_from_bytes::<(u16, u64)>(self.rest).unwrap_or_default(),
        };
        // `END` is just before 0.
        let index = self.index.wrapping_add(1) + usize::from(gap);
        let index = if index < buckets::COUNT && count > 0 { index } else { END };
        *self = Self { index, count: count.min(MAX_COUNT), rest };
        bucket
    }
}

struct Writer {
    bytes: Vec<u8>,
    next: usize,
}

impl Writer {
    fn new(expected_bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(expected_bytes + 64), next: 0 }
    }

    #[inline]
    fn push(&mut self, (index, count): (usize, u64)) {
        let gap = index - std::mem::replace(&mut self.next, index + 1);
        if gap as u64 | count < ONE_BYTE.into() {
            self.bytes.extend([gap as u8, count as u8]);
        } else {
            let room = &mut [0; 16];
            self.bytes.extend(&*postcard::to_slice(&(gap as u16, count), room).unwrap_or_default());
        }
    }

    fn finish_with(mut self, mut rest: Reader<'_>) -> Buckets {
        while rest.index != END {
            self.push(rest.take());
        }
        self.finish()
    }

    /// A copy has no room to spare.
    fn finish(self) -> Buckets {
        Buckets(self.bytes.as_slice().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_adds_bucket_by_bucket() {
        let mut buckets: Buckets = [(0, 1), (700, 300)].into_iter().collect();
        buckets.merge(&[(5, 2), (700, 1), (buckets::COUNT - 1, 9)].into_iter().collect());
        let expected = [(0, 1), (5, 2), (700, 301), (buckets::COUNT - 1, 9)];
        assert_eq!(buckets.counts().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn raising_gives_what_was_added_and_lowers_nothing() {
        let mut buckets: Buckets = [(0, 1), (3, 127), (700, 300), (900, 1)].into_iter().collect();
        let added = buckets.raise_to(&[(3, 128), (5, 2), (700, 299)]);
        assert_eq!(added.counts().collect::<Vec<_>>(), [(3, 1), (5, 2)]);
        let expected = [(0, 1), (3, 128), (5, 2), (700, 300), (900, 1)];
        assert_eq!(buckets.counts().collect::<Vec<_>>(), expected);
    }
}
