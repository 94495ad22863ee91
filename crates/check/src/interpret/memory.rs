//! Sparse memory that remembers, for each byte, what has been done to it and what the outside last saw.

use super::address::{Window, is_forged};
use crate::Map;
use crate::rng::mix;

/// The size of a page: the unit of storage, and of faults. Small, so that accesses often straddle two.
pub const PAGE: u64 = 32;

/// One byte and its history.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    /// Whether it has a value yet.
    pub known: bool,
    pub value: u8,
    /// Its value before the run.
    pub initial: u8,
    /// Its value when the outside last looked.
    pub seen: u8,
    pub read: bool,
    pub written: bool,
    /// A libcall has copied it from bytes of a slot that were never written.
    pub is_garbage: bool,
    /// The step at which it last changed.
    pub changed_at: u32,
    pub promise: Promise,
    /// It has been frozen at some time.
    pub was_frozen: bool,
    /// A bit for each region that it has ever been in.
    pub regions: u32,
}

/// What the active calls have promised about a byte.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Promise {
    /// A `readonly` load has read it, so it will not change.
    pub frozen: bool,
    /// The depth of the latest call to put it in an alias region, and that region's `user_id`.
    pub region: Option<(u8, u32)>,
}

impl Cell {
    /// Whether the program, or the outside, has written it.
    pub fn is_written(&self) -> bool {
        self.written || self.changed_at > 0
    }

    /// Gives it the value that it had all along.
    pub fn start_as(&mut self, value: u8) {
        (self.known, self.value, self.initial, self.seen) = (true, value, value, value);
    }
}

/// The cells from one multiple of [`PAGE`] to the next.
#[derive(Default)]
pub struct Page {
    start: u64,
    cells: [Cell; PAGE as usize],
    /// It is in [`Memory::dirty`].
    dirty: bool,
    /// It is in [`Memory::holders`].
    holder: bool,
    /// The latest epoch in which it is known to be readable.
    pub readable_in: u32,
    /// The latest epoch in which it is known to be writable.
    pub writable_in: u32,
    /// A bit for each epoch in which it is known to be there.
    mapped_in: u64,
}

impl Page {
    /// Takes in that it is readable in this epoch or, if `lasting`, in all.
    pub fn prove_readable(&mut self, epoch: u32, lasting: bool) {
        self.readable_in = self.readable_in.max(if lasting { u32::MAX } else { epoch });
        self.mapped_in |= if lasting { u64::MAX } else { 0 };
        self.note_mapped(epoch);
    }

    /// Lets a replay touch it in this epoch.
    pub fn note_mapped(&mut self, epoch: u32) {
        self.mapped_in |= 1 << (epoch % u64::BITS);
    }

    fn slot_pointers(&self) -> impl Iterator<Item = Window> + '_ {
        let word = |cells: &[Cell]| u64::from_le_bytes(std::array::from_fn(|i| cells[i].value));
        let words = self.cells.chunks(8).map(word).filter(|&word| !is_forged(word));
        words.map(Window::of).filter(|window| window.is_slot())
    }
}

/// The memory that an observer can see.
#[derive(Default)]
pub struct Scope {
    /// All memory other than slots and exclusive objects.
    pub heap: bool,
    /// These objects as well.
    pub objects: Vec<Window>,
}

impl Scope {
    pub fn contains(&self, address: u64) -> bool {
        let window = Window::of(address);
        (self.heap && !window.is_slot() && !window.is_exclusive()) || self.objects.contains(&window)
    }
}

/// Every byte that a run has touched.
#[derive(Default)]
pub struct Memory {
    pub has_garbage: bool,
    index: Map<u64, usize>,
    pages: Vec<Page>,
    /// The last page asked for, which saves a lookup for all but the first byte of an access.
    last: Option<(u64, usize)>,
    /// Pages with a change that the outside has not seen.
    dirty: Vec<usize>,
    /// Pages that have held the address of a slot.
    holders: Vec<usize>,
    /// The pages of slots, by the depth of their frame.
    frames: Map<usize, Vec<usize>>,
}

impl Memory {
    fn find(&mut self, address: u64) -> usize {
        let start = address - address % PAGE;
        if let Some((_, page)) = self.last.filter(|last| last.0 == start) {
            return page;
        }
        let page = *self.index.entry(start).or_insert_with(|| {
            if let Some((depth, _)) = Window::of(start).as_slot() {
                self.frames.entry(depth).or_default().push(self.pages.len());
            }
            self.pages.push(Page { start, ..Page::default() });
            self.pages.len() - 1
        });
        self.last = Some((start, page));
        page
    }

    pub fn page(&mut self, address: u64) -> &mut Page {
        let page = self.find(address);
        &mut self.pages[page]
    }

