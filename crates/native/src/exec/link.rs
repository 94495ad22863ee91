//! Compiles functions and links them into a [`Program`].
//!
//! cranelift-jit cannot link for another architecture, so this does: without position-independent
//! code, the two back ends use only a handful of relocations.

use super::emulator::Emulator;
use super::frames::{Code, Placed};
use super::libcalls::{self, Routine};
use super::program::Import;
use super::registers::Abi;
use super::saved::saved_registers;
use super::{Cpu, Memory, Program, availability, glue, is_host};
use crate::Compiled;
use crate::compile::spell;
use crate::line::{self, RelocTarget};
use anyhow::{Context, Result, bail, ensure};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExternalName, Function, LibCall, Signature};
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};
use std::collections::{BTreeMap, HashMap};

/// A function that [`Program::call`] can call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry(pub(super) usize);

/// Gathers the functions of a [`Program`].
///
/// A callee that is not defined becomes an import, which the host answers. Any other name becomes
/// a symbol of [`SYMBOL_BYTES`](super::SYMBOL_BYTES) zeros.
pub struct Linker {
    isa: OwnedTargetIsa,
    /// The machine code, which starts with the routine [`glue::PAUSE`].
    text: Vec<u8>,
    placed: Vec<Placed>,
    /// For each of `placed` that has been resolved, what each of its relocations names.
    targets: Vec<Vec<Target>>,
    imports: Vec<Import>,
    stubs: HashMap<(String, Signature), usize>,
    libcalls: HashMap<(LibCall, Signature), usize>,
    trampolines: HashMap<Signature, usize>,
    symbols: BTreeMap<String, u64>,
}

#[derive(Clone, Copy)]
enum Target {
    /// An offset in the text.
    Text(u64),
    Symbol(u64),
}

impl Linker {
    /// Starts a program for `isa`. The error is [`Unavailable`](super::Unavailable) if this
    /// machine could not run it.
    pub fn new(isa: &dyn TargetIsa) -> Result<Self> {
        availability(isa)?;
        let abi = Abi::of(isa);
        Ok(Self {
            isa: linkable(isa, &[("opt_level", "none"), ("enable_verifier", "false")])?,
            text: [abi.undefined, abi.ret].concat(),
            placed: Vec::new(),
            targets: Vec::new(),
            imports: Vec::new(),
            stubs: HashMap::new(),
            libcalls: HashMap::new(),
            trampolines: HashMap::new(),
            symbols: BTreeMap::new(),
        })
    }

