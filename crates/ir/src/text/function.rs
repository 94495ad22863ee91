//! Writes a function.
//!
//! Cranelift's printer drops the flags of `atomic_rmw` and `atomic_cas`, the stack map of
//! `stack_switch` and the names of symbols, and spells dynamic types in a way that its reader
//! rejects. This one mends those, adds the facts, and leaves out value aliases and the comments that
//! repeat constants.

use super::facts::{inst_fact, preamble_facts};
use crate::Map;
use crate::facts::{FunctionFacts, NAMELESS_NAMESPACE};
use alloc::borrow::Cow;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::{self, Write};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::entity::packed_option::ReservedValue;
use cranelift_codegen::ir::{
    Block, ExternalName, Function, GlobalValueData, Inst, InstructionData, Opcode, Type, Value,
};
use cranelift_codegen::write::{write_block_header, write_operands};

/// Cranelift's reader takes block numbers below this.
pub const MAX_BLOCKS: u32 = 100_000;
/// How Cranelift prints a symbol without its name.
pub const NAMELESS: &str = "userextname";

/// Writes a verified function with its facts.
pub fn write_function(func: &Function, facts: &FunctionFacts) -> Printed<String> {
    let (func, numbers) = (&*without_aliases(func), lower_numbers(func)?);
    let mut writer = Writer { func, facts, numbers, out: String::new(), local: EntitySet::new() };
    writer.function()?;
    Ok(writer.out)
}

/// Gives each block whose number is too high for the reader one that is not in use.
fn lower_numbers(func: &Function) -> Printed<Map<u32, u32>> {
    let mut free = (0..MAX_BLOCKS).filter(|&n| !func.layout.is_block_inserted(Block::from_u32(n)));
    let high = func.layout.blocks().map(Block::as_u32).filter(|&number| number >= MAX_BLOCKS);
    let numbers = high.map(|number| Some((number, free.next()?))).collect::<Option<_>>();
    numbers.ok_or_else(|| Unprintable(format!("more than {MAX_BLOCKS} blocks")))
}

/// The function, with each operand that was an alias replaced by its value.
pub fn without_aliases(func: &Function) -> Cow<'_, Function> {
    let mut resolved = Cow::Borrowed(func);
    for inst in func.layout.blocks().flat_map(|block| func.layout.block_insts(block)) {
        if func.dfg.inst_values(inst).any(|value| func.dfg.resolve_aliases(value) != value) {
            resolved.to_mut().dfg.map_inst_values(inst, |value| func.dfg.resolve_aliases(value));
        }
    }
    resolved
}

/// Something in a function that Cranelift's reader could not read back.
#[derive(Debug)]
pub struct Unprintable(pub String);
type Printed<T = ()> = Result<T, Unprintable>;

impl From<fmt::Error> for Unprintable {
    fn from(error: fmt::Error) -> Self {
        Self(error.to_string())
    }
}

struct Writer<'a> {
    func: &'a Function,
    facts: &'a FunctionFacts,
    /// The blocks that are written under another number.
    numbers: Map<u32, u32>,
    out: String,
    /// The values that the current block has defined so far.
    local: EntitySet<Value>,
}

