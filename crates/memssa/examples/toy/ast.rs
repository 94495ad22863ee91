//! The syntax tree. The files in `programs/` show the syntax.

use crate::types::Type;

pub struct Function {
    pub name: String,
    pub params: Vec<(String, Type)>,
    pub result: Option<Type>,
    pub body: Block,
}

/// Statements, each with its line.
pub type Block = Vec<(u32, Statement)>;

pub enum Statement {
    /// `let name = value;`
    Let(String, Expr),
    /// `let name: type;`, which starts as zeros.
    Zeroed(String, Type),
    Assign(Expr, Expr),
    Evaluate(Expr),
    If(Expr, Block, Block),
    While(Expr, Block),
    Return(Option<Expr>),
}

pub enum Expr {
    Int(i64),
    Float(f64),
    Variable(String),
    Field(Box<Expr>, String),
    Index(Box<Expr>, Box<Expr>),
    Borrow(Box<Expr>),
    Negate(Box<Expr>),
    Binary(&'static str, Box<Expr>, Box<Expr>),
    Call(String, Vec<Expr>),
    /// `Name(a, b)`: a struct, from its fields in order.
    Construct(Type, Vec<Expr>),
}
