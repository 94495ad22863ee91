//! How sharply the walker sees a function: as it is written, or as GVN has come to know it.

use crate::{Access, Graph};
use cranelift_codegen::ir::{Block, Type, Value, ValueDef};
use memssa_alias::{Mask, Raw, Shape, Term, Terms};
use memssa_ir::Edge;

/// What the walker may assume beyond the memory SSA.
pub trait View: Terms {
    /// The term that `value` equals.
    fn term(&mut self, value: Value) -> Term;

    /// A position in the block order that no block which `term` depends on comes after.
    fn position(&self, term: Term) -> u32;

    /// The block parameter that `term` is, if it is one.
    fn parameter(&self, term: Term) -> Option<(Block, usize)>;

    /// Whether `edge` may bring a new state of the classes in `mask` to its phi.
    fn carries(&self, _edge: Edge, _mask: Mask) -> bool {
        true
    }

    /// Whether `def` is known to leave memory as it was.
    fn is_idle(&self, _def: Access) -> bool {
        false
    }
}

/// The function as it is written: each value is a term of its own, and every edge is live.
#[derive(Clone, Copy)]
pub struct RawView<'a>(pub Graph<'a>);

impl Terms for RawView<'_> {
    #[inline]
    fn shape(&self, term: Term) -> Shape {
        Raw(self.0.body).shape(term)
    }

    #[inline]
    fn ty(&self, term: Term) -> Type {
        Raw(self.0.body).ty(term)
    }
}

impl View for RawView<'_> {
    #[inline]
    fn term(&mut self, value: Value) -> Term {
        Raw(self.0.body).term(value)
    }

    #[inline]
    fn position(&self, term: Term) -> u32 {
        self.0.body.home(Raw::value(term)).map_or(u32::MAX, |block| self.0.flow.position(block))
    }

    #[inline]
    fn parameter(&self, term: Term) -> Option<(Block, usize)> {
        match self.0.body.def(Raw::value(term)) {
            ValueDef::Param(block, index) => Some((block, index)),
            _ => None,
        }
    }
}
