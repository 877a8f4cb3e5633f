//! The kinds of column from which stored types are built.
//!
//! A block stores its values by column: all ticks' starts together, then all their durations, and
//! so on. Like values then stand side by side and compress well, and a field's tag is written once
//! for the block, not once for each tick. Each column is a Protocol Buffers message. A column that
//! holds only zeros or empty lists is left out, and a column that is missing reads as such.

use crate::label::Label;
use anyhow::{Context, Result, ensure};
use profmon_units::{Cycles, Nanos, Time, WallTime};
use prost::Message;
use std::collections::BTreeMap;
use std::sync::Arc;

/// An item can take one byte in a file and hundreds in memory. The busiest target that can be
/// followed needs a tenth of this.
const LARGEST_LIST_BYTES: usize = 256 << 20;

/// The stored form of a sequence of working values, which are its rows.
pub trait Column<T>: Message + Default + PartialEq {
    fn store(values: &[&T]) -> Self;

    /// Returns exactly `rows` values. A value is None if only a later profmon knows what it means.
    fn load(self, rows: usize) -> Result<Vec<Option<T>>>;
}

/// Returns None for a column that says nothing.
pub fn store<'a, T: 'a, C: Column<T>>(values: impl IntoIterator<Item = &'a T>) -> Option<C> {
    let values: Vec<&T> = values.into_iter().collect();
    (!values.is_empty()).then(|| C::store(&values)).filter(|column| *column != C::default())
}

pub fn load<T, C: Column<T>>(
    column: Option<C>,
    rows: usize,
) -> Result<std::vec::IntoIter<Option<T>>> {
    let values = if rows == 0 { Vec::new() } else { column.unwrap_or_default().load(rows)? };
    Ok(values.into_iter())
}

fn without_trailing_zeros(values: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut values: Vec<u64> = values.collect();
    values.truncate(values.iter().rposition(|&value| value != 0).map_or(0, |last| last + 1));
    values
}

fn padded_with_zeros(values: Vec<u64>, rows: usize) -> impl Iterator<Item = u64> {
    values.into_iter().chain(std::iter::repeat(0)).take(rows)
}

/// A working value that fits into 64 bits.
pub trait Number: Sized {
    fn to_bits(&self) -> u64;
    fn from_bits(bits: u64) -> Option<Self>;
}

macro_rules! numbers {
    ($($type:ty: |$value:ident| $to:expr, |$bits:ident| $from:expr;)*) => {$(
        impl Number for $type {
            fn to_bits(&self) -> u64 {
                let $value = *self;
                $to
            }

            fn from_bits($bits: u64) -> Option<Self> {
                $from
            }
        }
    )*};
}

numbers! {
    bool: |value| value.into(), |bits| Some(bits != 0);
    u8: |value| value.into(), |bits| bits.try_into().ok();
    u16: |value| value.into(), |bits| bits.try_into().ok();
    u32: |value| value.into(), |bits| bits.try_into().ok();
    u64: |value| value, |bits| Some(bits);
    Nanos: |value| value.0, |bits| Some(Self(bits));
    Cycles: |value| value.0, |bits| Some(Self(bits));
    Time: |value| value.0, |bits| Some(Self(bits));
    WallTime: |value| Number::to_bits(&value.0), |bits| Number::from_bits(bits).map(Self);
    // The sign goes into the lowest bit, so that a small negative number is short too.
    i64: |value| ((value << 1) ^ (value >> 63)) as u64,
        |bits| Some((bits >> 1) as i64 ^ -((bits & 1) as i64));
    // A whole number's mantissa ends in zeros. With the bytes swapped, a varint leaves them out.
    f64: |value| value.to_bits().swap_bytes(), |bits| Some(Self::from_bits(bits.swap_bytes()));
    f32: |value| value.to_bits().swap_bytes().into(),
        |bits| u32::try_from(bits).ok().map(|bits| Self::from_bits(bits.swap_bytes()));
}

/// Integers, floats, flags and durations.
#[derive(PartialEq, Message)]
#[prost(skip_debug)]
pub struct Numbers {
    #[prost(uint64, repeated, tag = "1")]
    values: Vec<u64>,
}

