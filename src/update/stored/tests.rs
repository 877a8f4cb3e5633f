//! An earlier and a later schema read each other's files.

use super::column::{self, Column, List, Numbers, Optional, Rising, Strings};
use super::declare::{enums, structs};
use prost::Message;

mod earlier {
    use super::*;

    pub mod update {
        #[derive(Debug, PartialEq)]
        pub struct Stall {
            pub start: u64,
            pub wait: Wait,
            pub state: State,
        }

        #[derive(Debug, PartialEq)]
        pub enum Wait {
            Sleep,
            Lock(u32),
        }

        #[derive(Debug, PartialEq)]
        pub enum State {
            Running,
        }
    }

    structs! { Stall = update::Stall { 1 start: Rising, 2 wait: Wait, 3 state: State, } }
    enums! {
        Wait = update::Wait { 0 Sleep, 1 Lock(holder: Numbers), }
        State = update::State else Running { 0 Running, }
    }
}

mod later {
    use super::*;

    pub mod update {
        use crate::label::Label;

        #[derive(Debug, PartialEq)]
        pub struct Stall {
            pub start: u64,
            pub wait: Wait,
            pub state: State,
            pub file: Option<Label>,
        }

        #[derive(Debug, PartialEq)]
        pub enum Wait {
            Sleep,
            Lock(u32),
            Disk(i64),
        }

        #[derive(Debug, PartialEq)]
        pub enum State {
            Running,
            Stopped,
        }
    }

    structs! {
        Stall = update::Stall {
            1 start: Rising,
            2 wait: Wait,
            3 state: State,
            4 file: Optional<Strings>,
        }
    }
    enums! {
        Wait = update::Wait { 0 Sleep, 1 Lock(holder: Numbers), 2 Disk(offset: Numbers), }
        State = update::State else Running { 0 Running, 1 Stopped, }
    }
}

fn write_and_read<T, Writer: Column<T>, U, Reader: Column<U>>(values: &[T]) -> Vec<U> {
    let bytes = List::<Writer>::of(std::iter::once(values), column::store).encode_to_vec();
    let rows: Vec<Option<Vec<U>>> = List::<Reader>::decode(&*bytes).unwrap().load(1).unwrap();
    rows.into_iter().flatten().flatten().collect()
}

fn later_stalls() -> [later::update::Stall; 3] {
    use later::update::{Stall, State, Wait};
    [
        Stall { start: 9, wait: Wait::Lock(7), state: State::Stopped, file: Some("".into()) },
        Stall { start: 5, wait: Wait::Disk(-1), state: State::Running, file: Some("log".into()) },
        Stall { start: u64::MAX, wait: Wait::Sleep, state: State::Running, file: None },
    ]
}

#[test]
fn a_schema_reads_back_what_it_wrote() {
    let read = write_and_read::<_, later::Stall, _, later::Stall>(&later_stalls());
    assert_eq!(read, later_stalls());
}

#[test]
fn an_earlier_reader_skips_new_fields_and_the_items_that_it_cannot_understand() {
    use earlier::update::{Stall, State, Wait};
    let expected = [
        Stall { start: 9, wait: Wait::Lock(7), state: State::Running },
        Stall { start: u64::MAX, wait: Wait::Sleep, state: State::Running },
    ];
    assert_eq!(write_and_read::<_, later::Stall, _, earlier::Stall>(&later_stalls()), expected);
}

#[test]
fn a_later_reader_finds_its_new_fields_empty() {
    use earlier::update::{Stall, State, Wait};
    let written = [Stall { start: 3, wait: Wait::Lock(0), state: State::Running }];
    let read = write_and_read::<_, earlier::Stall, _, later::Stall>(&written);
    let (wait, state) = (later::update::Wait::Lock(0), later::update::State::Running);
    assert_eq!(read, [later::update::Stall { start: 3, wait, state, file: None }]);
}
