//! Tables whose entries hold only in a subtree of the dominator tree, for passes that go down it.

use alloc::vec::Vec;
use core::ops::Range;

/// An array whose changes can be undone. A cell that was never changed has the default value.
#[derive(Default)]
pub struct Undoable<T> {
    cells: Vec<T>,
    undo: Vec<(u32, T)>,
}

impl<T: Copy + Default> Undoable<T> {
    /// Empties it.
    pub fn clear(&mut self) {
        self.undo.clear();
        self.cells.clear();
    }

    /// The cell at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> T {
        self.cells.get(index).copied().unwrap_or_default()
    }

    /// The cell at `index`, for changing.
    #[inline]
    pub fn change(&mut self, index: usize) -> &mut T {
        if index >= self.cells.len() {
            self.cells.resize(2 * index + 16, T::default());
        }
        self.undo.push((index as u32, self.cells[index]));
        &mut self.cells[index]
    }

    /// How many changes have been made and not undone.
    #[inline]
    pub fn changes(&self) -> u32 {
        self.undo.len() as u32
    }

    /// Undoes all but the first so many.
    #[inline]
    pub fn roll_back(&mut self, changes: u32) {
        for (index, old) in self.undo.drain(changes as usize..).rev() {
            self.cells[index as usize] = old;
        }
    }
}

/// The blocks that dominate the current one, each with a mark of how things stood at its top.
pub struct Scopes<Mark>(Vec<(Range<u32>, Mark)>);

impl<Mark> Default for Scopes<Mark> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<Mark: Copy> Scopes<Mark> {
    /// Closes them all.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Moves to the top of the block with this [subtree](super::Flow::subtree), from a point marked
    /// `now`. If that leaves any scope, it gives the mark to roll back to.
    #[inline]
    pub fn enter(&mut self, subtree: Range<u32>, now: Mark) -> Option<Mark> {
        let is_over = |(scope, _): &mut (Range<u32>, Mark)| {
            scope.end <= subtree.start || scope.start >= subtree.start
        };
        let mut outermost = None;
        while let Some((_, mark)) = self.0.pop_if(is_over) {
            outermost = Some(mark);
        }
        self.0.push((subtree, outermost.unwrap_or(now)));
        outermost
    }
}
