//! The hash function of the probe's tables.

/// One step of a hash whose high bits are good.
pub fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