    /// Compiles verified functions that may call each other by name, and gives an entry for each.
    ///
    /// Each call adds a unit with names of its own, so that one program can hold the same functions
    /// twice, with the same imports, symbols and heap. `isa` may differ from the linker's in its
    /// optimisation level. After an error the linker must not be used.
    pub fn add<'a>(
        &mut self,
        isa: &dyn TargetIsa,
        functions: impl IntoIterator<Item = &'a Function>,
    ) -> Result<Vec<Entry>> {
        let isa = linkable(isa, &[])?;
        let (mut entries, mut names) = (Vec::new(), HashMap::new());
        for func in functions {
            let compiled = Compiled::new(with_libcalls_apart(func), &*isa)?;
            let index = self.place(compiled, func.signature.clone())?;
            names.entry(func.name.to_string()).or_insert(index);
            entries.push(Entry(index));
        }
        for &Entry(index) in &entries {
            let signature = self.placed[index].signature.clone();
            if !self.trampolines.contains_key(&signature) {
                let trampoline = self.place_glue(glue::trampoline(&signature))?;
                self.trampolines.insert(signature, trampoline);
            }
        }
        // Resolving a name may place more glue, which then needs resolving in turn.
        while let Some(placed) = self.placed.get(self.targets.len()) {
            let (start, references) = (placed.start, references(&placed.compiled));
            let targets = references.into_iter().map(|name| self.resolve(name, start, &names));
            let targets = targets.collect::<Result<_>>()?;
            self.targets.push(targets);
        }
        Ok(entries)
    }

    fn place(&mut self, compiled: Compiled, signature: Signature) -> Result<usize> {
        let saved = saved_registers(&compiled.code, &*self.isa)?;
        let alignment = line::alignment(&compiled.code).max(16) as usize;
        self.text.resize(self.text.len().next_multiple_of(alignment), 0);
        let start = self.text.len() as u64;
        self.text.extend_from_slice(compiled.code.code_buffer());
        self.placed.push(Placed { start, compiled, signature, saved });
        Ok(self.placed.len() - 1)
    }

    fn place_glue(&mut self, func: Function) -> Result<usize> {
        let signature = func.signature.clone();
        self.place(Compiled::new(func, &*self.isa)?, signature)
    }

    fn resolve(
        &mut self,
        reference: Reference,
        start: u64,
        defined: &HashMap<String, usize>,
    ) -> Result<Target> {
        let index = match reference {
            Reference::Own(offset) => return Ok(Target::Text(start + offset)),
            Reference::Pause => return Ok(Target::Text(0)),
            Reference::LibCall(call, signature) => self.libcall(call, signature)?,
            Reference::Named(name, _) if defined.contains_key(&name) => defined[&name],
            Reference::Named(name, Some(signature)) => self.import(name, signature, None)?,
            Reference::Named(name, None) => {
                let next = self.symbols.len() as u64;
                return Ok(Target::Symbol(*self.symbols.entry(name).or_insert(next)));
            }
        };
        Ok(Target::Text(self.placed[index].start))
    }

    fn libcall(&mut self, call: LibCall, declared: Option<Signature>) -> Result<usize> {
        let signature = (declared.or_else(|| libcalls::usual_signature(call)))
            .with_context(|| format!("cannot link %{call}"))?;
        if let Some(&known) = self.libcalls.get(&(call, signature.clone())) {
            return Ok(known);
        }
        let refusal = || format!("cannot link %{call} with the signature {signature}");
        let index = match libcalls::routine(call, &signature).with_context(refusal)? {
            Routine::Compiled(func) => self.place_glue(*func),
            Routine::Hosted => self.import(format!("%{call}"), signature.clone(), Some(call)),
        };
        let index = index.with_context(refusal)?;
        self.libcalls.insert((call, signature), index);
        Ok(index)
    }

    fn import(
        &mut self,
        name: String,
        signature: Signature,
        libcall: Option<LibCall>,
    ) -> Result<usize> {
        let key = (name, signature);
        if let Some(&known) = self.stubs.get(&key) {
            return Ok(known);
        }
        let stub = self.place_glue(glue::stub(self.imports.len(), &key.1))?;
        self.imports.push(Import { name: key.0.clone(), signature: key.1.clone(), libcall, stub });
        self.stubs.insert(key, stub);
        Ok(stub)
    }

    /// Maps the program, and starts an emulator if it needs one.
    pub fn load(mut self) -> Result<Program> {
        let shared = (!is_host(&*self.isa)).then(tempfile::tempfile).transpose()?;
        let mut memory =
            Memory::new(self.text.len() as u64, self.symbols.len() as u64, shared.as_ref())?;
        for (Placed { start, compiled, .. }, targets) in self.placed.iter().zip(&self.targets) {
            for (reloc, target) in compiled.code.buffer.relocs().iter().zip(targets) {
                let offset = start + u64::from(reloc.offset);
                let target = match *target {
                    Target::Text(offset) => memory.code() + offset,
                    Target::Symbol(index) => memory.symbol(index),
                };
                let (site, target) =
                    (memory.code() + offset, target.wrapping_add_signed(reloc.addend));
                patch(&mut self.text[offset as usize..], reloc.kind, site, target)
                    .with_context(|| format!("cannot link {}", compiled.func.name))?;
            }
        }
        memory.install(&self.text)?;
        let cpu: Box<dyn Cpu> = match shared {
            Some(file) => Box::new(Emulator::start(&memory, file)?),
            #[cfg(target_os = "linux")]
            None => Box::new(super::local::Local::default()),
            #[cfg(not(target_os = "linux"))]
            None => bail!("running code needs Linux"),
        };
        Ok(Program {
            cpu,
            abi: Abi::of(&*self.isa),
            code: Code { base: memory.code(), placed: self.placed },
            symbols: self.symbols.into_iter().map(|(name, at)| (name, memory.symbol(at))).collect(),
            imports: self.imports,
            trampolines: self.trampolines,
            memory,
        })
    }
}

