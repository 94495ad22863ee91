//! From functions and statements to CLIF, for any `Module`.
//!
//! An aggregate is passed as the address of a copy, and returned through a first, hidden parameter.

use crate::ast::{Block, Expr, Function, Statement};
use crate::types::Type;
use anyhow::{Context as _, Result, bail, ensure};
use cranelift_codegen::ir::{
    self, AbiParam, InstBuilder, MemFlagsData, Signature, SourceLoc, StackSlot, StackSlotData,
    StackSlotKind, TrapCode, Value, types::I64,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{FuncId, Linkage, Module};
use std::collections::HashMap;

const MISSING_RETURN: TrapCode = TrapCode::unwrap_user(1);
const MAX_VARIABLE_BYTES: u32 = 1 << 20;

/// Defines every function in `module`, and gives `main`.
pub fn compile(program: &[Function], module: &mut dyn Module) -> Result<FuncId> {
    let mut functions = HashMap::new();
    for function in program {
        let signature = signature(function, module);
        let id = module.declare_function(&function.name, Linkage::Local, &signature)?;
        functions.insert(function.name.as_str(), (id, function));
    }
    let (mut ctx, mut buffers) = (module.make_context(), FunctionBuilderContext::new());
    for function in program {
        ctx.func.signature = signature(function, module);
        let builder = FunctionBuilder::new(&mut ctx.func, &mut buffers);
        let variables = Vec::new();
        Codegen { builder, module, functions: &functions, function, variables }.body()?;
        module.define_function(functions[function.name.as_str()].0, &mut ctx)?;
        module.clear_context(&mut ctx);
    }
    match functions.get("main") {
        Some(&(id, main)) if main.params.is_empty() && main.result == Some(Type::Int) => Ok(id),
        _ => bail!("there is no `fn main() -> int`"),
    }
}

fn signature(function: &Function, module: &dyn Module) -> Signature {
    let mut signature = module.make_signature();
    match &function.result {
        Some(ty) if ty.is_aggregate() => signature.params.push(AbiParam::new(I64)),
        Some(ty) => signature.returns.push(AbiParam::new(ty.clif())),
        None => {}
    }
    signature.params.extend(function.params.iter().map(|(_, ty)| AbiParam::new(ty.clif())));
    signature
}

/// Translates one function.
pub struct Codegen<'a> {
    pub builder: FunctionBuilder<'a>,
    pub module: &'a mut dyn Module,
    pub functions: &'a HashMap<&'a str, (FuncId, &'a Function)>,
    function: &'a Function,
    /// Those in scope, the innermost last.
    pub variables: Vec<(&'a str, StackSlot, Type)>,
}

impl<'a> Codegen<'a> {
    fn body(mut self) -> Result<()> {
        let entry = self.builder.create_block();
        self.builder.append_block_params_for_function_params(entry);
        self.builder.switch_to_block(entry);
        let arguments = self.builder.block_params(entry).to_vec();
        for ((name, ty), &argument) in self.function.params.iter().rev().zip(arguments.iter().rev())
        {
            let address = self.declare(name, ty)?;
            self.write(address, argument, ty);
        }
        self.block(&self.function.body)?;
        match self.function.result {
            Some(_) => self.builder.ins().trap(MISSING_RETURN),
            None => self.builder.ins().return_(&[]),
        };
        self.builder.seal_all_blocks();
        self.builder.finalize(self.module.target_config());
        Ok(())
    }

    fn block(&mut self, block: &'a Block) -> Result<()> {
        let outer = self.variables.len();
        for (line, statement) in block {
            self.builder.set_srcloc(SourceLoc::new(*line));
            self.statement(statement).with_context(|| format!("line {line}"))?;
        }
        self.variables.truncate(outer);
        Ok(())
    }

    fn statement(&mut self, statement: &'a Statement) -> Result<()> {
        match statement {
            Statement::Let(name, value) => {
                let (value, ty) = self.value(value)?;
                let address = self.declare(name, &ty)?;
                self.write(address, value, &ty);
            }
            Statement::Zeroed(name, ty) => {
                let (address, config) = (self.declare(name, ty)?, self.module.target_config());
                let flags = MemFlagsData::trusted();
                self.builder.emit_small_memset(config, address, 0, ty.size().into(), 8, flags);
            }
            Statement::Assign(target, value) => {
                let (address, ty) = self.place(target)?;
                let value = self.value_of_type(value, &ty)?;
                self.write(address, value, &ty);
            }
            Statement::Evaluate(Expr::Call(name, arguments)) => drop(self.call(name, arguments)?),
            Statement::Evaluate(_) => bail!("only a call can stand alone"),
            Statement::If(condition, then, otherwise) => {
                let [yes, no, after] = [(); 3].map(|()| self.builder.create_block());
                self.branch(condition, yes, no)?;
                self.arm(yes, then, after)?;
                self.arm(no, otherwise, after)?;
                self.builder.switch_to_block(after);
            }
            Statement::While(condition, body) => {
                let [header, inside, after] = [(); 3].map(|()| self.builder.create_block());
                self.builder.ins().jump(header, &[]);
                self.builder.switch_to_block(header);
                self.branch(condition, inside, after)?;
                self.arm(inside, body, header)?;
                self.builder.switch_to_block(after);
            }
            Statement::Return(value) => self.leave(value.as_ref())?,
        }
        Ok(())
    }

    fn branch(&mut self, condition: &Expr, yes: ir::Block, no: ir::Block) -> Result<()> {
        let condition = self.value_of_type(condition, &Type::Int)?;
        self.builder.ins().brif(condition, yes, &[], no, &[]);
        Ok(())
    }

    fn arm(&mut self, start: ir::Block, body: &'a Block, next: ir::Block) -> Result<()> {
        self.builder.switch_to_block(start);
        self.block(body)?;
        self.builder.ins().jump(next, &[]);
        Ok(())
    }

    fn leave(&mut self, value: Option<&Expr>) -> Result<()> {
        let mut results = Vec::new();
        match (value, &self.function.result) {
            (Some(value), Some(ty)) if ty.is_aggregate() => {
                let value = self.value_of_type(value, ty)?;
                let entry = self.builder.func.layout.entry_block().expect("it was made first");
                self.write(self.builder.block_params(entry)[0], value, ty);
            }
            (Some(value), Some(ty)) => results.push(self.value_of_type(value, ty)?),
            (None, None) => {}
            _ => bail!("this `return` does not fit `{}`", self.function.name),
        }
        self.builder.ins().return_(&results);
        let unreachable = self.builder.create_block();
        self.builder.switch_to_block(unreachable);
        Ok(())
    }

    /// Brings a new variable into scope, and gives its address.
    fn declare(&mut self, name: &'a str, ty: &Type) -> Result<Value> {
        let slot = self.slot(ty)?;
        self.variables.push((name, slot, ty.clone()));
        Ok(self.builder.ins().stack_addr(I64, slot, 0))
    }

    /// The address of new space for a `ty`.
    pub fn temporary(&mut self, ty: &Type) -> Result<Value> {
        let slot = self.slot(ty)?;
        Ok(self.builder.ins().stack_addr(I64, slot, 0))
    }

    fn slot(&mut self, ty: &Type) -> Result<StackSlot> {
        ensure!(ty.size() <= MAX_VARIABLE_BYTES, "{ty} is too large for the stack");
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, ty.size(), 3);
        Ok(self.builder.create_sized_stack_slot(data))
    }

    /// Stores a scalar at `address`, or copies an aggregate there.
    pub fn write(&mut self, address: Value, value: Value, ty: &Type) {
        let (config, flags) = (self.module.target_config(), MemFlagsData::trusted());
        if ty.is_aggregate() {
            let size = ty.size().into();
            self.builder.emit_small_memory_copy(config, address, value, size, 8, 8, false, flags);
        } else {
            self.builder.ins().store(flags, value, address, 0);
        }
    }
}
