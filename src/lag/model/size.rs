//! What collections take of the heap, near enough for `--max-memory`.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, Hash},
};

use indexmap::IndexMap;

/// A name of usual length, where it isn't known to be shared.
pub const NAME: usize = 64;

/// What an allocator hands out when it is asked for this much.
pub const fn block(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { (bytes + 8).next_multiple_of(16) }
}

pub fn of_vec<T>(vec: &Vec<T>) -> usize {
    block(vec.capacity() * size_of::<T>())
}

/// A B-tree's node has room for eleven entries, and keys that come in order leave six in each.
pub const fn of_tree<Entry>(len: usize) -> usize {
    let nodes = if len <= 11 { len.div_ceil(11) } else { len.div_ceil(5) };
    nodes * block(11 * size_of::<Entry>() + 12)
}

pub fn of_map<K, V>(map: &BTreeMap<K, V>) -> usize {
    of_tree::<(K, V)>(map.len())
}

pub fn of_table<K, V, S>(table: &HashMap<K, V, S>) -> usize {
    block((table.capacity() * 8).div_ceil(7) * (size_of::<(K, V)>() + 1))
}

/// A list of the entries with their hashes, and a table of their places that is up to half empty.
pub fn of_index_map<K, V, S>(map: &IndexMap<K, V, S>) -> usize {
    block(map.capacity() * size_of::<(u64, K, V)>())
        + block(2 * map.capacity() * (size_of::<usize>() + 1))
}

/// A hash table keeps its size when its entries go.
pub fn shrink_if_sparse<K: Eq + Hash, V, S: BuildHasher>(table: &mut HashMap<K, V, S>) {
    if table.capacity() > 4 * table.len() + 64 {
        table.shrink_to(2 * table.len());
    }
}