impl Numbers {
    pub fn of(values: impl Iterator<Item = u64>) -> Self {
        Self { values: without_trailing_zeros(values) }
    }
}

impl<T: Number> Column<T> for Numbers {
    fn store(values: &[&T]) -> Self {
        Self::of(values.iter().map(|value| value.to_bits()))
    }

    fn load(self, rows: usize) -> Result<Vec<Option<T>>> {
        Ok(padded_with_zeros(self.values, rows).map(T::from_bits).collect())
    }
}

/// Numbers that mostly rise or stay the same, such as times and ids. Each is stored as its
/// difference from the one before.
#[derive(PartialEq, Message)]
#[prost(skip_debug)]
pub struct Rising {
    #[prost(uint64, repeated, tag = "1")]
    steps: Vec<u64>,
}

impl<T: Number> Column<T> for Rising {
    fn store(values: &[&T]) -> Self {
        let mut before = 0;
        let step = |bits: u64| bits.wrapping_sub(std::mem::replace(&mut before, bits));
        Self { steps: without_trailing_zeros(values.iter().map(|it| it.to_bits()).map(step)) }
    }

    fn load(self, rows: usize) -> Result<Vec<Option<T>>> {
        let mut bits = 0_u64;
        let value = |step| {
            bits = bits.wrapping_add(step);
            T::from_bits(bits)
        };
        Ok(padded_with_zeros(self.steps, rows).map(value).collect())
    }
}

/// A working value that is a string of bytes already.
pub trait Packed: Sized {
    fn bytes(&self) -> &[u8];
    fn from_bytes(bytes: &[u8]) -> Result<Self>;
}

impl Packed for Label {
    fn bytes(&self) -> &[u8] {
        self.raw().as_bytes()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Label::from_bytes(bytes))
    }
}

impl Packed for Vec<u8> {
    fn bytes(&self) -> &[u8] {
        self
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(bytes.to_vec())
    }
}

/// Text, and other strings of bytes.
#[derive(PartialEq, Message)]
#[prost(skip_debug)]
pub struct Strings {
    #[prost(uint64, repeated, tag = "1")]
    lengths: Vec<u64>,
    #[prost(bytes = "vec", tag = "2")]
    bytes: Vec<u8>,
}

impl<T: Packed> Column<T> for Strings {
    fn store(values: &[&T]) -> Self {
        let strings: Vec<&[u8]> = values.iter().map(|value| value.bytes()).collect();
        let lengths = without_trailing_zeros(strings.iter().map(|string| string.len() as u64));
        Self { lengths, bytes: strings.concat() }
    }

    fn load(self, rows: usize) -> Result<Vec<Option<T>>> {
        let (mut rest, mut values) = (self.bytes.as_slice(), Vec::with_capacity(rows));
        for length in padded_with_zeros(self.lengths, rows) {
            let string = rest.split_off(..length as usize).context("a string is cut short")?;
            values.push(Some(T::from_bytes(string)?));
        }
        Ok(values)
    }
}

/// A list in each row. The items of all rows share one column. A reader leaves out the items that
/// it does not know.
#[derive(PartialEq, Message)]
#[prost(skip_debug)]
pub struct List<C: Message + Default> {
    /// For each item, how many rows after that of the item before it lies.
    #[prost(uint32, repeated, tag = "1")]
    row_steps: Vec<u32>,
    #[prost(message, optional, tag = "2")]
    items: Option<C>,
}

/// An `Option` is stored as a list of at most one item.
pub type Optional<C> = List<C>;
/// A map is stored as a list of its entries.
pub type Map<K, V> = List<Pair<K, V>>;

impl<C: Message + Default> List<C> {
    pub fn of<I>(
        lists: impl Iterator<Item = impl IntoIterator<Item = I>>,
        store_items: impl FnOnce(Vec<I>) -> Option<C>,
    ) -> Self {
        let (mut row_steps, mut items, mut before) = (Vec::new(), Vec::new(), 0);
        for (row, list) in (0..).zip(lists) {
            for item in list {
                row_steps.push(row - std::mem::replace(&mut before, row));
                items.push(item);
            }
        }
        Self { row_steps, items: store_items(items) }
    }

