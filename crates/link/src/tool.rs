//! A user's device function, for whichever architecture wants it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use sass_common::{Sm, demangle};
use sass_cubin::{Cubin, Function, FunctionKind};
use sass_isa::{Catalog, Table};

use crate::{Error, Linked, Manifest, Process, Result, Type, compile, variable};

/// What a source is first built for, to find its mistakes before any kernel needs it.
const FIRST_TARGET: Sm = Sm::new(90);

/// A device function in a `.cu` file or a cubin.
#[derive(Debug)]
pub struct Tool {
    /// The file's path and text, if it is source.
    source: Option<(PathBuf, Vec<u8>)>,
    /// What was built first, or was given.
    first: Arc<[u8]>,
    others: Mutex<BTreeMap<u16, Arc<[u8]>>>,
    function: String,
    types: BTreeMap<String, Type>,
}

impl Tool {
    /// Reads the file, and builds it if it is source. [`choose`](Self::choose) comes next.
    pub fn open(path: &Path) -> Result<Self> {
        if !fs::metadata(path)?.is_file() {
            return Err(std::io::Error::other("it is not a regular file").into());
        }
        let bytes = fs::read(path)?;
        let (first, source) = match path.extension().is_some_and(|it| it == "cu") {
            true => (compile::cubin(&bytes, path, FIRST_TARGET)?, Some((path.to_owned(), bytes))),
            false => (bytes, None),
        };
        if !Cubin::parse(&first)?.header().relocatable {
            return Err(Error::NotRelocatable);
        }
        let (others, function, types) = Default::default();
        Ok(Self { source, first: first.into(), others, function, types })
    }

    /// Names the function, whose parameters must have so many `words` each.
    pub fn choose(&mut self, function: &str, words: &[u32]) -> Result<()> {
        function.clone_into(&mut self.function);
        let cubin = Cubin::parse(&self.first)?;
        let entry = self.entry(&cubin)?;
        let signature = demangle(entry.name());
        if parameter_words(&signature).is_some_and(|it| it != words) {
            let bits = Vec::from_iter(words.iter().map(|it| (it * u32::BITS).to_string()));
            return Err(Error::Parameters(signature.into(), format!("({})", bits.join(", "))));
        }
        let table = Catalog::builtin().table(cubin.sm())?;
        Linked::new(entry, &cubin, table, &self.types, &mut Manifest::default()).map(drop)
    }

    /// Has `variable` shown as numbers of this type.
    pub fn show(&mut self, variable: &str, kind: Type) -> Result<()> {
        let cubin = Cubin::parse(&self.first)?;
        if !variable::symbols(&cubin).any(|(symbol, _)| demangle(symbol.name) == variable) {
            return Err(Error::NoVariable(variable.into()));
        }
        self.types.insert(variable.into(), kind);
        Ok(())
    }

    /// The code for the functions of `target`, whose table that is, with the addresses of `process`.
    pub fn link(&self, target: &Cubin, table: &Table, process: &mut dyn Process) -> Result<Linked> {
        let bytes = self.build(Sm::new(target.sm().number))?;
        Linked::new(self.entry(&Cubin::parse(&bytes)?)?, target, table, &self.types, process)
    }

    fn build(&self, wanted: Sm) -> Result<Arc<[u8]>> {
        let built = Cubin::parse(&self.first)?.sm();
        if built.number == wanted.number {
            return Ok(self.first.clone());
        }
        let (path, text) = self.source.as_ref().ok_or(Error::Architecture { built, wanted })?;
        let mut others = self.others.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = others.get(&wanted.number) {
            return Ok(known.clone());
        }
        let cubin = compile::cubin(text, path, wanted)?;
        Ok(others.entry(wanted.number).or_insert(cubin.into()).clone())
    }

    fn entry<'a>(&self, cubin: &'a Cubin) -> Result<Function<'a>> {
        let all = || cubin.functions().filter(|it| it.kind() == FunctionKind::Device);
        let is_named = |it: &Function| {
            it.name() == self.function
                || demangle(it.name()).split('(').next() == Some(&self.function)
        };
        match Vec::from_iter(all().filter(is_named))[..] {
            [only] => Ok(only),
            _ => Err(Error::NoFunction(
                Vec::from_iter(all().map(|it| demangle(it.name()))).join(", "),
            )),
        }
    }
}

/// How many registers each parameter takes, if the signature tells.
fn parameter_words(signature: &str) -> Option<Vec<u32>> {
    let (_, list) = signature.strip_suffix(')')?.split_once('(')?;
    let words =
        |kind: &str| match kind.trim_start_matches("unsigned ").trim_start_matches("signed ") {
            "bool" | "char" | "short" | "int" | "float" => Some(1),
            "long" | "long long" | "double" => Some(2),
            other => other.ends_with(['*', '&']).then_some(2),
        };
    list.split(", ").filter(|it| !matches!(*it, "" | "void")).map(words).collect()
}
