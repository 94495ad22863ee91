//! Gives everything that a callee's instructions name its counterpart in the caller.

use alloc::vec::Vec;
use cranelift_codegen::ir::instructions::InstructionMapper;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, Constant, DynamicStackSlot, ExceptionTable, ExceptionTableData,
    ExceptionTableItem, ExtFuncData, ExternalName, FuncRef, Function, GlobalValue, GlobalValueData,
    Immediate, JumpTable, JumpTableData, MemFlags, SigRef, StackSlot, Value, ValueList,
};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};
use memssa_ir::facts::{FunctionFacts, Inlinable, function_tables};
use memssa_ir::{Map, Target, flags, recycle};
use smallvec::SmallVec;

/// Cranelift has room for only so many sets of flags, so past this many the regions are dropped.
const MAX_FLAGS_WITH_REGIONS: usize = 8192;

/// The counterparts made so far.
#[derive(Default)]
pub struct Names {
    /// These are new for each call.
    pub values: SecondaryMap<Value, PackedOption<Value>>,
    pub blocks: SecondaryMap<Block, PackedOption<Block>>,
    pub slots: SecondaryMap<StackSlot, PackedOption<StackSlot>>,
    flags: SecondaryMap<MemFlags, Option<MemFlags>>,
    /// These serve every call through one reference of the caller's.
    callees: Map<(FuncRef, FuncRef), FuncRef>,
    signatures: Map<(FuncRef, SigRef), SigRef>,
    symbols: Map<(FuncRef, GlobalValue), GlobalValue>,
}

impl Names {
    pub fn start_caller(&mut self) {
        recycle(&mut self.callees);
        recycle(&mut self.signatures);
        recycle(&mut self.symbols);
    }

    pub fn start_call(&mut self, callee: &Function) {
        self.values.clear();
        self.values.resize(callee.dfg.num_values());
        self.blocks.clear();
        self.slots.clear();
        self.flags.clear();
    }
}

/// Copies from one callee into one caller.
pub struct Renamer<'a> {
    pub func: &'a mut Function,
    pub facts: &'a mut FunctionFacts,
    pub body: &'a Inlinable,
    /// The caller's reference to it.
    pub callee: FuncRef,
    pub names: &'a mut Names,
    pub keeps_regions: bool,
    pub target: Target,
    /// The handlers of the call, which come after the callee's own.
    pub handlers: Option<ExceptionTable>,
}

impl Renamer<'_> {
    /// Functions and data share one table of names in each function.
    fn name(&mut self, name: &ExternalName) -> ExternalName {
        match *name {
            ExternalName::User(theirs) => {
                let name = self.body.func.params.user_named_funcs()[theirs].clone();
                ExternalName::User(self.func.declare_imported_user_function(name))
            }
            _ => name.clone(),
        }
    }

    /// Whether what is near the callee is near the caller too.
    fn is_near(&self) -> bool {
        self.func.dfg.ext_funcs[self.callee].colocated
    }

    /// A table with `items`, and then a copy of the call's handlers.
    pub fn table_with(
        &mut self,
        signature: SigRef,
        normal: BlockCall,
        mut items: Vec<ExceptionTableItem>,
    ) -> ExceptionTable {
        let dfg = &mut self.func.stencil.dfg;
        if let Some(handlers) = self.handlers {
            items.extend(dfg.exception_tables[handlers].deep_clone(&mut dfg.value_lists).items());
        }
        dfg.exception_tables.push(ExceptionTableData::new(signature, normal, items))
    }
}

