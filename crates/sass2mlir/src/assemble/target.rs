//! The file that functions are assembled into, and which sections of its cubins hold each.

use std::{collections::HashMap, path::Path, sync::OnceLock};

use sass_common::{Sm, closest, counted, printable};
use sass_container::{Found, Image, ImageKind, Problem};
use sass_cubin::{Cubin, Function};
use sass_ir::Digest;
use sass_isa::{Catalog, Table};

use super::Error;
use crate::{Inputs, Result, Session, columns::joined, error::At, inputs::Parsed};

/// What a source says about which function it holds.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub name: &'a str,
    pub sm: Sm,
    pub namesake: Option<usize>,
    /// The code that it was printed from.
    pub original: Option<Digest>,
}

/// A function of the target.
#[derive(Clone, Copy)]
pub struct Section<'a> {
    /// The number of its cubin in the target, and that cubin's bytes.
    pub cubin: usize,
    pub image: &'a [u8],
    pub function: Function<'a>,
    pub table: &'static Table,
}

impl Section<'_> {
    /// Its place in the order of the file.
    pub fn key(&self) -> (usize, usize) {
        (self.cubin, self.function.index())
    }
}

pub struct Target {
    /// What messages call the file.
    pub name: String,
    catalog: &'static Catalog,
    cubins: Vec<Member>,
    /// The cubins that have a function of each name, in order.
    holders: HashMap<String, Vec<usize>>,
}

/// A cubin, which is unpacked again only if a function may be its own.
struct Member {
    image: Image,
    sm: Sm,
    parsed: OnceLock<Parsed>,
}

impl Target {
    /// Lists the functions of the file at `path`, which is the one of `inputs`.
    pub fn survey(session: &Session, inputs: &Inputs, path: &Path) -> Result<Self> {
        let (name, catalog) = (path.display().to_string(), session.catalog);
        let mut target = Self { name, catalog, cubins: Vec::new(), holders: HashMap::new() };
        inputs.run(&inputs.walk()?, Vec::new(), session, read_names, |read| {
            if let Some((member, names)) = read? {
                for name in names {
                    target.holders.entry(name).or_default().push(target.cubins.len());
                }
                target.cubins.push(member);
            }
            Ok(())
        })?;
        if target.cubins.is_empty() {
            Err(crate::Error::NoCubin.at(target.name))
        } else {
            Ok(target)
        }
    }

    /// The sections that a text is for. There are several where cubins have equal copies of the function.
    pub fn find(&self, identity: Identity) -> Result<Vec<Section<'_>>> {
        let holders = self.holders_for(identity)?;
        let (mut sections, mut lack) = (Vec::new(), None);
        for &cubin in &holders {
            let member = &self.cubins[cubin];
            let (parsed, table) = (member.load()?, self.catalog.table(member.sm)?);
            match section_in(parsed.borrow_dependent(), identity) {
                Ok(function) => {
                    sections.push(Section { cubin, image: parsed.borrow_owner(), function, table })
                }
                Err(has) => _ = lack.get_or_insert(Error::NoSection { cubin: member.place(), has }),
            }
        }
        let is_original = |it: &Section| Some(Digest::of(it.function.code())) == identity.original;
        if sections.len() > 1 && sections.iter().any(is_original) {
            sections.retain(is_original);
        }
        let other =
            sections.iter().position(|it| it.function.code() != sections[0].function.code());
        match (other, lack) {
            (Some(other), _) => {
                sections.swap(1, other);
                let places = sections.iter().map(|it| self.cubins[it.cubin].place()).collect();
                Err(Error::Namesakes { function: printable(identity.name).into(), places }.into())
            }
            (None, Some(lack)) if sections.is_empty() => Err(lack.into()),
            (None, _) => Ok(sections),
        }
    }

    /// The cubins for the architecture of `identity` that have its name, of which there is at least one.
    fn holders_for(&self, Identity { name, sm, .. }: Identity) -> Result<Vec<usize>, Error> {
        let (function, cubin) = (printable(name).into_owned(), self.name.clone());
        let Some(all) = self.holders.get(name) else {
            let near = closest(
                name,
                self.holders
                    .keys()
                    .map(String::as_str)
                    .filter(|it| it.len().abs_diff(name.len()) < 3),
            );
            let hint =
                near.map(|it| format!("; did you mean {}?", printable(it))).unwrap_or_default();
            return Err(Error::NoSection {
                cubin,
                has: format!("has no function named {function}{hint}"),
            });
        };
        let fitting: Vec<_> =
            all.iter().copied().filter(|&it| self.cubins[it].sm.number == sm.number).collect();
        let mut targets: Vec<_> = all.iter().map(|&it| self.cubins[it].sm).collect();
        targets.sort();
        targets.dedup();
        match targets[..] {
            _ if !fitting.is_empty() => Ok(fitting),
            [target] if self.cubins.len() == 1 => {
                Err(Error::OtherTarget { function, sm, cubin, target })
            }
            _ => {
                let targets = joined(targets);
                Err(Error::NoSection {
                    cubin,
                    has: format!("has {function} for {targets}, and not for {sm}"),
                })
            }
        }
    }
}

impl Member {
    fn place(&self) -> String {
        printable(&self.image.location.to_string()).into_owned()
    }

    fn load(&self) -> Result<&Parsed> {
        if let Some(parsed) = self.parsed.get() {
            return Ok(parsed);
        }
        let bytes = self.image.load().at(self.place())?;
        let parsed = Parsed::try_new(bytes, |bytes| Cubin::parse(bytes)).at(self.place())?;
        Ok(self.parsed.get_or_init(|| parsed))
    }
}

/// A cubin and the names of its functions, each once. What cannot be read is reported when it is copied.
fn read_names(found: Found) -> Result<Option<(Member, Vec<String>)>> {
    let image = match found {
        Ok(image) if image.kind == ImageKind::Cubin => image,
        Err(unread) if !matches!(unread.problem, Problem::Unsupported(_)) => {
            return Err(unread.into());
        }
        _ => return Ok(None),
    };
    let place = printable(&image.location.to_string()).into_owned();
    let bytes = match image.load() {
        Err(Problem::Unsupported(_)) => return Ok(None),
        loaded => loaded.at(&place)?,
    };
    let cubin = match Cubin::parse(&bytes) {
        Err(sass_cubin::Error::Elf32(_)) => return Ok(None),
        parsed => parsed.at(&place)?,
    };
    let firsts = cubin.functions().filter(|it| it.namesake().is_none_or(|number| number == 0));
    let names = firsts.map(|function| function.name().to_owned()).collect();
    Ok(Some((Member { sm: cubin.sm(), image, parsed: OnceLock::new() }, names)))
}

/// The section that has this identity. An error is a clause about the cubin, starting with "has".
fn section_in<'a>(cubin: &'a Cubin, identity: Identity) -> Result<Function<'a>, String> {
    let (name, named) = (printable(identity.name), cubin.indices_named(identity.name));
    let has = || format!("has {} named {name}", counted(named.len(), "function"));
    let nth = match (identity.namesake, named.len()) {
        (None, 2..) => {
            return Err(format!(
                "{}; say which with `namesake = N` or `.namesake N`, from 0",
                has()
            ));
        }
        (nth, _) => nth.unwrap_or(0),
    };
    let section = named.get(nth).and_then(|&index| cubin.function(index));
    section.ok_or_else(|| format!("{}, so no namesake {nth}", has()))
}
