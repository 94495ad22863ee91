//! One function in the making: its declarations, its palette, and its run of statements.

use super::arena::{DATA, REGIONS, ROOM, VOLATILE_REGION};
use super::dice::Dice;
use super::places::{Base, Cell, Place, Slot};
use super::powers::Powers;
use super::statements::{STATEMENTS, Statement};
use super::{Engine, Plan, Wide};
use crate::Map;
use cranelift_codegen::ir::{
    AliasRegion, AliasRegionData, Block, ExternalName, FuncRef, Function, GlobalValueData,
    InstBuilder, LibCall, MemFlagsData, StackSlotData, StackSlotKey, StackSlotKind, Type,
    UserExternalName, UserFuncName, Value, types,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use memssa::FunctionFacts;

/// How often, in a hundred, one function's accesses have each trait.
pub struct Style {
    pub trapping: u32,
    pub tagged: u32,
    pub aligned: u32,
    pub indexed: u32,
    pub big_endian: u32,
    pub volatile: u32,
    /// How often the offset is at one of its limits.
    pub far: u32,
    /// How often an access strays from the palette.
    pub varied: u32,
}

/// The parameters of every function but `%main`; see [`Callee::signature`](super::Callee::signature).
#[derive(Clone, Copy)]
pub struct Params {
    pub arena: Value,
    pub pointers: [Value; 2],
    pub cell: Value,
    pub narrow: Value,
    pub depth: Value,
}

/// A loop around the current statement.
#[derive(Clone, Copy)]
pub struct Loop {
    pub latch: Block,
    pub exit: Block,
}

pub struct Body<'a, 'dice, 'data> {
    pub b: FunctionBuilder<'a>,
    pub dice: &'a mut Dice<'dice, 'data>,
    pub plan: &'a Plan,
    pub isa: &'a dyn TargetIsa,
    /// This function's position among the callees.
    pub index: usize,
    pub powers: Powers,
    pub facts: &'a mut FunctionFacts,
    pub params: Params,
    pub style: Style,
    pub regions: Vec<AliasRegion>,
    pub callees: Map<usize, FuncRef>,
    pub libcalls: Map<LibCall, FuncRef>,
    pub types: Vec<Type>,
    pub variables: Vec<(Variable, Type)>,
    /// A checksum of what was loaded: the function's result.
    pub sum: Variable,
    pub slots: Vec<Slot>,
    pub bases: Vec<Base>,
    pub cells: Vec<Cell>,
    pub places: Vec<Place>,
    /// Numbers that dominate the current position.
    pub recent: Vec<Value>,
    /// Conditions that do.
    pub conditions: Vec<Value>,
    /// Addresses that do, with their offsets, and the places that they once were.
    pub addresses: Vec<(Place, Value, i32)>,
    /// Indices from 0 to 4: the counters of the enclosing loops, and lengths.
    pub counters: Vec<Value>,
    pub loops: Vec<Loop>,
    statements: Vec<Statement>,
    /// How many more statements there may be.
    budget: u32,
    nesting: u32,
}

/// Has the prologue of `func` load its stack limit from `offset` bytes into its context.
fn limit_stack(func: &mut Function, offset: i32) {
    let base = func.create_global_value(GlobalValueData::VMContext);
    let flags = func.dfg.mem_flags.insert_unchecked(MemFlagsData::new().with_notrap());
    let limit =
        GlobalValueData::Load { base, offset: offset.into(), global_type: types::I64, flags };
    func.stack_limit = Some(func.create_global_value(limit));
}

