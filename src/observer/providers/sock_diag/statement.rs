//! The statement that a backend of PostgreSQL is running. Polling sees no bytes, but each backend
//! exports a pointer to its statement's text for debuggers.

use crate::label::Label;
use crate::observer::providers::outlet::Outlet;
use crate::observer::providers::protocols::postgres_statement;
use crate::proc::Memory;

const VARIABLE: &str = "debug_query_string";
const MOST_BYTES: usize = 512;

#[derive(Default)]
pub struct Statement {
    is_looked_up: bool,
    /// The variable's address. None in any other program.
    address: Option<u64>,
}

impl Statement {
    pub fn name(&mut self, out: &mut Outlet) -> Option<Label> {
        if !std::mem::replace(&mut self.is_looked_up, true) {
            self.address = out.unwinder(out.pid).export_of_executable(VARIABLE);
        }
        let (memory, mut bytes) = (Memory::of(out.pid), [0; MOST_BYTES]);
        let (address, mut word) = (self.address?, [0; 8]);
        let mut pointer = || memory.fill(address, &mut word).then(|| u64::from_ne_bytes(word));
        let text = pointer()?;
        let length = memory.read(text, &mut bytes).ok()?;
        // Once the statement is over, its memory holds other data.
        (pointer() == Some(text)).then_some(())?;
        postgres_statement(bytes[..length].split(|byte| *byte == 0).next()?).name
    }
}
