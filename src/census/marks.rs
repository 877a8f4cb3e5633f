//! What the trace knows about each block, in three bytes.
//!
//! The system gives memory only to the marks that are written. Where all of them would take too much,
//! the blocks are divided into stripes. The first stripes that the trace comes to are followed whole,
//! since the paths to everything else lead through them. Of the others, one in so many is followed, and
//! its blocks count that many times.

const STRIPE_BLOCKS: u32 = 1 << 14;
pub const MOST_NODES: usize = 1 << 18;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Unseen,
    /// Only a pointer into its middle has been seen, which may be a stale or made-up one.
    Doubted,
    /// It waits to be read, on a level whose number is even or odd.
    Waiting {
        is_odd: bool,
    },
    Read,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub state: State,
    /// While the block waits, the node that points at it. Then the node that counts it.
    pub node: u32,
    /// Its distance from its first owner, modulo 4.
    pub distance: u8,
    /// A variable points right at it, so other blocks that do the same get no share.
    pub is_pinned: bool,
    /// It is counted as an object, and not as another one's buffer.
    pub is_object: bool,
}

pub struct Marks {
    marks: Vec<[u8; 3]>,
    /// For each stripe, how many blocks one of its blocks stands for. It is 0 until that is decided.
    weights: Vec<u32>,
    whole_stripes_left: u64,
    /// One in this many of the remaining stripes is followed.
    pub sampling: u32,
}

impl Marks {
    pub fn new(blocks: u32, most_bytes: u64) -> Self {
        let stripes = u64::from(blocks.div_ceil(STRIPE_BLOCKS));
        let affordable = (most_bytes / (3 * u64::from(STRIPE_BLOCKS))).max(4);
        let fits = stripes <= affordable;
        let whole = if fits { stripes } else { affordable / 4 };
        Self {
            marks: vec![[0; 3]; blocks as usize],
            weights: vec![u32::from(fits); stripes as usize],
            whole_stripes_left: whole,
            sampling: if fits { 1 } else { (stripes - whole).div_ceil(affordable - whole) as u32 },
        }
    }

    /// It is 0 for a block that is not followed.
    #[inline]
    pub fn weight(&mut self, block: u32) -> u64 {
        let stripe = block / STRIPE_BLOCKS;
        let weight = &mut self.weights[stripe as usize];
        if *weight == 0 && self.whole_stripes_left > 0 {
            (*weight, self.whole_stripes_left) = (1, self.whole_stripes_left - 1);
        } else if *weight == 0 && stripe.is_multiple_of(self.sampling) {
            *weight = self.sampling;
        }
        u64::from(*weight)
    }

    #[inline]
    pub fn get(&self, block: u32) -> Mark {
        let [low, middle, high] = self.marks[block as usize];
        let bits = u32::from_le_bytes([low, middle, high, 0]);
        Mark {
            state: match bits & 3 {
                0 if bits & 32 != 0 => State::Doubted,
                0 => State::Unseen,
                1 => State::Read,
                parity => State::Waiting { is_odd: parity == 3 },
            },
            distance: (bits >> 2 & 3) as u8,
            is_pinned: bits & 16 != 0,
            is_object: bits & 32 != 0 && bits & 3 != 0,
            node: bits >> 6,
        }
    }

    #[inline]
    pub fn set(&mut self, block: u32, mark: Mark) {
        let state = match mark.state {
            State::Unseen => 0,
            State::Doubted => 32,
            State::Read => 1,
            State::Waiting { is_odd } => 2 + u32::from(is_odd),
        };
        let flags = u32::from(mark.is_pinned) << 4 | u32::from(mark.is_object) << 5;
        let bits = state | u32::from(mark.distance & 3) << 2 | flags | mark.node << 6;
        let [low, middle, high, _] = bits.to_le_bytes();
        self.marks[block as usize] = [low, middle, high];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_weights_of_a_sample_add_up_to_the_whole_within_the_memory_that_is_allowed() {
        let (stripes, most_bytes) = (1000, 5 << 20);
        let mut marks = Marks::new(stripes * STRIPE_BLOCKS, most_bytes);
        let weights: Vec<u64> = (0..stripes).map(|it| marks.weight(it * STRIPE_BLOCKS)).collect();
        let followed = weights.iter().filter(|weight| **weight > 0).count() as u64;
        assert!(followed * 3 * u64::from(STRIPE_BLOCKS) <= most_bytes);
        assert!(weights.iter().sum::<u64>().abs_diff(stripes.into()) <= marks.sampling.into());
    }
}
