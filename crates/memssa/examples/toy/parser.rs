//! From tokens to a syntax tree, by recursive descent. A struct is declared before it is used.

use crate::ast::{Block, Expr, Function, Statement};
use crate::lexer::{Token, tokens};
use crate::types::{Struct, Type};
use anyhow::{Error, Result, anyhow};
use std::collections::HashMap;
use std::rc::Rc;

/// The binary operators, from those that bind least.
const LEVELS: [&[&str]; 3] = [&["==", "!=", "<", "<=", ">", ">="], &["+", "-"], &["*", "/", "%"]];

pub fn parse(source: &str) -> Result<Vec<Function>> {
    let mut parser = Parser { tokens: &tokens(source), structs: HashMap::new() };
    let mut functions = Vec::new();
    while !parser.peek().is_empty() {
        if parser.eat("struct") {
            parser.structure()?;
        } else {
            functions.push(parser.function()?);
        }
    }
    Ok(functions)
}

struct Parser<'a> {
    tokens: &'a [Token<'a>],
    structs: HashMap<String, Type>,
}

impl<'a> Parser<'a> {
    fn structure(&mut self) -> Result<()> {
        let name = self.name()?;
        self.expect("{")?;
        let fields = self.list("}", Self::typed_name)?;
        self.structs.insert(name.clone(), Type::Struct(Rc::new(Struct { name, fields })));
        Ok(())
    }

    fn function(&mut self) -> Result<Function> {
        self.expect("fn")?;
        let name = self.name()?;
        self.expect("(")?;
        let params = self.list(")", Self::typed_name)?;
        let result = self.eat("->").then(|| self.ty()).transpose()?;
        Ok(Function { name, params, result, body: self.block()? })
    }

    fn typed_name(&mut self) -> Result<(String, Type)> {
        let name = self.name()?;
        self.expect(":")?;
        Ok((name, self.ty()?))
    }

    fn ty(&mut self) -> Result<Type> {
        if self.eat("&") {
            return Ok(Type::Reference(self.ty()?.into()));
        } else if self.eat("[") {
            let element = self.ty()?;
            self.expect(";")?;
            let length = self.take(self.peek().parse().ok(), "a length")?;
            return self.expect("]").map(|()| Type::Array(element.into(), length));
        }
        let named = match self.peek() {
            "int" => Some(Type::Int),
            "float" => Some(Type::Float),
            name => self.structs.get(name).cloned(),
        };
        self.take(named, "a type")
    }

    fn block(&mut self) -> Result<Block> {
        self.expect("{")?;
        let mut block = Block::new();
        while !self.eat("}") {
            block.push((self.tokens[0].line, self.statement()?));
        }
        Ok(block)
    }

    fn statement(&mut self) -> Result<Statement> {
        let statement = if self.eat("while") {
            return Ok(Statement::While(self.expr()?, self.block()?));
        } else if self.eat("if") {
            let (condition, then) = (self.expr()?, self.block()?);
            let otherwise = self.eat("else").then(|| self.block()).transpose()?;
            return Ok(Statement::If(condition, then, otherwise.unwrap_or_default()));
        } else if self.eat("return") {
            Statement::Return((self.peek() != ";").then(|| self.expr()).transpose()?)
        } else if self.eat("let") {
            let name = self.name()?;
            if self.eat(":") {
                Statement::Zeroed(name, self.ty()?)
            } else {
                self.expect("=")?;
                Statement::Let(name, self.expr()?)
            }
        } else {
            let left = self.expr()?;
            if self.eat("=") {
                Statement::Assign(left, self.expr()?)
            } else {
                Statement::Evaluate(left)
            }
        };
        self.expect(";").map(|()| statement)
    }

    fn expr(&mut self) -> Result<Expr> {
        self.binary(&LEVELS)
    }

    fn binary(&mut self, levels: &[&[&'static str]]) -> Result<Expr> {
        let Some((operators, tighter)) = levels.split_first() else { return self.unary() };
        let mut left = self.binary(tighter)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            left = Expr::Binary(operator, left.into(), self.binary(tighter)?.into());
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr> {
        if self.eat("-") {
            return Ok(Expr::Negate(self.unary()?.into()));
        } else if self.eat("&") {
            return Ok(Expr::Borrow(self.unary()?.into()));
        }
        let mut expr = self.primary()?;
        loop {
            if self.eat(".") {
                expr = Expr::Field(expr.into(), self.name()?);
            } else if self.eat("[") {
                expr = Expr::Index(expr.into(), self.expr()?.into());
                self.expect("]")?;
            } else {
                return Ok(expr);
            }
        }
    }

    fn primary(&mut self) -> Result<Expr> {
        if self.eat("(") {
            let inner = self.expr()?;
            return self.expect(")").map(|()| inner);
        }
        let text = self.peek();
        if text.starts_with(|c: char| c.is_ascii_digit()) {
            let number = text.parse().map(Expr::Int).or_else(|_| text.parse().map(Expr::Float));
            return self.take(number.ok(), "a number");
        }
        let name = self.name().map_err(|_| self.unexpected("an expression"))?;
        if !self.eat("(") {
            return Ok(Expr::Variable(name));
        }
        let arguments = self.list(")", Self::expr)?;
        Ok(match self.structs.get(&name) {
            Some(ty) => Expr::Construct(ty.clone(), arguments),
            None => Expr::Call(name, arguments),
        })
    }

    /// Items separated by commas, up to and including `end`.
    fn list<T>(&mut self, end: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if self.peek() != end {
                self.expect(",")?;
            }
        }
        Ok(items)
    }

    fn name(&mut self) -> Result<String> {
        let is_name = self.peek().starts_with(|c: char| c.is_alphabetic() || c == '_');
        self.take(is_name.then(|| self.peek().to_owned()), "a name")
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        self.take((self.peek() == text).then_some(()), &format!("`{text}`"))
    }

    fn eat(&mut self, text: &str) -> bool {
        self.peek() == text && self.expect(text).is_ok()
    }

    /// Moves past the next token if it has a `meaning`, and complains otherwise.
    fn take<T>(&mut self, meaning: Option<T>, wanted: &str) -> Result<T> {
        let meaning = meaning.ok_or_else(|| self.unexpected(wanted))?;
        self.tokens = &self.tokens[1..];
        Ok(meaning)
    }

    fn peek(&self) -> &'a str {
        self.tokens[0].text
    }

    fn unexpected(&self, wanted: &str) -> Error {
        match self.tokens[0] {
            Token { text: "", line } => anyhow!("line {line}: expected {wanted}, found the end"),
            Token { text, line } => anyhow!("line {line}: expected {wanted}, found `{text}`"),
        }
    }
}
