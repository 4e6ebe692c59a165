//! What the parts of the model are looked up by.

use crate::observation::{Name, Partition};

pub type TopicPartition = (Name, Partition);

/// A small number that stands for a group, or for a group's state in a partition, while it is
/// tracked. Whoever keeps state of their own about these can keep it in a [`SlotTable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(u32);

/// Hands out slots, and uses those that come back again.
#[derive(Debug, Default)]
pub struct Slots {
    issued: u32,
    free: Vec<Slot>,
}

impl Slot {
    /// Never handed out. It is the group of every consumer that has none.
    pub const NO_GROUP: Self = Self(0);
}

impl Slots {
    pub fn take(&mut self) -> Slot {
        self.free.pop().unwrap_or_else(|| {
            self.issued += 1;
            Slot(self.issued)
        })
    }

    pub fn give_back(&mut self, slot: Slot) {
        self.free.extend(Some(slot).filter(|&slot| slot != Slot::NO_GROUP));
    }

    pub fn in_use(&self) -> usize {
        self.issued as usize - self.free.len()
    }
}

/// A value for each slot, made when it is first needed.
#[derive(Debug)]
pub struct SlotTable<T>(Vec<T>);

impl<T> Default for SlotTable<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Default> SlotTable<T> {
    pub fn get(&self, slot: Slot) -> Option<&T> {
        self.0.get(slot.0 as usize)
    }

    pub fn entry(&mut self, slot: Slot) -> &mut T {
        let index = slot.0 as usize;
        if index >= self.0.len() {
            // Doubling would leave up to half of a large table unused.
            let missing = index + 1 - self.0.len();
            if index >= self.0.capacity() {
                self.0.reserve_exact(missing + index / 8);
            }
            self.0.resize_with(index + 1, T::default);
        }
        &mut self.0[index]
    }

    pub fn clear(&mut self, slot: Slot) {
        if let Some(value) = self.0.get_mut(slot.0 as usize) {
            *value = T::default();
        }
    }
}
