//! Finds the line of an instruction, in each of the three formats of a code object's line table.

use super::layout::Format;

/// `offset` counts bytes from the first instruction. None if the instruction has no line.
pub fn line_at(format: Format, table: &[u8], first_line: u32, offset: u64) -> Option<u32> {
    let distance = match format {
        Format::Steps => Some(by_steps(table, offset)),
        Format::Ranges => by_ranges(table, offset),
        Format::Locations { .. } => by_locations(table, offset),
    };
    u32::try_from(i64::from(first_line) + distance?).ok().filter(|line| *line > 0)
}

fn pairs(table: &[u8]) -> impl Iterator<Item = (u64, i8)> {
    table.as_chunks().0.iter().map(|&[bytes, lines]| (bytes.into(), lines as i8))
}

fn by_steps(table: &[u8], offset: u64) -> i64 {
    let mut start = 0;
    let passed = pairs(table).take_while(|(bytes, _)| {
        start += bytes;
        start <= offset
    });
    passed.map(|(_, lines)| i64::from(lines)).sum()
}

fn by_ranges(table: &[u8], offset: u64) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    for (bytes, lines) in pairs(table) {
        let has_line = lines != i8::MIN;
        end += bytes;
        line += if has_line { i64::from(lines) } else { 0 };
        if offset < end {
            return has_line.then_some(line);
        }
    }
    None
}

/// Only the first byte of an entry has its top bit set. It holds the entry's kind and length.
fn by_locations(table: &[u8], offset: u64) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let kind = entry[0] >> 3 & 15;
        end += 2 * (u64::from(entry[0] & 7) + 1);
        line += match kind {
            11 | 12 => i64::from(kind - 10),
            13 | 14 => signed_number(&entry[1..])?,
            _ => 0,
        };
        if offset < end {
            return (kind != 15).then_some(line);
        }
    }
    None
}

/// Each byte has six bits of the number, lowest first, and a bit that says that more follow.
fn signed_number(bytes: &[u8]) -> Option<i64> {
    let last = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)?;
    let number = bytes[..=last].iter().rfold(0, |high, byte| high << 6 | i64::from(byte & 0x3f));
    Some(if number & 1 == 0 { number >> 1 } else { -(number >> 1) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const LOCATIONS: Format = Format::Locations { instructions: 0 };

    fn lines(format: Format, table: &[u8]) -> [Option<u32>; 5] {
        [0, 2, 4, 6, 8].map(|offset| line_at(format, table, 10, offset))
    }

    #[test]
    fn each_format_has_long_jumps_and_jumps_back() {
        let steps = [0, 1, 2, 127, 0, 73, 4, 0xfe];
        assert_eq!(lines(Format::Steps, &steps), [11, 211, 211, 209, 209].map(Some));
        let expected = [Some(11), Some(211), None, Some(209), None];
        assert_eq!(lines(Format::Ranges, &[2, 1, 0, 127, 2, 73, 2, 0x80, 2, 0xfe]), expected);
        assert_eq!(lines(LOCATIONS, &[0xd8, 4, 9, 0xe8, 0x50, 6, 0xf8, 0xe8, 5]), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(14),
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_table_gives_a_positive_line_or_none(table: Vec<u8>, first: u32, offset in 0..600_u64) {
            for format in [Format::Steps, Format::Ranges, LOCATIONS] {
                prop_assert_ne!(line_at(format, &table, first, offset), Some(0));
            }
        }
    }
}
