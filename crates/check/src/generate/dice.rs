//! Choices drawn from the fuzzer's bytes. Once those run out, every choice is the first, and simplest.

use arbitrary::Unstructured;

pub struct Dice<'a, 'data>(pub &'a mut Unstructured<'data>);

impl Dice<'_, '_> {
    /// A number from 0 to `most`.
    pub fn up_to(&mut self, most: u32) -> u32 {
        self.0.int_in_range(0..=most).unwrap_or(0)
    }

    pub fn word(&mut self) -> u64 {
        self.0.arbitrary().unwrap_or(0)
    }

    /// True so many times in a hundred.
    pub fn percent(&mut self, chance: u32) -> bool {
        (255 - self.up_to(255)) * 100 / 255 < chance
    }

    /// One of `items`, which must not be empty.
    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.up_to(items.len() as u32 - 1) as usize]
    }

    /// One of `items`, if there are any.
    pub fn any<T: Copy>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let items: Vec<T> = items.into_iter().collect();
        (!items.is_empty()).then(|| self.pick(&items))
    }

    pub fn is_spent(&self) -> bool {
        self.0.is_empty()
    }
}