impl Body<'_, '_, '_> {
    /// Builds callee number `index`.
    pub fn generate(
        plan: &Plan,
        index: usize,
        dice: &mut Dice<'_, '_>,
        isa: &dyn TargetIsa,
    ) -> (Function, FunctionFacts) {
        let callee = &plan.callees[index];
        let name = UserFuncName::testcase(&callee.name);
        let mut func = Function::with_name_signature(name, callee.signature());
        let mut facts = FunctionFacts::default();
        // Each function may number the regions in its own way.
        let first =
            if !plan.shares_regions && dice.percent(60) { dice.up_to(REGIONS - 1) } else { 0 };
        let region = |zone| AliasRegionData {
            user_id: (first + zone) % REGIONS,
            description: "zone".into(),
        };
        let regions: Vec<_> =
            (0..REGIONS).map(|zone| func.dfg.alias_regions.insert(region(zone))).collect();
        if callee.has_stack_limit {
            limit_stack(&mut func, dice.pick(&[0, 8, 16]));
        }
        if callee.replaceable {
            facts.replaceable();
        }

        // The interpreter stops at a run that belies this. Native code would not.
        if plan.engine == Engine::Interpreter && dice.percent(8) {
            facts.accesses_never_trap();
        }
        if callee.has_exclusive {
            facts.exclusive_argument(1);
        }

        let mut context = FunctionBuilderContext::new();
        let mut b = FunctionBuilder::new(&mut func, &mut context);
        let entry = b.create_block();
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        let [arena, p, q, cell, wide, narrow, depth] =
            std::array::from_fn(|i| b.block_params(entry)[i]);
        let is_top = index + 1 == plan.callees.len();
        // Inference learns most from a callee that does little.
        let is_plain = !is_top && dice.percent(50);
        let rarity = if is_plain { 8 } else { 1 };
        // A callee that relies on a region or an alignment cannot be given another address.
        let promises = u32::from(!callee.is_accessor || callee.powers.anything || dice.percent(25));
        let open = u32::from(plan.engine == Engine::Interpreter);
        let mut body = Body {
            sum: b.declare_var(types::I64),
            b,
            plan,
            isa,
            index,
            powers: callee.powers,
            facts: &mut facts,
            params: Params { arena, pointers: [p, q], cell, narrow, depth },
            style: Style {
                trapping: dice.pick(if callee.is_accessor {
                    &[0, 100, 100]
                } else {
                    &[0, 0, 30, 100]
                }),
                tagged: dice.pick(&[0, 60, 100]) * promises,
                aligned: 50 * promises,
                indexed: dice.pick(&[0, 15, 40]),
                big_endian: dice.pick(&[0, 0, 0, 25]) * open,
                volatile: dice.pick(&[0, 0, 0, 0, 0, 10]) * u32::from(callee.powers.acts()),
                far: dice.pick(&[0, 0, 0, 0, 60]),
                varied: dice.pick(&[0, 15, 40]),
            },
            budget: dice.pick(if is_top { &[8, 16, 24, 40] } else { &[1, 3, 6, 12] }),
            statements: (STATEMENTS.iter())
                .filter(|&&(_, _, share)| {
                    share == 100 || (!callee.is_accessor && dice.percent(share / rarity))
                })
                .flat_map(|&(statement, weight, _)| std::iter::repeat_n(statement, weight))
                .collect(),
            dice,
            regions,
            callees: Map::default(),
            libcalls: Map::default(),
            types: Vec::new(),
            variables: Vec::new(),
            slots: Vec::new(),
            bases: Vec::new(),
            cells: Vec::new(),
            places: Vec::new(),
            recent: vec![narrow],
            conditions: Vec::new(),
            addresses: Vec::new(),
            counters: Vec::new(),
            loops: Vec::new(),
            nesting: 0,
        };
        if let Some(focus) = plan.focus.filter(|_| !callee.is_accessor) {
            body.statements.extend([focus; 40]);
            body.budget = body.budget.min(12);
        }
        let wide = if callee.wide == Wide::End { body.length_from(p, wide) } else { wide };
        body.recent.insert(0, wide);
        body.b.def_var(body.sum, wide);
        body.declare_variables();
        if callee.is_accessor && callee.powers.anything {
            body.declare_pointee();
        } else if callee.is_accessor {
            body.declare_arguments();
        } else {
            body.declare_memory(is_plain);
        }
        if callee.powers.keeps && !is_top && body.dice.percent(60) {
            let cell = body.dice.pick(&[Cell::Arena, Cell::Argument]);
            body.store_pointer(cell, p);
        }
        if callee.wide != Wide::Anything {
            body.index_by(wide);
        }
        while body.has_budget() {
            body.statement();
        }
        if callee.is_accessor && body.dice.percent(30) {
            body.trap_through_null();
        }
        body.read_everything_back();
        body.exit();
        body.b.seal_all_blocks();
        body.b.finalize(isa.frontend_config());
        (func, facts)
    }

    pub fn is_open(&self) -> bool {
        self.plan.engine == Engine::Interpreter
    }

    /// The same places through both pointers, which meet if the caller passes one object twice.
    fn declare_arguments(&mut self) {
        self.bases.extend([0, 1].map(Base::Argument));
        for _ in 0..self.dice.pick(&[1, 2]) {
            let place = self.place_in(Base::Argument(0));
            self.places.extend([place, Place { base: Base::Argument(1), ..place }]);
        }
    }

    /// One place behind the pointer in the cell. It takes an index, if the function is given one.
    fn declare_pointee(&mut self) {
        let base = Base::Loaded(Cell::Argument);
        self.bases.push(base);
        self.places.push(Place::at(base, 0, self.types[0]).counted());
    }

    fn declare_memory(&mut self, is_plain: bool) {
        for _ in 0..self.dice.pick(if is_plain { &[0, 0, 1] } else { &[0, 1, 2, 2, 3, 4] }) {
            self.declare_slot();
        }
        let Powers { arguments, fields, anything, .. } = self.powers;
        let optional = [
            (arguments, 80, Base::Argument(0)),
            (arguments, 60, Base::Argument(1)),
            (fields, 30, Base::Field(0)),
            (fields, 20, Base::Field(1)),
            (anything, 20, Base::Data),
            (anything, 15, Base::Constants),
            (anything && self.powers.stops, 20, Base::Heap),
            (self.powers.acts(), 8, Base::Volatile),
        ];
        for (allowed, chance, base) in optional {
            if allowed && self.dice.percent(chance) {
                self.bases.push(base);
            }
        }
        if self.bases.contains(&Base::Volatile) {
            self.facts.volatile_region(self.regions[VOLATILE_REGION as usize]);
        }
        if anything && self.is_open() && self.dice.percent(20) {
            (0..3).for_each(|_| self.declare_symbol());
        }
        if self.bases.is_empty() {
            self.declare_slot();
        }
        if self.powers == Powers::ALL && self.dice.percent(3) {
            self.facts.calls_can_collect();
        }
        if self.powers == Powers::ALL && self.dice.percent(2) {
            self.facts.all_slots_exposed();
        }
        self.declare_pointers();
        for _ in 0..self.dice.pick(&[2, 3, 4, 6]) {
            let place = self.fresh_place();
            self.places.push(place);
        }
    }

    pub fn new_slot(&mut self, size: u32) -> cranelift_codegen::ir::StackSlot {
        self.b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 3))
    }

    fn declare_slot(&mut self) {
        let like = self.slots.last().filter(|_| self.dice.percent(40)).map(|slot| slot.size);
        let size =
            like.unwrap_or_else(|| self.dice.pick(&[8, 4, 16, 24, 32, 32, 12, 48, 1, 7, 80]));
        let has_cell = size.is_multiple_of(8) && self.dice.percent(25);
        let id = self.new_slot(size + 8 * u32::from(has_cell));
        let escapes = size >= ROOM && self.dice.percent(55);
        self.slots.push(Slot { id, size, has_cell, escapes, frozen: false });
        if self.powers == Powers::ALL {
            if self.dice.percent(3) {
                self.facts.exposed_slot(id);
            } else if self.dice.percent(2) {
                self.b.func.sized_stack_slots[id].key = Some(StackSlotKey::new(id.as_u32().into()));
            }
        }
        let number = self.slots.len() - 1;
        if !self.is_open() || self.dice.percent(70) {
            self.initialise(number);
            self.slots[number].frozen = !escapes && self.dice.percent(6);
        }
        self.bases.push(Base::Slot(number));
    }

    fn declare_symbol(&mut self) {
        let (index, colocated) = self.dice.pick(&[(0, true), (1, true), (2, false), (3, false)]);
        // Each function numbers these names in the order in which it meets them.
        let name = self.b.func.declare_imported_user_function(UserExternalName::new(1, index));
        let symbol = self.b.create_global_value(GlobalValueData::Symbol {
            name: ExternalName::User(name),
            offset: self.dice.pick(&[0, 0, 8]).into(),
            colocated,
            tls: false,
        });
        self.bases.push(Base::Symbol(symbol));
    }

    fn has_budget(&self) -> bool {
        self.budget > 0 && !self.dice.is_spent()
    }

    /// Whether there is room for a statement that holds others.
    pub fn can_nest(&self) -> bool {
        self.nesting < 4
    }

    pub fn statement(&mut self) {
        self.budget = self.budget.saturating_sub(1);
        self.dice.pick(&self.statements)(self);
    }

    /// Up to `most` statements.
    pub fn statements(&mut self, most: u32) {
        for _ in 0..self.dice.up_to(most) {
            if self.has_budget() {
                self.statement();
            }
        }
    }

    /// Emits code that does not dominate what follows it.
    pub fn scoped<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        let lengths = [
            self.recent.len(),
            self.conditions.len(),
            self.addresses.len(),
            self.counters.len(),
            self.places.len(),
            self.loops.len(),
        ];
        self.nesting += 1;
        let result = emit(self);
        self.nesting -= 1;
        self.recent.truncate(lengths[0]);
        self.conditions.truncate(lengths[1]);
        self.addresses.truncate(lengths[2]);
        self.counters.truncate(lengths[3]);
        self.places.truncate(lengths[4]);
        self.loops.truncate(lengths[5]);
        result
    }

    /// Makes most of the final state count towards the result.
    fn read_everything_back(&mut self) {
        for place in self.places.clone() {
            if self.dice.percent(50) {
                let value = self.load(place);
                self.observe(value);
            }
        }
        for (variable, _) in self.variables.clone() {
            if self.dice.percent(40) {
                let value = self.b.use_var(variable);
                self.observe(value);
            }
        }
    }

    /// Ends the current block by returning.
    pub fn exit(&mut self) {
        // No pointer to a slot may outlive it.
        if self.powers.keeps && self.slots.iter().any(|slot| slot.escapes) {
            let data = self.b.ins().iadd_imm_s(self.params.arena, i64::from(DATA));
            [Cell::Arena, Cell::Argument]
                .into_iter()
                .for_each(|cell| self.store_pointer(cell, data));
        }
        if self.tail_call() {
            return;
        }
        let mut results = vec![self.b.use_var(self.sum)];
        if self.plan.callees[self.index].returns_pointer {
            results.push(self.dice.pick(&self.params.pointers));
        }
        self.b.ins().return_(&results);
    }
}
