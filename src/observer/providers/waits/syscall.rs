//! The system call that a blocked thread is in.

/// Where a blocked thread entered the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Syscall {
    /// None outside a system call, as in a page fault.
    pub number: Option<i64>,
    pub arguments: [u64; 6],
    pub stack_pointer: u64,
    pub program_counter: u64,
}

impl Syscall {
    /// From `/proc/PID/syscall`. None for a thread that is not blocked.
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split_whitespace();
        let number: i64 = fields.next()?.parse().ok()?;
        let hex = |field: &str| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok();
        let words: Vec<u64> = fields.map(hex).collect::<Option<_>>()?;
        let (arguments, &[stack_pointer, program_counter]) = words.split_last_chunk()?;
        let (number, arguments) =
            ((number >= 0).then_some(number), arguments.try_into().unwrap_or_default());
        Some(Self { number, arguments, stack_pointer, program_counter })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn syscall_has_three_forms() {
        let call = Syscall::parse("230 0x0 0x0 0x7f00 0x7f40 0x0 0x0 0x7fe8 0x5503\n").unwrap();
        assert_eq!(
            (call.number, call.arguments[2], call.stack_pointer),
            (Some(230), 0x7f00, 0x7fe8)
        );
        let fault = Syscall::parse("-1 0x7fe8 0x5503\n").unwrap();
        assert_eq!((fault.number, fault.program_counter), (None, 0x5503));
        assert_eq!(Syscall::parse("running\n"), None);
    }
}
