//! The `test`, `set` and `target` lines of a file, and the choice of a target.
//!
//! Cranelift's reader forgets the targets that it was not built for, and rejects a whole file over
//! some. We keep them all, to write them back and to skip them by name.

use super::{Comment, retired};
use crate::{Error, Result};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_reader::{Location, ParseError, TestCommand, parse_options};
use std::fmt;
use std::str::FromStr;
use target_lexicon::{Aarch64Architecture, Architecture, BinaryFormat, HOST, PointerWidth, Triple};

/// What stands before a module's first function.
#[derive(Clone, Default)]
pub struct Header {
    /// Its first line.
    pub line: usize,
    /// What in it was ignored.
    pub warnings: Vec<Error>,
    /// Its comments.
    pub comments: Vec<Comment>,
    /// Its `target` lines, each with the `set` lines above it.
    pub targets: Vec<Target>,
    /// The words of all its `set` lines.
    settings: Vec<String>,
    /// The CPU flags that have been [set](Self::set) from outside.
    cpu_flags: Vec<String>,
    /// Each line that is not a comment, with its number.
    lines: Vec<(usize, String)>,
}

/// A triple with its settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// The triple, or `None` for the host with every feature that its CPU has.
    triple: Option<Triple>,
    cpu_flags: Vec<String>,
    settings: Vec<String>,
    line: Option<usize>,
}

/// A setting from outside the file: `NAME=VALUE`, or the name of a flag to turn on.
#[derive(Clone, Debug)]
pub struct Setting {
    text: String,
    /// Every target has it.
    is_shared: bool,
}

impl Setting {
    fn add_to(&self, settings: &mut Vec<String>, cpu_flags: &mut Vec<String>) {
        if self.is_shared { settings } else { cpu_flags }.push(self.text.clone());
    }
}

impl FromStr for Setting {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mut shared, name) = (settings::builder(), text.split('=').next().unwrap_or(text));
        let is_shared = shared.iter().any(|setting| setting.name == name);
        if is_shared {
            configure(&mut shared, &[text]).map_err(Error::new)?;
        }
        Ok(Self { text: text.to_owned(), is_shared })
    }
}

impl Header {
    pub(super) fn parse(text: &str, line: usize, comments: Vec<Comment>) -> Result<Self> {
        let mut header = Self { line, comments, ..Self::default() };
        let mut idle_set = None;
        for (number, line) in (line..).zip(text.lines()) {
            let mut words: Vec<_> =
                line.split(';').next().unwrap_or("").split_whitespace().collect();
            if let ["set", _, ..] = words[..] {
                let warnings = words.iter().filter_map(|word| retired::setting(word));
                header.warnings.extend(warnings.map(|cause| Error::at(number, cause)));
                words.retain(|word| retired::setting(word).is_none());
                if words.len() == 1 {
                    continue;
                }
            }
            let Some((&keyword, rest)) = words.split_first() else { continue };
            match keyword {
                "test" | "set" | "target" if rest.is_empty() => {
                    return Err(Error::at(number, format!("nothing follows `{keyword}`")));
                }
                "test" | "feature" => {}
                "set" => {
                    configure(&mut settings::builder(), rest).map_err(|e| Error::at(number, e))?;
                    header.settings.extend(rest.iter().map(|&word| word.to_owned()));
                    idle_set = Some(number);
                }
                "target" => {
                    let target = rest.join(" ").parse().map_err(|e| Error::at(number, e))?;
                    let settings = header.settings.clone();
                    header.targets.push(Target { settings, line: Some(number), ..target });
                    idle_set = None;
                }
                _ => {
                    let found: String = keyword.chars().take(40).collect();
                    let expected = "expected `function`, `test`, `set` or `target`";
                    return Err(Error::at(number, format!("{expected}, found `{found}`")));
                }
            }
            header.lines.push((number, words.join(" ")));
        }
        match idle_set {
            Some(line) if !header.targets.is_empty() => {
                Err(Error::at(line, "a `set` line after the last `target` line has no effect"))
            }
            _ => Ok(header),
        }
    }

    /// Each `test` line, with its number.
    pub fn tests(&self) -> impl Iterator<Item = (usize, TestCommand<'_>)> {
        self.lines.iter().filter_map(|(number, line)| {
            Some((*number, TestCommand::new(line.strip_prefix("test ")?)))
        })
    }

    /// Adds a setting of Cranelift's, or of the target's, that overrides the file's. It is not
    /// written back.
    pub fn set(&mut self, setting: &Setting) {
        if let Some(cause) = retired::setting(&setting.text) {
            return self.warnings.push(Error::new(cause));
        }
        for target in &mut self.targets {
            setting.add_to(&mut target.settings, &mut target.cpu_flags);
        }
        setting.add_to(&mut self.settings, &mut self.cpu_flags);
    }

    /// The host, with the `set` lines.
    pub fn host(&self) -> Target {
        Target {
            settings: self.settings.clone(),
            cpu_flags: self.cpu_flags.clone(),
            ..Target::host()
        }
    }

