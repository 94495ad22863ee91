//! From expressions to CLIF, checking their types on the way.

use crate::ast::Expr;
use crate::codegen::Codegen;
use crate::types::Type;
use anyhow::{Context as _, Result, bail, ensure};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, TrapCode, Value};

const OUT_OF_BOUNDS: TrapCode = TrapCode::unwrap_user(2);

const COMPARISONS: [(&str, IntCC, FloatCC); 6] = [
    ("==", IntCC::Equal, FloatCC::Equal),
    ("!=", IntCC::NotEqual, FloatCC::NotEqual),
    ("<", IntCC::SignedLessThan, FloatCC::LessThan),
    ("<=", IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
    (">", IntCC::SignedGreaterThan, FloatCC::GreaterThan),
    (">=", IntCC::SignedGreaterThanOrEqual, FloatCC::GreaterThanOrEqual),
];

impl Codegen<'_> {
    /// Evaluates `expr`, to a scalar or to the address of an aggregate.
    pub fn value(&mut self, expr: &Expr) -> Result<(Value, Type)> {
        Ok(match expr {
            Expr::Int(number) => (self.builder.ins().iconst(I64, *number), Type::Int),
            Expr::Float(number) => (self.builder.ins().f64const(*number), Type::Float),
            Expr::Variable(_) | Expr::Field(..) | Expr::Index(..) => match self.place(expr)? {
                (address, ty) if ty.is_aggregate() => (address, ty),
                (address, ty) => {
                    (self.builder.ins().load(ty.clif(), MemFlagsData::trusted(), address, 0), ty)
                }
            },
            Expr::Borrow(target) => {
                let (address, ty) = self.place(target)?;
                (address, Type::Reference(ty.into()))
            }
            Expr::Negate(operand) => match self.value(operand)? {
                (value, Type::Int) => (self.builder.ins().ineg(value), Type::Int),
                (value, Type::Float) => (self.builder.ins().fneg(value), Type::Float),
                (_, ty) => bail!("{ty} cannot be negated"),
            },
            Expr::Binary(operator, left, right) => self.binary(operator, left, right)?,
            Expr::Call(name, arguments) => {
                self.call(name, arguments)?.with_context(|| format!("`{name}` returns nothing"))?
            }
            Expr::Construct(ty, fields) => (self.construct(ty, fields)?, ty.clone()),
        })
    }

    pub fn value_of_type(&mut self, expr: &Expr, expected: &Type) -> Result<Value> {
        let (value, ty) = self.value(expr)?;
        ty.expect(expected).map(|()| value)
    }

    /// The address of a variable, or of a part of one.
    pub fn place(&mut self, expr: &Expr) -> Result<(Value, Type)> {
        match expr {
            Expr::Variable(name) => {
                let found = self.variables.iter().rfind(|(declared, ..)| declared == name);
                let (_, slot, ty) =
                    found.with_context(|| format!("there is no variable `{name}`"))?;
                Ok((self.builder.ins().stack_addr(I64, *slot, 0), ty.clone()))
            }
            Expr::Field(object, name) => {
                let (address, ty) = self.object(object)?;
                let (offset, ty) = ty.field(name)?;
                Ok((self.builder.ins().iadd_imm_u(address, i64::from(offset)), ty))
            }
            Expr::Index(array, index) => {
                let (address, ty) = self.object(array)?;
                let Type::Array(element, length) = ty else { bail!("{ty} is not an array") };
                let index = self.value_of_type(index, &Type::Int)?;
                let length = self.builder.ins().iconst(I64, i64::from(length));
                let is_inside = self.builder.ins().icmp(IntCC::UnsignedLessThan, index, length);
                self.builder.ins().trapz(is_inside, OUT_OF_BOUNDS);
                let offset = self.builder.ins().imul_imm_u(index, i64::from(element.size()));
                Ok((self.builder.ins().iadd(address, offset), Type::clone(&element)))
            }
            _ => bail!("expected a variable, a field or an element"),
        }
    }

    /// Calls a function, or one of the built-in `int`, `float` and `sqrt`.
    pub fn call(&mut self, name: &str, arguments: &[Expr]) -> Result<Option<(Value, Type)>> {
        let Some(&(id, callee)) = self.functions.get(name) else {
            return self.builtin(name, arguments).map(Some);
        };
        let wanted = callee.params.len();
        ensure!(arguments.len() == wanted, "`{name}` takes {wanted} arguments");
        let aggregate = callee.result.as_ref().filter(|ty| ty.is_aggregate());
        let space = aggregate.map(|ty| self.temporary(ty)).transpose()?;
        let mut values = Vec::from_iter(space);
        for (argument, (_, ty)) in arguments.iter().zip(&callee.params) {
            let mut value = self.value_of_type(argument, ty)?;
            if ty.is_aggregate() {
                let copy = self.temporary(ty)?;
                self.write(copy, value, ty);
                value = copy;
            }
            values.push(value);
        }
        let reference = self.module.declare_func_in_func(id, self.builder.func);
        let call = self.builder.ins().call(reference, &values);
        Ok(space.or(self.builder.inst_results(call).first().copied()).zip(callee.result.clone()))
    }

    fn builtin(&mut self, name: &str, arguments: &[Expr]) -> Result<(Value, Type)> {
        let (argument, ty) = match (name, arguments) {
            ("int" | "sqrt", [argument]) => (argument, Type::Float),
            ("float", [argument]) => (argument, Type::Int),
            _ => bail!("there is no function `{name}` of {} arguments", arguments.len()),
        };
        let value = self.value_of_type(argument, &ty)?;
        let ins = self.builder.ins();
        Ok(match name {
            "int" => (ins.fcvt_to_sint_sat(I64, value), Type::Int),
            "float" => (ins.fcvt_from_sint(F64, value), Type::Float),
            _ => (ins.sqrt(value), Type::Float),
        })
    }

    /// The address of an aggregate, seen through a reference if need be.
    fn object(&mut self, expr: &Expr) -> Result<(Value, Type)> {
        Ok(match self.value(expr)? {
            (address, Type::Reference(target)) => (address, Type::clone(&target)),
            other => other,
        })
    }

    fn construct(&mut self, ty: &Type, values: &[Expr]) -> Result<Value> {
        let Type::Struct(it) = ty else { bail!("{ty} is not a struct") };
        ensure!(values.len() == it.fields.len(), "{ty} has {} fields", it.fields.len());
        let object = self.temporary(ty)?;
        for (value, (name, field)) in values.iter().zip(&it.fields) {
            let value = self.value_of_type(value, field)?;
            let address = self.builder.ins().iadd_imm_u(object, i64::from(ty.field(name)?.0));
            self.write(address, value, field);
        }
        Ok(object)
    }

    fn binary(&mut self, operator: &str, left: &Expr, right: &Expr) -> Result<(Value, Type)> {
        let (a, ty) = self.value(left)?;
        let b = self.value_of_type(right, &ty)?;
        let ins = self.builder.ins();
        let comparison = COMPARISONS.iter().find(|(name, ..)| *name == operator);
        let holds = match (operator, &ty, comparison) {
            (_, Type::Int, Some(&(_, condition, _))) => ins.icmp(condition, a, b),
            (_, Type::Float, Some(&(_, _, condition))) => ins.fcmp(condition, a, b),
            ("+", Type::Int, _) => return Ok((ins.iadd(a, b), ty)),
            ("-", Type::Int, _) => return Ok((ins.isub(a, b), ty)),
            ("*", Type::Int, _) => return Ok((ins.imul(a, b), ty)),
            ("/", Type::Int, _) => return Ok((ins.sdiv(a, b), ty)),
            ("%", Type::Int, _) => return Ok((ins.srem(a, b), ty)),
            ("+", Type::Float, _) => return Ok((ins.fadd(a, b), ty)),
            ("-", Type::Float, _) => return Ok((ins.fsub(a, b), ty)),
            ("*", Type::Float, _) => return Ok((ins.fmul(a, b), ty)),
            ("/", Type::Float, _) => return Ok((ins.fdiv(a, b), ty)),
            _ => bail!("`{operator}` does not work on {ty}"),
        };
        Ok((self.builder.ins().uextend(I64, holds), Type::Int))
    }
}
