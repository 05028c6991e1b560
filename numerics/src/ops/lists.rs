//! Outputs whose length depends on the data. Such a list has room for `capacity` items, and the output `count`
//! says how many there are. What lies past that is no part of the result.

use congruence_schema::Dtype;

use super::Call;
use crate::{Format, Tensor};

const CAPACITY: &str = "capacity";

impl Call {
    /// Whether its output is such a list.
    pub(crate) fn is_list(&self) -> bool {
        self.entry.definition.is_counted && self.output == 0
    }

    /// What the reference has past the count: −1, or 0 in a dtype with no sign.
    fn padding(&self) -> f64 {
        if matches!(self.dtype_of(&self.entry.outputs[0]), Dtype::Uint8 | Dtype::Uint64) {
            0.0
        } else {
            -1.0
        }
    }

    /// How many lists its output holds, their capacity, and the elements in one item.
    fn list_sizes(&self) -> [usize; 3] {
        let (lists, [capacity]) = (self.geometry.len("count"), self.numbers([CAPACITY]));
        [lists, capacity, self.geometry.outputs[0].iter().product::<usize>() / lists / capacity]
    }

    /// The same call with room for every item, and for at least so many, unless it was given a capacity.
    pub(super) fn with_room(self, least: usize) -> Result<Self, String> {
        if !self.entry.definition.is_counted || self.defaulted().all(|it| it.name != CAPACITY) {
            return Ok(self);
        }
        let due = Self { output: 1, ..self.clone() }.reference().value(0) as usize;
        let capacity = u32::try_from(due.max(least).max(1)).unwrap_or(u32::MAX);
        let roomy = self.with_attribute(CAPACITY, capacity.into()).map_err(|it| it.problem)?;
        Ok(Self { given: self.given, ..roomy })
    }

    /// The same call with room for some lists as users saved them, if that takes another.
    pub(crate) fn with_room_for(&self, lists: &[&Tensor]) -> Option<Self> {
        let [count, capacity, item] = self.is_list().then(|| self.list_sizes())?;
        let longest = lists.iter().map(|it| it.len() / count / item).max()?;
        self.clone().with_room(Some(longest).filter(|&it| it > capacity)?).ok()
    }

    /// A kernel's output, with the reference's padding past the kernel's own count if it is a list.
    pub fn cut_to_count(&self, mut list: Tensor, counts: &Tensor) -> Tensor {
        let Some([lists, _, item]) = self.is_list().then(|| self.list_sizes()) else { return list };
        let (size, len) = (list.dtype().size(), list.len() / lists);
        let padding = bits_of(self.padding(), list.dtype()).to_le_bytes();
        if counts.len() == lists && len > 0 {
            for (row, count) in list.bytes_mut().chunks_mut(len * size).zip(counts.values()) {
                let past = row.chunks_mut(size).skip((count as usize).saturating_mul(item));
                past.for_each(|element| element.copy_from_slice(&padding[..size]));
            }
        }
        list
    }

    /// One list that was saved beside its count, as if it had been cut to that length.
    pub(crate) fn shortened(&self, list: Tensor, counts: &Tensor) -> Tensor {
        let [lists, _, item] = self.list_sizes();
        let count = counts.values().next().filter(|_| (lists, counts.len()) == (1, 1));
        match count.map(|it| it as usize).filter(|&count| count < list.len() / item) {
            Some(count) => {
                let shape = &[count, item][..1 + usize::from(item > 1)];
                list.part(0..count * item).reshaped(shape).expect("it has those items")
            }
            None => self.cut_to_count(list, counts),
        }
    }

    /// Why a list that was cut has the wrong length, where its padding would pass for items.
    pub(crate) fn wrong_length(&self, list: &Tensor) -> Option<String> {
        let [lists, capacity, item] =
            (self.is_list() && self.padding() == 0.0).then(|| self.list_sizes())?;
        let len = Some(list.len() / lists / item).filter(|&len| len < capacity)?;
        let due =
            Self { output: 1, ..self.clone() }.reference().values().fold(0.0, f64::max) as usize;
        (len < due || (len > due && lists == 1))
            .then(|| format!("The list has {len} items, and {due} are due."))
    }

    /// Why a kernel's count is not that of its own list, though each may be right alone.
    pub(crate) fn miscount(&self, list: &Tensor, counts: &Tensor) -> Option<String> {
        let [lists, capacity, item] = self.list_sizes();
        let len = (counts.len() == lists).then_some(list.len() / lists / item)?;
        let is_padding = |at: usize| list.value(at * item) == -1.0 && self.padding() < 0.0;
        let lacks = |&(row, count): &(usize, f64)| match (count as usize).min(capacity) {
            0 => false,
            count => count > len || is_padding(row * len + count - 1),
        };
        let (row, count) = counts.values().enumerate().find(lacks)?;
        Some(format!("The count of list {row} is {count}, and the list has fewer items."))
    }

    /// A list that was saved without its spare room, with that filled in.
    pub(crate) fn padded(&self, list: &Tensor) -> Option<Tensor> {
        let [lists, capacity, item] = self.is_list().then(|| self.list_sizes())?;
        let len = list.len() / lists;
        let has_items = item == 1 || list.is_empty() || list.shape().last() == Some(&item);
        (has_items && len * lists == list.len() && len < capacity * item).then_some(())?;
        let padding = bits_of(self.padding(), list.dtype());
        let row = |row: usize| {
            (0..capacity * item)
                .map(move |at| if at < len { list.bits(row * len + at) } else { padding })
        };
        Tensor::from_bits(list.dtype(), self.output_shape(), (0..lists).flat_map(row)).ok()
    }
}

fn bits_of(value: f64, dtype: Dtype) -> u64 {
    Format::of(dtype).map_or((value as i64).cast_unsigned(), |format| format.encode(value))
}