    /// Chooses `requested`, else the first `target` line for the host's architecture, else the
    /// first that memssa supports, else the host. The `set` lines apply, and `requested` inherits
    /// the CPU flags of the first line for its architecture.
    pub fn target(&self, requested: Option<&Target>) -> Result<Target> {
        let line_for =
            |architecture| self.targets.iter().find(|target| target.architecture() == architecture);
        let host = self.host();
        if let Some(requested) = requested {
            let mut target = line_for(requested.architecture()).cloned().unwrap_or(host);
            target.triple.clone_from(&requested.triple);
            target.cpu_flags.extend_from_slice(&requested.cpu_flags);
            return Ok(target);
        }
        let supported = || self.targets.iter().find(|target| target.is_supported());
        match (line_for(HOST.architecture).or_else(supported), self.targets.first()) {
            (Some(target), _) => Ok(target.clone()),
            (None, None) => Ok(host),
            (None, Some(first)) => Err(first
                .error(format!("{}; choose x86_64 or aarch64 with --target", first.unsupported()))),
        }
    }
}

/// Writes the lines that are not comments.
impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|(_, line)| writeln!(f, "{line}"))
    }
}

impl Target {
    /// The host, with every feature that its CPU has.
    pub fn host() -> Self {
        Self { triple: None, cpu_flags: Vec::new(), settings: Vec::new(), line: None }
    }

    /// Its architecture.
    pub fn architecture(&self) -> Architecture {
        self.triple.as_ref().map_or(HOST.architecture, |triple| triple.architecture)
    }

    /// Whether it is x86-64 or little-endian aarch64, with 64-bit pointers.
    pub fn is_supported(&self) -> bool {
        use Architecture::{Aarch64, X86_64};
        matches!(self.architecture(), X86_64 | Aarch64(Aarch64Architecture::Aarch64))
            && self.triple.as_ref().unwrap_or(&HOST).pointer_width() == Ok(PointerWidth::U64)
    }

    /// Adds a setting such as `opt_level=speed`, which overrides the file's.
    #[must_use]
    pub fn with(mut self, setting: &str) -> Self {
        self.settings.push(setting.to_owned());
        self
    }

    /// Adds a setting that the file's override.
    #[must_use]
    pub fn with_default(mut self, setting: &str) -> Self {
        self.settings.insert(0, setting.to_owned());
        self
    }

    /// Whether a setting gives the `opt_level`.
    pub fn sets_opt_level(&self) -> bool {
        self.settings.iter().any(|setting| setting.starts_with("opt_level="))
    }

    /// Chooses ELF if the triple names no object format, as a bare `x86_64` does not, and by
    /// default that format's model of thread-local storage.
    #[must_use]
    pub fn with_object_format(mut self) -> Self {
        if let Some(triple) = &mut self.triple
            && triple.binary_format == BinaryFormat::Unknown
        {
            triple.binary_format = BinaryFormat::Elf;
        }
        match self.triple.as_ref().unwrap_or(&HOST).binary_format {
            BinaryFormat::Macho => self.with_default("tls_model=macho"),
            BinaryFormat::Coff => self.with_default("tls_model=coff"),
            _ => self.with_default("tls_model=elf_gd"),
        }
    }

    /// Builds the ISA. Its verifier is off unless a setting turns it on, since
    /// [`ClifFile::verify`](crate::ClifFile::verify) does that job with line numbers.
    pub fn isa(&self) -> Result<OwnedTargetIsa> {
        if !self.is_supported() {
            return Err(self.error(self.unsupported()));
        }
        self.any_isa()
    }

    /// The same for any architecture that Cranelift has a back end for.
    pub(crate) fn any_isa(&self) -> Result<OwnedTargetIsa> {
        let mut builder = match &self.triple {
            Some(triple) => isa::lookup(triple.clone()).map_err(|error| self.error(error))?,
            None => memssa_native::host_isa_builder().map_err(|error| self.error(error))?,
        };
        let mut shared = settings::builder();
        configure(&mut shared, &["enable_verifier=false", "unwind_info=false"])
            .and_then(|()| configure(&mut shared, &self.settings))
            .and_then(|()| configure(&mut builder, &self.cpu_flags))
            .map_err(|error| self.error(error))?;
        builder.finish(settings::Flags::new(shared)).map_err(|error| self.error(error))
    }

    /// Why it cannot be used, if it is not supported.
    pub fn unsupported(&self) -> String {
        match self.architecture() {
            name @ (Architecture::X86_64 | Architecture::Aarch64(Aarch64Architecture::Aarch64)) => {
                format!("target {name} with 32-bit pointers is not supported")
            }
            name => format!("target {name} is not supported"),
        }
    }

    fn error(&self, cause: impl fmt::Display) -> Error {
        Error { line: self.line, ..Error::new(cause) }
    }
}

/// Parses what follows `target`: a triple, and any CPU flags.
impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut words = text.split_whitespace();
        let name = words.next().unwrap_or_default();
        let triple = name.parse().map_err(|e| Error::new(format!("bad target `{name}`: {e}")))?;
        let cpu_flags = words.map(str::to_owned).collect();
        let target = Self { triple: Some(triple), cpu_flags, ..Self::host() };
        if target.is_supported() {
            target.isa()?;
        }
        Ok(target)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.architecture())?;
        self.cpu_flags.iter().try_for_each(|flag| write!(f, " {flag}"))
    }
}

fn configure(builder: &mut dyn Configurable, words: &[impl AsRef<str>]) -> Result<(), String> {
    parse_options(words.iter().map(AsRef::as_ref), builder, Location::default())
        .map_err(|error| ParseError::from(error).message)
}
