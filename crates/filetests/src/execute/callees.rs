//! The callees that a filetest may call without defining them, and what they can see.

use super::arguments::{Random, USED, WRITABLE};
use cranelift_codegen::data_value::DataValue;
use memssa_native::{HostCall, Memory, Program, Reply};
use std::ops::Range;

const NAMES: &str =
    "%note, %same, %peek, %touch, %keep, %opaque, %may_throw, %gc, %hash, %sum and %fill";
/// How much of each symbol, and of the heap on either side of 4 GiB, callees see.
const WINDOW: u64 = 256;
/// A function that makes this many observed calls is taken to go on for ever.
const MAX_CALLS: usize = 200;

/// Named bytes, with any address in the stack blanked: frames differ between versions.
pub(super) type View = Vec<(String, Vec<u8>)>;

/// One call, as its callee saw it.
#[derive(PartialEq, Eq)]
pub(super) struct Observation {
    /// The callee and its arguments.
    pub call: String,
    pub view: View,
}

/// The state that the callees share during one call of a function under test.
pub(super) struct World {
    /// The memory that everyone sees, by name.
    public: Vec<(String, Range<u64>)>,
    /// The parts of it that `%opaque` rewrites.
    writable: Vec<Range<u64>>,
    mailbox: Option<u64>,
    kept: Vec<Range<u64>>,
    random: Random,
    /// The calls so far, if they are being observed.
    pub observations: Option<Vec<Observation>>,
    /// Why the call was stopped.
    pub complaint: Option<String>,
}

impl World {
    pub fn new(program: &mut Program, observe: bool) -> Self {
        let heap = program.memory().heap().start;
        let far = heap + (1 << 32) - WINDOW..heap + (1 << 32) + WINDOW;
        let mut public = vec![("heap".to_owned(), heap..heap + USED.end)];
        let mut writable = vec![heap..heap + WRITABLE.end, far.clone()];
        public.push((format!("heap+4GiB-{WINDOW}"), far));
        for (name, &start) in program.symbols() {
            public.push((name.clone(), start..start + WINDOW));
            writable.extend((name != "%mailbox").then_some(start..start + WINDOW));
        }
        Self {
            public,
            writable,
            mailbox: program.symbols().get("%mailbox").copied(),
            kept: Vec::new(),
            random: Random(0),
            observations: observe.then(Vec::new),
            complaint: None,
        }
    }

    /// Fills all public memory from `random`, except for an empty mailbox.
    pub fn scramble(&self, memory: &mut Memory, random: &mut Random) {
        self.public.iter().for_each(|(_, range)| rewrite(memory, range, random));
        self.mailbox.and_then(|mailbox| memory.write(mailbox, &[0; 8]));
    }

    /// The public memory.
    pub fn view(&self, memory: &Memory) -> View {
        self.public.iter().map(|(name, range)| (name.clone(), read(memory, range))).collect()
    }

    pub fn answer(&mut self, call: HostCall<'_>) -> Reply {
        let words: Vec<_> = call.arguments.iter().map(word).collect();
        let first = words.first().copied().unwrap_or(0);
        let given = first..first.saturating_add(words.get(1).copied().unwrap_or(0));
        let result = match (call.name, words.as_slice()) {
            ("%__cranelift_throw", &[.., tag, one, two]) => {
                return Reply::Throw { tag: tag as u32, payload: [one, two] };
            }
            // These see nothing but their arguments, so facts that allow can be true of them.
            ("%hash", _) => digest(words.iter().flat_map(|word| word.to_le_bytes())),
            ("%sum", _) => digest(read(call.memory, &given)),
            ("%fill", _) => {
                rewrite(call.memory, &given, &mut Random(given.end - given.start));
                0
            }
            _ => return self.observed(call, &words, given),
        };
        returning(&call, result)
    }

