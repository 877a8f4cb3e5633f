//! Decodes the records of the events that the observer opens.

use crate::stacks::{PERF_REGISTER_MASK, Registers};
use crate::units::BootTime;
use linux_perf_event_reader::{
    BranchSampleFormat, ContextSwitchRecord, CpuMode, Endianness, EventRecord, RawData,
    RawEventRecord, ReadFormat, RecordIdParseInfo, RecordParseInfo, RecordType, SampleFormat,
    TaskWasPreempted,
};
use std::borrow::Cow;

/// How much of the stack a sample copies.
pub const STACK_BYTES: u32 = 16 << 10;
pub const SWITCH_FIELDS: SampleFormat =
    SampleFormat::TID.union(SampleFormat::TIME).union(SampleFormat::CPU);
pub const SAMPLE_FIELDS: SampleFormat = SampleFormat::IDENTIFIER
    .union(SampleFormat::TIME)
    .union(SampleFormat::REGS_USER)
    .union(SampleFormat::STACK_USER);
const HEADER_BYTES: usize = 8;

pub enum Record<'a> {
    Switch(Switch),
    Sample(Box<Sample<'a>>),
    /// The ring buffer was full. The count is zero while it is not known yet.
    Lost(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch {
    pub at: BootTime,
    pub cpu: u32,
    pub pid: u32,
    pub tid: u32,
    /// Whether the thread got the CPU. Otherwise it left it.
    pub is_in: bool,
    /// Whether it left although it could have run on.
    pub is_preempted: bool,
}

impl Switch {
    pub const LARGEST_BYTES: usize = 64;
}

pub struct Sample<'a> {
    pub event_id: u64,
    pub at: BootTime,
    pub is_in_kernel: bool,
    /// As they are in user space, also for a sample in the kernel.
    pub registers: Registers,
    /// From the stack pointer upwards.
    pub stack: Cow<'a, [u8]>,
}

impl Sample<'_> {
    pub const LARGEST_BYTES: usize = STACK_BYTES as usize + 512;
}

/// Visits the records in `first` followed by `second`. A record may begin in one and end in the other.
pub fn each<'a>(first: &'a [u8], second: &'a [u8], visit: &mut impl FnMut(Record<'a>)) {
    let (mut rest, mut header) = (RawData::Split(first, second), [0; HEADER_BYTES]);
    while rest.read_exact(&mut header).is_ok() {
        let [kind @ .., misc_0, misc_1, size_0, size_1] = header;
        let size = usize::from(u16::from_ne_bytes([size_0, size_1])).checked_sub(HEADER_BYTES);
        let Some(body) = size.and_then(|size| rest.split_off_prefix(size).ok()) else { return };
        let (kind, misc) =
            (RecordType(u32::from_ne_bytes(kind)), u16::from_ne_bytes([misc_0, misc_1]));
        decode(&RawEventRecord::new(kind, misc, body, layout(kind))).map(&mut *visit);
    }
}

fn layout(kind: RecordType) -> RecordParseInfo {
    let is_sample = kind == RecordType::SAMPLE;
    RecordParseInfo {
        endian: Endianness::NATIVE,
        sample_format: if is_sample { SAMPLE_FIELDS } else { SWITCH_FIELDS },
        branch_sample_format: BranchSampleFormat::empty(),
        read_format: ReadFormat::empty(),
        common_data_offset_from_end: Some(SWITCH_FIELDS.bits().count_ones() as u8 * 8),
        sample_regs_user: PERF_REGISTER_MASK,
        user_regs_count: PERF_REGISTER_MASK.count_ones() as u8,
        sample_regs_intr: 0,
        intr_regs_count: 0,
        id_parse_info: RecordIdParseInfo {
            nonsample_record_id_offset_from_end: None,
            sample_record_id_offset_from_start: None,
        },
        nonsample_record_time_offset_from_end: None,
        sample_record_time_offset_from_start: None,
    }
}

fn decode<'a>(raw: &RawEventRecord<'a>) -> Option<Record<'a>> {
    Some(match raw.parse().ok()? {
        EventRecord::ContextSwitch(switch) => {
            let common = raw.common_data().ok()?;
            Record::Switch(Switch {
                at: BootTime(common.timestamp?),
                cpu: common.cpu?,
                pid: common.pid? as u32,
                tid: common.tid? as u32,
                is_in: matches!(switch, ContextSwitchRecord::In { .. }),
                is_preempted: matches!(
                    switch,
                    ContextSwitchRecord::Out { preempted: TaskWasPreempted::Yes, .. }
                ),
            })
        }
        EventRecord::Sample(sample) => {
            let (registers, (stack, valid_bytes)) = (sample.user_regs?, sample.user_stack?);
            Record::Sample(Box::new(Sample {
                event_id: sample.id?,
                at: BootTime(sample.timestamp?),
                is_in_kernel: sample.cpu_mode == CpuMode::Kernel,
                registers: Registers::from_perf(|number| registers.get(number))?,
                stack: stack.get(0..valid_bytes as usize)?.as_slice(),
            }))
        }
        EventRecord::Lost(lost) => Record::Lost(lost.count),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: u32, misc: u16, words: &[u64]) -> Vec<u8> {
        let size = (HEADER_BYTES + 8 * words.len()) as u16;
        let body = words.iter().flat_map(|word| word.to_ne_bytes());
        kind.to_ne_bytes()
            .into_iter()
            .chain(misc.to_ne_bytes())
            .chain(size.to_ne_bytes())
            .chain(body)
            .collect()
    }

    #[test]
    fn records_are_decoded_wherever_the_ring_wraps() {
        let registers = vec![7; PERF_REGISTER_MASK.count_ones() as usize];
        let bytes = [
            record(14, 0x6000, &[8 << 32 | 5, 1000, 3]),
            record(9, 1, &[&[42, 2000, 2][..], &registers, &[16, 11, 22, 8]].concat()),
            record(2, 0, &[42, 17]),
        ]
        .concat();
        for wrap in (0..bytes.len()).step_by(8) {
            let mut found = Vec::new();
            each(&bytes[..wrap], &bytes[wrap..], &mut |record| found.push(record));
            let [Record::Switch(switch), Record::Sample(sample), Record::Lost(17)] = &found[..]
            else {
                panic!("wrong records when wrapped at {wrap}")
            };
            let at = BootTime(1000);
            assert_eq!(
                *switch,
                Switch { at, cpu: 3, pid: 5, tid: 8, is_in: false, is_preempted: true }
            );
            assert_eq!((sample.event_id, sample.at.0, sample.is_in_kernel), (42, 2000, true));
            assert_eq!(*sample.stack, 11_u64.to_ne_bytes());
        }
    }
}