    /// Makes one `L` for each row, and calls `add` for each of its items.
    pub fn gather<T, L: Default>(
        self,
        rows: usize,
        add: impl Fn(&mut L, T),
    ) -> Result<Vec<Option<L>>>
    where
        C: Column<T>,
    {
        let count = self.row_steps.len();
        ensure!(count * size_of::<T>() <= LARGEST_LIST_BYTES, "a list has too many items");
        let mut lists: Vec<Option<L>> = (0..rows).map(|_| Some(L::default())).collect();
        let mut row = 0;
        for (step, item) in self.row_steps.into_iter().zip(load(self.items, count)?) {
            row += step as usize;
            let list = lists.get_mut(row).context("an item lies outside its list")?;
            if let (Some(list), Some(item)) = (list, item) {
                add(list, item);
            }
        }
        Ok(lists)
    }
}

impl<T, C: Column<T>> Column<Vec<T>> for List<C> {
    fn store(values: &[&Vec<T>]) -> Self {
        Self::of(values.iter().copied(), store)
    }

    fn load(self, rows: usize) -> Result<Vec<Option<Vec<T>>>> {
        self.gather(rows, Vec::push)
    }
}

impl<T, C: Column<T>> Column<Arc<[T]>> for List<C> {
    fn store(values: &[&Arc<[T]>]) -> Self {
        Self::of(values.iter().map(|list| list.iter()), store)
    }

    fn load(self, rows: usize) -> Result<Vec<Option<Arc<[T]>>>> {
        let lists = self.gather::<T, Vec<T>>(rows, Vec::push)?;
        Ok(lists.into_iter().map(|list| list.map(Arc::from)).collect())
    }
}

impl<T, C: Column<T>> Column<Option<T>> for List<C> {
    fn store(values: &[&Option<T>]) -> Self {
        Self::of(values.iter().copied(), store)
    }

    fn load(self, rows: usize) -> Result<Vec<Option<Option<T>>>> {
        self.gather(rows, |option, value: T| *option = Some(value))
    }
}

impl<K: Ord, V, A: Column<K>, B: Column<V>> Column<BTreeMap<K, V>> for Map<A, B> {
    fn store(values: &[&BTreeMap<K, V>]) -> Self {
        Self::of(values.iter().copied(), |entries| {
            (!entries.is_empty()).then(|| Pair::of(&entries))
        })
    }

    fn load(self, rows: usize) -> Result<Vec<Option<BTreeMap<K, V>>>> {
        self.gather(rows, |map: &mut BTreeMap<K, V>, (key, value)| _ = map.insert(key, value))
    }
}

/// A tuple of two.
#[derive(PartialEq, Message)]
#[prost(skip_debug)]
pub struct Pair<A: Message + Default, B: Message + Default> {
    #[prost(message, optional, tag = "1")]
    first: Option<A>,
    #[prost(message, optional, tag = "2")]
    second: Option<B>,
}

impl<A: Message + Default, B: Message + Default> Pair<A, B> {
    fn of<T, U>(pairs: &[(&T, &U)]) -> Self
    where
        A: Column<T>,
        B: Column<U>,
    {
        let first = store(pairs.iter().map(|pair| pair.0));
        Self { first, second: store(pairs.iter().map(|pair| pair.1)) }
    }
}

impl<T, U, A: Column<T>, B: Column<U>> Column<(T, U)> for Pair<A, B> {
    fn store(values: &[&(T, U)]) -> Self {
        Self::of(&values.iter().map(|(first, second)| (first, second)).collect::<Vec<_>>())
    }

    fn load(self, rows: usize) -> Result<Vec<Option<(T, U)>>> {
        let pairs = load(self.first, rows)?.zip(load(self.second, rows)?);
        Ok(pairs.map(|(first, second)| first.zip(second)).collect())
    }
}