impl Writer<'_> {
    fn function(&mut self) -> Printed {
        let name = readable(self.func.name.to_string())?;
        writeln!(self.out, "function {name}{} {{", self.func.signature)?;
        let bare = self.out.len();
        self.preamble()?;
        for block in &self.func.layout {
            if self.out.len() > bare {
                self.out.push('\n');
            }
            self.block(block)?;
        }
        self.out += "}\n";
        Ok(())
    }

    fn preamble(&mut self) -> Printed {
        let (func, dfg, out) = (self.func, &self.func.dfg, &mut self.out);
        for (slot, data) in &func.sized_stack_slots {
            writeln!(out, "    {slot} = {data}")?;
        }
        for (region, data) in dfg.alias_regions.iter() {
            let description = data.description.replace('"', "'");
            writeln!(out, "    {region} = {} \"{description}\"", data.user_id)?;
        }
        for (global, data) in &func.global_values {
            let mut text = data.display(&dfg.mem_flags).to_string();
            if let GlobalValueData::Symbol { name, .. } = data {
                text = text.replacen(&name.display(None).to_string(), &spell(func, name)?, 1);
            }
            writeln!(out, "    {global} = {text}")?;
        }
        for (ty, data) in &dfg.dynamic_types {
            writeln!(out, "    {ty} = {}*{}", data.base_vector_ty, data.dynamic_scale)?;
        }
        for (slot, data) in &func.dynamic_stack_slots {
            writeln!(out, "    {slot} = {data}")?;
        }
        for (signature, data) in &dfg.signatures {
            writeln!(out, "    {signature} = {data}")?;
        }
        // The reader fills gaps in the numbering with callees that have no signature.
        for (callee, data) in dfg.ext_funcs.iter().filter(|f| !f.1.signature.is_reserved_value()) {
            let colocated = if data.colocated { "colocated " } else { "" };
            let patchable = if data.patchable { "patchable " } else { "" };
            let name = spell(func, &data.name)?;
            writeln!(out, "    {callee} = {colocated}{patchable}{name} {}", data.signature)?;
        }
        for (constant, data) in dfg.constants.iter() {
            writeln!(out, "    {constant} = {data}")?;
        }
        if let Some(limit) = func.stack_limit {
            writeln!(out, "    stack_limit = {limit}")?;
        }
        for fact in preamble_facts(func, self.facts) {
            writeln!(out, "    {fact}")?;
        }
        Ok(())
    }

    fn block(&mut self, block: Block) -> Printed {
        let func = self.func;
        let params = func.dfg.block_params(block);
        if let Some(param) = params.iter().find(|&&v| func.dfg.value_type(v).is_dynamic_vector()) {
            return Err(Unprintable(format!("{param}, a block parameter with a dynamic type")));
        }
        let start = self.out.len();
        write_block_header(&mut self.out, func, block, 4)?;
        self.renumber(start)?;
        self.local.extend(params.iter().copied());
        func.layout.block_insts(block).try_for_each(|inst| self.inst(inst))?;

        let results = func.layout.block_insts(block).flat_map(|inst| func.dfg.inst_results(inst));
        for &value in results.chain(params) {
            self.local.remove(value);
        }
        Ok(())
    }

    fn inst(&mut self, inst: Inst) -> Printed {
        let (func, dfg) = (self.func, &self.func.dfg);
        self.out += "    ";
        self.list("<", func.debug_tags.get(inst), "> ")?;
        if !func.srcloc(inst).is_default() {
            write!(self.out, "{} ", func.srcloc(inst))?;
        }
        self.list("", dfg.inst_results(inst), " = ")?;
        write!(self.out, "{}", dfg.insts[inst].opcode())?;
        if self.needs_type(inst) {
            self.type_suffix(dfg.ctrl_typevar(inst))?;
        }
        if let InstructionData::AtomicRmw { flags, .. } | InstructionData::AtomicCas { flags, .. } =
            dfg.insts[inst]
        {
            write!(self.out, "{}", dfg.mem_flags[flags])?;
        }
        let start = self.out.len();
        write_operands(&mut self.out, dfg, inst)?;
        let operands = self.out[start..].split(';').next().unwrap_or_default();
        self.out.truncate(start + operands.trim_end().len());
        self.renumber(start)?;
        if dfg.insts[inst].opcode() == Opcode::StackSwitch {
            let entries = dfg.user_stack_map_entries(inst).unwrap_or_default().iter();
            let entries: Vec<_> =
                entries.map(|at| format!("{} @ {}+{}", at.ty, at.slot, at.offset)).collect();
            self.list(", stack_map=[", &entries, "]")?;
        }
        if let Some(fact) = inst_fact(func, self.facts, inst) {
            write!(self.out, "  {fact}")?;
        }
        self.out.push('\n');
        self.local.extend(dfg.inst_results(inst).iter().copied());
        Ok(())
    }

    /// Changes the numbers of blocks in what has been written from `start` on.
    fn renumber(&mut self, start: usize) -> fmt::Result {
        if self.numbers.is_empty() {
            return Ok(());
        }
        let text = self.out.split_off(start);
        let mut parts = text.split("block");
        self.out.extend(parts.next());
        parts.try_for_each(|part| {
            let rest = part.trim_start_matches(|c: char| c.is_ascii_digit());
            let old = part[..part.len() - rest.len()].parse::<u32>().ok();
            match old.and_then(|old| self.numbers.get(&old)) {
                Some(new) => write!(self.out, "block{new}{rest}"),
                None => write!(self.out, "block{part}"),
            }
        })
    }

    /// Writes `items` between `open` and `close`, or nothing if there are none.
    fn list(&mut self, open: &str, items: &[impl fmt::Display], close: &str) -> fmt::Result {
        let Some((first, rest)) = items.split_first() else { return Ok(()) };
        write!(self.out, "{open}{first}")?;
        rest.iter().try_for_each(|item| write!(self.out, ", {item}"))?;
        self.out.write_str(close)
    }

    /// As in Cranelift, the type is left out only if an operand from the same block gives it.
    fn needs_type(&self, inst: Inst) -> bool {
        let data = &self.func.dfg.insts[inst];
        let constraints = data.opcode().constraints();
        let inferred = constraints.use_typevar_operand()
            && (data.typevar_operand(&self.func.dfg.value_lists))
                .is_some_and(|operand| self.local.contains(operand));
        constraints.is_polymorphic() && !inferred
    }

    fn type_suffix(&mut self, ty: Type) -> Printed {
        if !ty.is_dynamic_vector() {
            return Ok(write!(self.out, ".{ty}")?);
        }
        let (name, _) = (self.func.dfg.dynamic_types.iter())
            .find(|(_, data)| data.concrete() == Some(ty))
            .ok_or_else(|| Unprintable(format!("the type {ty}, which has no `dt` declaration")))?;
        Ok(write!(self.out, ".{name}")?)
    }
}

fn spell(func: &Function, name: &ExternalName) -> Printed<String> {
    if let ExternalName::User(reference) = name {
        return Ok(match func.params.user_named_funcs().get(*reference) {
            Some(user) if user.namespace == NAMELESS_NAMESPACE => {
                format!("{NAMELESS}{}", user.index)
            }
            Some(user) => user.to_string(),
            None => reference.to_string(),
        });
    }
    readable(name.display(None).to_string())
}

fn readable(name: String) -> Printed<String> {
    let text = name.strip_prefix('%').unwrap_or_default();
    match text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        true => Ok(name),
        false => Err(Unprintable(format!("`{name}`: a name has only letters, digits and `_`"))),
    }
}