/// Joins a libcall's name to the callee that declares it. No name in a file holds it.
const DECLARATION: char = '@';

/// `func` with a name of its own for each libcall that it declares. A relocation holds only a name,
/// and two declarations may differ in their convention.
fn with_libcalls_apart(func: &Function) -> Function {
    let mut func = func.clone();
    for (callee, data) in func.dfg.ext_funcs.iter_mut() {
        if let ExternalName::LibCall(call) = data.name {
            data.name = ExternalName::testcase(format!("{call}{DECLARATION}{callee}"));
        }
    }
    func
}

/// What a relocation names.
enum Reference {
    /// An offset in its own function.
    Own(u64),
    Pause,
    /// A libcall, with its signature unless the back end makes the call of its own accord.
    LibCall(LibCall, Option<Signature>),
    /// A name, with its signature if the function declares it as a callee.
    Named(String, Option<Signature>),
}

fn references(Compiled { func, code }: &Compiled) -> Vec<Reference> {
    let reference = |target: &RelocTarget| match target {
        line::Inside(place) => Reference::Own(line::offset(*place).into()),
        RelocTarget::ExternalName(name) => match name {
            ExternalName::LibCall(call) => Reference::LibCall(*call, None),
            ExternalName::TestCase(text) if text.raw() == glue::PAUSE.as_bytes() => {
                Reference::Pause
            }
            _ => {
                let callee = func.dfg.ext_funcs.values().find(|callee| callee.name == *name);
                let signature = callee.and_then(|callee| func.dfg.signatures.get(callee.signature));
                let name = spell(func, name);
                match name.split_once(DECLARATION).and_then(|(call, _)| call[1..].parse().ok()) {
                    Some(call) => Reference::LibCall(call, signature.cloned()),
                    None => Reference::Named(name, signature.cloned()),
                }
            }
        },
    };
    code.buffer.relocs().iter().map(|reloc| reference(&reloc.target)).collect()
}

/// A copy of `isa` whose code needs no global offset table, says where it saves registers, and makes
/// its own libcalls in one convention.
fn linkable(isa: &dyn TargetIsa, changes: &[(&str, &str)]) -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    for flag in isa.flags().iter() {
        flags.set(flag.name, &flag.value_string())?;
    }
    let fixed = [("is_pic", "false"), ("unwind_info", "true"), ("libcall_call_conv", "system_v")];
    for (name, value) in fixed.iter().chain(changes) {
        flags.set(name, value)?;
    }
    let mut builder = isa::lookup(isa.triple().clone())?;
    for flag in isa.isa_flags() {
        builder.set(flag.name, &flag.value_string())?;
    }
    Ok(builder.finish(Flags::new(flags))?)
}

/// Makes the `code` at address `site` refer to `target`.
fn patch(code: &mut [u8], kind: Reloc, site: u64, target: u64) -> Result<()> {
    let distance = target.wrapping_sub(site) as i64;
    let signed = |value: i64, bits: u32| {
        ensure!(matches!(value >> (bits - 1), 0 | -1), "a symbol's offset is out of range");
        Ok(value as u64 & ((1 << bits) - 1))
    };
    let (bits, length) = match kind {
        Reloc::Abs8 => (target, 8),
        Reloc::X86PCRel4 | Reloc::X86CallPCRel4 => (signed(distance, 32)?, 4),
        Reloc::Arm64Call => (signed(distance >> 2, 26)?, 4),
        Reloc::Aarch64AdrPrelPgHi21 => {
            let pages = signed((target >> 12) as i64 - (site >> 12) as i64, 21)?;
            ((pages & 3) << 29 | pages >> 2 << 5, 4)
        }
        Reloc::Aarch64AddAbsLo12Nc => ((target & 0xfff) << 10, 4),
        _ => bail!("the relocation {kind} is not supported"),
    };
    // Cranelift leaves the field zero.
    code[..length].iter_mut().zip(bits.to_le_bytes()).for_each(|(byte, bits)| *byte |= bits);
    Ok(())
}