    pub fn cell(&mut self, address: u64) -> &mut Cell {
        &mut self.page(address).cells[(address % PAGE) as usize]
    }

    /// A copy of the cell at `address`, blank if it was never touched.
    pub fn peek(&self, address: u64) -> Cell {
        let page = self.index.get(&(address - address % PAGE));
        page.map_or_else(Cell::default, |&page| self.pages[page].cells[(address % PAGE) as usize])
    }

    /// Whether something has shown the page of `address` to be there in `epoch`.
    pub fn was_mapped(&self, address: u64, epoch: u32) -> bool {
        let page = self.index.get(&(address - address % PAGE));
        page.is_some_and(|&page| self.pages[page].mapped_in >> (epoch % u64::BITS) & 1 != 0)
    }

    /// Whether any word points into `slot`.
    pub fn holds_pointer_to(&self, slot: Window) -> bool {
        self.holders.iter().any(|&page| self.pages[page].slot_pointers().any(|to| to == slot))
    }

    /// Changes a known byte, and says whether its value is new.
    pub fn set(&mut self, address: u64, value: u8, step: u32) -> bool {
        let number = self.find(address);
        let page = &mut self.pages[number];
        let cell = &mut page.cells[(address % PAGE) as usize];
        let changed = cell.value != value;
        if changed {
            (cell.value, cell.changed_at) = (value, step);
            if !std::mem::replace(&mut page.dirty, true) {
                self.dirty.push(number);
            }
            let tags_a_slot = address % 8 == 7 && Window::of(u64::from(value) << 56).is_slot();
            if tags_a_slot && !std::mem::replace(&mut page.holder, true) {
                self.holders.push(number);
            }
        }
        changed
    }

    /// Blanks the slots of the frame at `depth`.
    pub fn drop_frame(&mut self, depth: usize) {
        for &page in self.frames.get(&depth).into_iter().flatten() {
            self.pages[page].cells = Default::default();
        }
    }

    /// Adds to `scope` every slot whose address can be found from it.
    pub fn follow_pointers(&self, scope: &mut Scope) {
        loop {
            let before = scope.objects.len();
            for page in self.holders.iter().map(|&page| &self.pages[page]) {
                if scope.contains(page.start) {
                    for window in page.slot_pointers() {
                        if !scope.objects.contains(&window) {
                            scope.objects.push(window);
                        }
                    }
                }
            }
            if scope.objects.len() == before {
                return;
            }
        }
    }

    /// The bytes in `scope` that differ from when they were last observed, in address order.
    pub fn observe(&mut self, scope: &Scope) -> Vec<(u64, u8)> {
        let mut changes = Vec::new();
        self.dirty.retain(|&page| {
            let page = &mut self.pages[page];
            page.dirty = !scope.contains(page.start);
            if !page.dirty {
                for (offset, cell) in page.cells.iter_mut().enumerate() {
                    if std::mem::replace(&mut cell.seen, cell.value) != cell.value {
                        changes.push((page.start + offset as u64, cell.value));
                    }
                }
            }
            page.dirty
        });
        changes.sort_unstable();
        changes
    }

    /// The bytes of the slot in `window` that have been written, and are no garbage.
    pub fn contents(&self, window: Window) -> impl Iterator<Item = (u64, u8)> + '_ {
        let pages =
            window.as_slot().and_then(|(depth, _)| self.frames.get(&depth)).into_iter().flatten();
        let pages = pages
            .map(|&page| &self.pages[page])
            .filter(move |page| Window::of(page.start) == window);
        let cells = pages.flat_map(|page| page.cells.iter().zip(page.start..=u64::MAX));
        cells
            .filter(|(cell, _)| cell.is_written() && !cell.is_garbage)
            .map(|(cell, address)| (address, cell.value))
    }

    /// The bytes in `scope` that are garbage.
    pub fn garbage(&self, scope: &Scope) -> Vec<u64> {
        let pages = self.pages.iter().filter(|page| self.has_garbage && scope.contains(page.start));
        let cells = pages.flat_map(|page| page.cells.iter().zip(page.start..=u64::MAX));
        cells.filter(|(cell, _)| cell.is_garbage).map(|(_, address)| address).collect()
    }

    /// A hash of the contents of `scope`, whatever the order of the accesses that led to them.
    pub fn digest(&self, scope: &Scope) -> u64 {
        let pages = self.pages.iter().filter(|page| scope.contains(page.start));
        pages
            .flat_map(|page| page.cells.iter().zip(page.start..=u64::MAX))
            .filter(|(cell, _)| cell.value != cell.initial)
            .fold(0, |digest, (cell, address)| digest ^ mix(address, cell.value.into()))
    }
}