impl InstructionMapper for Renamer<'_> {
    #[inline]
    fn map_value(&mut self, value: Value) -> Value {
        let value = self.names.values[value]
            .expand()
            .or_else(|| self.names.values[self.body.func.dfg.resolve_aliases(value)].expand());
        value.expect("a definition is copied before its uses")
    }

    fn map_value_list(&mut self, list: ValueList) -> ValueList {
        let theirs = list.as_slice(&self.body.func.dfg.value_lists);
        let ours: SmallVec<[Value; 8]> =
            theirs.iter().map(|&value| self.map_value(value)).collect();
        ValueList::from_slice(&ours, &mut self.func.dfg.value_lists)
    }

    fn map_global_value(&mut self, theirs: GlobalValue) -> GlobalValue {
        if let Some(&known) = self.names.symbols.get(&(self.callee, theirs)) {
            return known;
        }
        let mut data = self.body.func.global_values[theirs].clone();
        if let GlobalValueData::Symbol { name, colocated, .. } = &mut data {
            *name = self.name(name);
            *colocated &= self.is_near();
        }
        let ours = self.func.create_global_value(data);
        self.names.symbols.insert((self.callee, theirs), ours);
        ours
    }

    fn map_jump_table(&mut self, table: JumpTable) -> JumpTable {
        let theirs = self.body.func.dfg.jump_tables[table].all_branches();
        let ours: Vec<_> = theirs.iter().map(|&edge| self.map_block_call(edge)).collect();
        self.func.create_jump_table(JumpTableData::new(ours[0], &ours[1..]))
    }

    fn map_exception_table(&mut self, table: ExceptionTable) -> ExceptionTable {
        use ExceptionTableItem::*;
        let theirs = &self.body.func.dfg.exception_tables[table];
        let (signature, normal) =
            (self.map_sig_ref(theirs.signature()), self.map_block_call(*theirs.normal_return()));
        let items = theirs.items().map(|item| match item {
            Tag(tag, edge) => Tag(tag, self.map_block_call(edge)),
            Default(edge) => Default(self.map_block_call(edge)),
            Context(value) => Context(self.map_value(value)),
        });
        let items = items.collect();
        self.table_with(signature, normal, items)
    }

    fn map_block_call(&mut self, edge: BlockCall) -> BlockCall {
        let pool = &self.body.func.dfg.value_lists;
        let arguments =
            edge.args(pool).map(|argument| argument.map_value(|value| self.map_value(value)));
        let arguments: SmallVec<[BlockArg; 8]> = arguments.collect();
        let block = self.map_block(edge.block(pool));
        self.func.dfg.block_call(block, &arguments)
    }

    fn map_block(&mut self, block: Block) -> Block {
        self.names.blocks[block].expect("every reachable block has been made")
    }

    fn map_func_ref(&mut self, theirs: FuncRef) -> FuncRef {
        if let Some(&known) = self.names.callees.get(&(self.callee, theirs)) {
            return known;
        }
        let data = &self.body.func.dfg.ext_funcs[theirs];
        let (name, signature) = (self.name(&data.name), self.map_sig_ref(data.signature));
        let colocated =
            data.colocated && (self.is_near() || data.patchable || self.target.calls_host_if_far());
        let ours = self.func.import_function(ExtFuncData { name, signature, colocated, ..*data });
        if let Some(facts) = function_tables(&self.body.facts).callees.get(&theirs) {
            self.facts.callee(ours, facts.clone());
        }
        self.names.callees.insert((self.callee, theirs), ours);
        ours
    }

    fn map_sig_ref(&mut self, theirs: SigRef) -> SigRef {
        *self.names.signatures.entry((self.callee, theirs)).or_insert_with(|| {
            let ours = self.func.import_signature(self.body.func.dfg.signatures[theirs].clone());
            if let Some(facts) = function_tables(&self.body.facts).signatures.get(&theirs) {
                self.facts.signature(ours, facts.clone());
            }
            ours
        })
    }

    fn map_stack_slot(&mut self, slot: StackSlot) -> StackSlot {
        // One with no size is made only if something still names it.
        let data = &self.body.func.sized_stack_slots[slot];
        let ours = self.names.slots[slot]
            .expand()
            .unwrap_or_else(|| self.func.create_sized_stack_slot(data.clone()));
        self.names.slots[slot] = ours.into();
        ours
    }

    fn map_dynamic_stack_slot(&mut self, _: DynamicStackSlot) -> DynamicStackSlot {
        unreachable!("a body with dynamic vectors is not kept")
    }

    fn map_constant(&mut self, constant: Constant) -> Constant {
        self.func.dfg.constants.insert(self.body.func.dfg.constants.get(constant).clone())
    }

    fn map_immediate(&mut self, immediate: Immediate) -> Immediate {
        self.func.dfg.immediates.push(self.body.func.dfg.immediates[immediate].clone())
    }

    fn map_mem_flags(&mut self, theirs: MemFlags) -> MemFlags {
        *self.names.flags[theirs].get_or_insert_with(|| {
            let (dfg, data) = (&self.body.func.dfg, self.body.func.dfg.mem_flags[theirs]);
            let has_room = !self.func.dfg.mem_flags.is_valid(MemFlags::new(MAX_FLAGS_WITH_REGIONS));
            let region = data.alias_region().filter(|_| self.keeps_regions && has_room);
            let region = region.map(|region| {
                self.func.dfg.alias_regions.insert(dfg.alias_regions[region].clone())
            });
            self.func.dfg.mem_flags.insert_unchecked(flags::inlined(data, region))
        })
    }
}
