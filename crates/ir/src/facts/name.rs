//! Names of functions and symbols that mean the same in every function of a module.

use alloc::boxed::Box;
use alloc::string::String;
use core::fmt;
use core::hash::{Hash, Hasher};
use cranelift_codegen::ir::{
    ExternalName, Function, KnownSymbol, LibCall, UserExternalName, UserFuncName,
};

/// The namespace that stands in for the names that Cranelift's printer lost. Each function numbers
/// its own.
pub const NAMELESS_NAMESPACE: u32 = u32::MAX;

/// The name of a callee or a data symbol, the same in every function of a module.
///
/// Make one from a module's `FuncId` or `DataId`, a [`UserExternalName`], a [`LibCall`], a
/// function's [`UserFuncName`], or a string for what CLIF text calls `%name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(Owned);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Owned {
    Text(Box<[u8]>),
    Other(NameRef<'static>),
}

/// A borrowed [`Name`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NameRef<'a> {
    /// A namespace and an index.
    User(u32, u32),
    /// `%name`.
    Text(&'a [u8]),
    /// A routine of the runtime library.
    LibCall(LibCall),
    /// A symbol that the linker provides.
    Known(KnownSymbol),
}

impl<'a> NameRef<'a> {
    /// Resolves `name`, or gives `None` if `func` never declared it, which text can cause.
    pub fn of(func: &'a Function, name: &'a ExternalName) -> Option<Self> {
        Some(match name {
            ExternalName::User(reference) => {
                let name = func.params.user_named_funcs().get(*reference)?;
                Self::User(name.namespace, name.index)
            }
            ExternalName::TestCase(name) => Self::Text(name.raw()),
            ExternalName::LibCall(call) => Self::LibCall(*call),
            ExternalName::KnownSymbol(symbol) => Self::Known(*symbol),
        })
    }
}

impl<'a> From<&'a Name> for NameRef<'a> {
    fn from(name: &'a Name) -> Self {
        match &name.0 {
            Owned::Text(text) => Self::Text(text),
            Owned::Other(name) => *name,
        }
    }
}

impl<'a> From<&'a UserFuncName> for NameRef<'a> {
    fn from(name: &'a UserFuncName) -> Self {
        match name {
            UserFuncName::User(name) => Self::User(name.namespace, name.index),
            UserFuncName::Testcase(name) => Self::Text(name.raw()),
        }
    }
}

/// Spells it as CLIF text does.
impl fmt::Display for NameRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(namespace, index) => write!(f, "u{namespace}:{index}"),
            Self::Text(text) => write!(f, "%{}", String::from_utf8_lossy(text)),
            Self::LibCall(call) => write!(f, "%{call}"),
            Self::Known(symbol) => write!(f, "%{symbol}"),
        }
    }
}

impl From<NameRef<'_>> for Name {
    fn from(name: NameRef<'_>) -> Self {
        Self(match name {
            NameRef::Text(text) => Owned::Text(text.into()),
            NameRef::User(namespace, index) => Owned::Other(NameRef::User(namespace, index)),
            NameRef::LibCall(call) => Owned::Other(NameRef::LibCall(call)),
            NameRef::Known(symbol) => Owned::Other(NameRef::Known(symbol)),
        })
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        NameRef::from(self).hash(state);
    }
}

impl hashbrown::Equivalent<Name> for NameRef<'_> {
    fn equivalent(&self, name: &Name) -> bool {
        *self == NameRef::from(name)
    }
}

impl From<UserExternalName> for Name {
    fn from(name: UserExternalName) -> Self {
        Self(Owned::Other(NameRef::User(name.namespace, name.index)))
    }
}

impl From<LibCall> for Name {
    fn from(call: LibCall) -> Self {
        Self(Owned::Other(NameRef::LibCall(call)))
    }
}

impl From<&UserFuncName> for Name {
    fn from(name: &UserFuncName) -> Self {
        NameRef::from(name).into()
    }
}

impl From<&str> for Name {
    fn from(name: &str) -> Self {
        Self(Owned::Text(name.strip_prefix('%').unwrap_or(name).as_bytes().into()))
    }
}

/// The name that `Module::declare_func_in_func` gives it.
#[cfg(feature = "module")]
impl From<cranelift_module::FuncId> for Name {
    fn from(id: cranelift_module::FuncId) -> Self {
        UserExternalName::new(0, id.as_u32()).into()
    }
}

/// The name that `Module::declare_data_in_func` gives it.
#[cfg(feature = "module")]
impl From<cranelift_module::DataId> for Name {
    fn from(id: cranelift_module::DataId) -> Self {
        UserExternalName::new(1, id.as_u32()).into()
    }
}
