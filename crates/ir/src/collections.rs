//! Containers that are reused from one function to the next.

/// A hash map whose behaviour does not vary between runs.
pub type Map<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;

/// Empties a reused map. Clearing costs its capacity, so one that a huge function left behind is
/// dropped rather than paid for by every small function after it.
pub fn recycle<K, V>(map: &mut Map<K, V>) {
    if map.capacity() > 1024 && map.capacity() > 16 * map.len() {
        *map = Map::default();
    } else {
        map.clear();
    }
}
