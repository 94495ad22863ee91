//! The language's types, and how they lie in memory: every scalar takes eight bytes.

use anyhow::{Context as _, Result, ensure};
use cranelift_codegen::ir;
use std::fmt;
use std::rc::Rc;

#[derive(Clone, PartialEq)]
pub enum Type {
    Int,
    Float,
    Reference(Rc<Type>),
    Array(Rc<Type>, u32),
    Struct(Rc<Struct>),
}

#[derive(PartialEq)]
pub struct Struct {
    pub name: String,
    pub fields: Vec<(String, Type)>,
}

impl Type {
    /// Its size in bytes, or `u32::MAX` if that is less.
    pub fn size(&self) -> u32 {
        match self {
            Self::Int | Self::Float | Self::Reference(_) => 8,
            Self::Array(element, length) => element.size().saturating_mul(*length),
            Self::Struct(it) => {
                it.fields.iter().map(|(_, ty)| ty.size()).fold(0, u32::saturating_add)
            }
        }
    }

    /// An aggregate is handled by its address, and a scalar by its value.
    pub fn is_aggregate(&self) -> bool {
        matches!(self, Self::Array(..) | Self::Struct(_))
    }

    /// The type of the CLIF value that stands for it. Cranelift's JIT hosts are all 64-bit.
    pub fn clif(&self) -> ir::Type {
        if *self == Self::Float { ir::types::F64 } else { ir::types::I64 }
    }

    /// The offset and the type of a field.
    pub fn field(&self, name: &str) -> Result<(u32, Type)> {
        let fields = if let Self::Struct(it) = self { &it.fields[..] } else { &[] };
        let index = fields.iter().position(|(field, _)| field == name);
        let index = index.with_context(|| format!("{self} has no field `{name}`"))?;
        Ok((fields[..index].iter().map(|(_, ty)| ty.size()).sum(), fields[index].1.clone()))
    }

    pub fn expect(&self, expected: &Self) -> Result<()> {
        ensure!(self == expected, "expected {expected}, found {self}");
        Ok(())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int => f.write_str("int"),
            Self::Float => f.write_str("float"),
            Self::Reference(target) => write!(f, "&{target}"),
            Self::Array(element, length) => write!(f, "[{element}; {length}]"),
            Self::Struct(it) => f.write_str(&it.name),
        }
    }
}
