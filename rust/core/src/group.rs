//! Splits a batch by owner, so that each owner is asked once.

use rustc_hash::FxHashMap;

/// The items of each key, in their order; keys come in order of first appearance.
pub fn by_key<T>(items: impl IntoIterator<Item = (usize, T)>) -> Vec<(usize, Vec<T>)> {
    let mut groups: Vec<(usize, Vec<T>)> = Vec::new();
    let mut places = FxHashMap::default();
    let mut place = 0;
    for (key, item) in items {
        if groups.get(place).is_none_or(|group| group.0 != key) {
            place = *places.entry(key).or_insert_with(|| {
                groups.push((key, Vec::new()));
                groups.len() - 1
            });
        }
        groups[place].1.push(item);
    }
    groups
}

/// Of pieces that lie one after another and begin at `starts`, the one that holds `position`.
#[inline]
pub fn owner(starts: &[u64], position: u64) -> usize {
    starts.partition_point(|&start| start <= position) - 1
}

/// 0, then the running sums of `lengths`.
pub fn starts(lengths: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let mut starts = vec![0u64];
    for length in lengths {
        starts.push(starts[starts.len() - 1].saturating_add(length));
    }
    starts
}