    fn observed(&mut self, call: HostCall<'_>, words: &[u64], given: Range<u64>) -> Reply {
        let letter = self.mailbox.and_then(|mailbox| call.memory.word(mailbox));
        let mut reachable = self.kept.clone();
        reachable.extend(letter.map(|pointer| pointer..pointer.saturating_add(8)));
        // Inlining changes the order of the roots, so they are known only by what they hold.
        let mut roots: Vec<_> =
            call.roots.iter().map(|&(ty, at)| at..at + u64::from(ty.bytes())).collect();
        roots.sort_by_key(|root| read(call.memory, root));
        let (reads, writes) = match call.name {
            "%note" | "%same" => (vec![], vec![]),
            "%peek" | "%keep" => (vec![given.clone()], vec![]),
            "%touch" => (vec![given.clone()], vec![given.clone()]),
            "%gc" => (roots, vec![]),
            "%opaque" | "%may_throw" => (vec![], [&self.writable[..], &reachable].concat()),
            name => {
                self.complaint = Some(format!(
                    "it calls {name}, which the file does not define; the built-in callees are {NAMES}"
                ));
                return Reply::Stop;
            }
        };
        if self.observe(&call, words, reachable.iter().chain(&reads)) >= MAX_CALLS {
            return Reply::Stop;
        }
        writes.iter().for_each(|range| rewrite(call.memory, range, &mut self.random));
        let result = self.random.next();
        match call.name {
            "%same" => return returning(&call, given.start),
            "%gc" => reads.iter().for_each(|root| {
                let moved = result ^ digest(read(call.memory, root));
                rewrite(call.memory, root, &mut Random(moved));
            }),
            "%keep" => self.kept.push(given),
            "%may_throw" if given.start % 2 == 1 => {
                return Reply::Throw { tag: 0, payload: [given.start, result] };
            }
            _ => {}
        }
        returning(&call, result)
    }

    /// Records what a call sees, and says how many have been recorded.
    fn observe<'a>(
        &mut self,
        call: &HostCall<'_>,
        words: &[u64],
        private: impl Iterator<Item = &'a Range<u64>>,
    ) -> usize {
        let Some(mut observations) = self.observations.take() else { return 0 };
        let mut view = self.view(call.memory);
        view.extend(
            private.map(|range| ("a range that it was given".into(), read(call.memory, range))),
        );
        let arguments: Vec<_> = words.iter().map(|&word| describe(call.memory, word)).collect();
        observations
            .push(Observation { call: format!("{}({})", call.name, arguments.join(", ")), view });
        self.observations.insert(observations).len()
    }
}

/// Spells a word so that it reads the same in every version and every run.
pub(super) fn describe(memory: &Memory, word: u64) -> String {
    let from_heap = word.wrapping_sub(memory.heap().start) as i64;
    match from_heap {
        _ if memory.stack().contains(&word) => "a stack address".to_owned(),
        -0x10000..0x10000 => format!("heap{from_heap:+}"),
        _ => (word as i64).to_string(),
    }
}

/// The low 64 bits of a value.
fn word(value: &DataValue) -> u64 {
    let mut bytes = [0; 16];
    value.write_to_slice_le(&mut bytes);
    u128::from_le_bytes(bytes) as u64
}

fn returning(call: &HostCall<'_>, result: u64) -> Reply {
    let bytes = u128::from(result).to_le_bytes();
    let results = call.signature.returns.iter().filter(|param| param.value_type.bytes() <= 16);
    Reply::Return(results.map(|p| DataValue::read_from_slice_le(&bytes, p.value_type)).collect())
}

fn digest(bytes: impl IntoIterator<Item = u8>) -> u64 {
    bytes.into_iter().fold(1, |sum, byte| Random(sum ^ u64::from(byte)).next())
}

fn read(memory: &Memory, range: &Range<u64>) -> Vec<u8> {
    let mut bytes = memory.bytes(range.start, range.end - range.start).unwrap_or_default().to_vec();
    let stack = memory.stack();
    for start in 0..bytes.len() {
        if let Some(window) = bytes[start..].first_chunk_mut()
            && stack.contains(&u64::from_le_bytes(*window))
        {
            *window = [0; 8];
        }
    }
    bytes
}

fn rewrite(memory: &mut Memory, range: &Range<u64>, random: &mut Random) {
    random.fill(memory.bytes_mut(range.start, range.end - range.start).unwrap_or_default());
}
