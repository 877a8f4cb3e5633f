//! Macros that declare a stored type together with its conversion each way.

/// Declares the stored form of structs: `Stored = Working { TAG field: Column, … }`.
///
/// Every field of the working struct has to be listed, or the conversion does not compile.
macro_rules! structs {
    ($(
        $stored:ident $(<$inner_column:ident>)? = update::$working:ident $(<$inner:ident>)? {
            $($tag:tt $field:ident: $column:ty,)*
        }
    )*) => {$(
        #[derive(PartialEq, prost::Message)]
        #[prost(skip_debug)]
        pub struct $stored $(<$inner_column: prost::Message + Default>)? {
            $(#[prost(message, optional, tag = $tag)] pub $field: Option<$column>,)*
        }

        impl $(<$inner, $inner_column: column::Column<$inner>>)?
            column::Column<update::$working $(<$inner>)?> for $stored $(<$inner_column>)?
        {
            fn store(values: &[&update::$working $(<$inner>)?]) -> Self {
                Self { $($field: column::store(values.iter().map(|value| &value.$field)),)* }
            }

            fn load(
                self,
                rows: usize,
            ) -> anyhow::Result<Vec<Option<update::$working $(<$inner>)?>>> {
                $(let mut $field = column::load(self.$field, rows)?;)*
                let next_row = |_| {
                    // Every column moves on, even if the row turns out to be unknown.
                    $(let $field = $field.next().flatten();)*
                    Some(update::$working { $($field: $field?,)* })
                };
                Ok((0..rows).map(next_row).collect())
            }
        }
    )*};
}

/// Declares the stored form of enums: `Stored = Working else Variant { NUMBER Variant, … }`.
///
/// A variant that holds a value is written `NUMBER Variant(name: Column)`, and its number is not 0.
/// A number that a later profmon added reads as the variant after `else`. Without `else`, the item
/// that contains it is left out of its list.
macro_rules! enums {
    ($(
        $stored:ident = update::$working:ident $(else $fallback:ident)? {
            $($number:tt $variant:ident $(($name:ident: $column:ty))?,)*
        }
    )*) => {$(
        #[derive(PartialEq, prost::Message)]
        #[prost(skip_debug)]
        pub struct $stored {
            #[prost(message, optional, tag = "1000")]
            numbers: Option<column::Numbers>,
            $($(#[prost(message, optional, tag = $number)] $name: Option<$column>,)?)*
        }

        impl column::Column<update::$working> for $stored {
            fn store(values: &[&update::$working]) -> Self {
                let number = |value: &&update::$working| match value {
                    $(update::$working::$variant { .. } => $number,)*
                };
                let numbers: Vec<u64> = values.iter().map(number).collect();
                Self {
                    numbers: column::store(&numbers),
                    $($($name: column::store(values.iter().filter_map(|value| {
                        let update::$working::$variant(held) = value else { return None };
                        Some(held)
                    })),)?)*
                }
            }

            fn load(self, rows: usize) -> anyhow::Result<Vec<Option<update::$working>>> {
                let numbers: Vec<Option<u64>> = column::load(self.numbers, rows)?.collect();
                $($(
                    let count = numbers.iter().filter(|number| **number == Some($number)).count();
                    let mut $name = column::load(self.$name, count)?;
                )?)*
                let value = |number: Option<u64>| match number? {
                    $($number => Some(update::$working::$variant $(($name.next()??))?),)*
                    _ => None $(.or(Some(update::$working::$fallback)))?,
                };
                Ok(numbers.into_iter().map(value).collect())
            }
        }
    )*};
}

pub(super) use {enums, structs};
